"""A table of real jobs and their results, kept as one gzipped JSON file."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import ValidationError

from aitai import (
    Frozen,
    Item,
    ModelInfo,
    RunPlugins,
    Scores,
    TrainStep,
    Usage,
    UsageError,
    Value,
    write_bytes,
)


class Job(Frozen):
    """One real training. `scores` is None if it crashed."""

    choices: dict[str, str]
    parameters: dict[str, Value]
    max_tokens: int
    """The cap that it trained under."""
    seed: int
    error: str | None = None
    usage: Usage
    overlap: int | None = None
    curve: tuple[TrainStep, ...]
    scores: Scores | None = None
    dev_scores: Scores | None = None
    """None unless it was a pilot too."""

    def holds_under(self, cap: int) -> bool:
        """Whether that cap on tokens would have given the same training."""
        finished = any(step.step == step.steps for step in self.curve)
        return self.usage.tokens <= cap and (finished or cap <= self.max_tokens)

    def is_same_training(self, other: "Job") -> bool:
        return all(getattr(self, key) == getattr(other, key) for key in _SAME_TRAINING)


_SAME_TRAINING = ("choices", "parameters", "max_tokens", "seed")


class Evaluation(NamedTuple):
    """The settings that pick a family's hidden items."""

    seed: int
    items: int
    split: str

    @classmethod
    def of(cls, plugins: RunPlugins) -> "Evaluation":
        given = plugins.settings.evaluation
        return cls(plugins.evaluation_seed, given.items, given.split)

    def __str__(self) -> str:
        return ", ".join(f"evaluation.{key}={value}" for key, value in self._asdict().items())


class Task(Frozen):
    """One base model on one family's items: its untrained scores, and the jobs that trained it."""

    family: str
    tier: str
    model: ModelInfo
    evaluation: Evaluation
    items: str
    """A hash of the hidden items, which the table doesn't hold."""
    scorer: str
    key: str
    scores: Scores
    dev_scores: Scores | None = None
    jobs: tuple[Job, ...] = ()

    @property
    def name(self) -> tuple[str, str, str]:
        return self.family, self.tier, self.model.name

    def same_choices(self, one: Mapping[str, str], other: Mapping[str, str]) -> bool:
        """All of a task's jobs train its model, whether a choice or a recipe named it."""
        return all(option == self.model.name for _, option in one.items() ^ other.items())


class Table(Frozen):
    format_version: Literal[1]
    tasks: tuple[Task, ...] = ()

    @classmethod
    def read(cls, path: str | Path) -> "Table":
        try:
            return cls.model_validate_json(gzip.decompress(Path(path).read_bytes()))
        except (gzip.BadGzipFile, EOFError, zlib.error, ValidationError):
            raise UsageError(
                f"{path} is not a table that `aitai record` wrote, or it is damaged, or it is from "
                "a later release."
            ) from None
        except OSError as error:
            raise UsageError(f"Can't read the table {path}: {error.strerror}.") from None

    def write(self, path: str | Path) -> None:
        """The same table gives the same bytes."""
        text = self.model_dump_json(exclude_defaults=True)
        write_bytes(Path(path), gzip.compress(text.encode(), mtime=0))

    def task(self, family: str, tier: str, model: str) -> Task | None:
        return next((task for task in self.tasks if task.name == (family, tier, model)), None)

    @property
    def size(self) -> int:
        """How many jobs it has."""
        return sum(len(task.jobs) for task in self.tasks)


def digest(items: Sequence[Item]) -> str:
    text = json.dumps([(item.prompt, item.answer) for item in items])
    return hashlib.sha256(text.encode()).hexdigest()[:16]
