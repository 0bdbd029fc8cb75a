"""Reads a run, with the runs that it was started from, into what the charts need."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aitai import AitaiError, EpisodeRecord, RunFolder, Scores, Setup
from aitai_report.intervals import Floats, Observation


@dataclass(frozen=True)
class Played:
    record: EpisodeRecord
    step: int
    """Counted from the start of the first run in a chain of warm starts."""
    run: "Run"
    reward: Observation | None
    uplift: Observation | None
    noop: float | None
    updates: int
    """Training steps that had a gradient."""
    rubric: tuple[str, ...]


class Run:
    def __init__(self, folder: RunFolder, offset: int = 0) -> None:
        self.folder, self.info, self.offset = folder, folder.info, offset
        self._setup, self._reward = Setup(self.info.settings), None
        with suppress(AitaiError):  # Without its reward plugins, intervals cover episodes alone.
            self._reward = self._setup.reward
        self.baselines = folder.baselines()
        self._best: dict[str, Floats] = {}
        for baseline in sorted(self.baselines, key=lambda each: each.scores.accuracy.value):
            self._best[baseline.family] = _centred(baseline.scores)

    @cached_property
    def played(self) -> list[Played]:
        return [self._read(record) for record in self.folder.episodes()]

    @cached_property
    def defaults(self) -> dict[str, object]:
        """Of each training setting, if the run's plugins are here to say."""
        with suppress(AitaiError):
            return {key: each.default for key, each in self._setup.rules(None).parameters.items()}
        return {}

    def _read(self, record: EpisodeRecord) -> Played:
        evaluation = self.info.settings.evaluation
        items = (record.family, record.tier, evaluation.seed, evaluation.split, evaluation.items)
        result = self.folder.result(record.id) if record.post is not None else None
        reward = None if record.reward is None else Observation(record.reward, items)
        uplift = None
        if record.post is not None and record.best_pre is not None:
            uplift = Observation(record.post - record.best_pre, items)
            if result and result.scores and record.family in self._best:
                post, best = _centred(result.scores), self._best[record.family]
                uplift = uplift._replace(effects=post - best)
                if reward and self._reward:
                    effects = (
                        self._slope(record, "post") * post + self._slope(record, "best_pre") * best
                    )
                    reward = reward._replace(effects=effects)
        curve = self.folder.curve(record.id)
        known = self._reward and record.best_pre is not None
        return Played(
            record=record,
            step=self.offset + record.step,
            run=self,
            reward=reward,
            uplift=uplift,
            noop=self._noop(record.best_pre or 0.0) if known else None,
            updates=sum(point.metrics.get("grad_norm") != 0 and point.step > 0 for point in curve)
            if curve
            else (record.usage.steps if record.usage else 0),
            rubric=tuple(dict.fromkeys(term for point in curve for term in point.terms)),
        )

    def _noop(self, best_pre: float) -> float | None:
        return self._reward.of_doing_nothing(best_pre) if self._reward else None

    def _slope(self, record: EpisodeRecord, score: str) -> float:
        """Of the reward in one score, over about the distance that other items would move it."""
        value, reach = getattr(record, score), 0.5 / np.sqrt(record.n or 1)
        ends = max(0.0, value - reach), min(1.0, value + reach)
        low, high = (
            self._reward.apply(record.model_copy(update={score: end})).reward if self._reward else 0
            for end in ends
        )
        return float(((high or 0) - (low or 0)) / (ends[1] - ends[0]))


def _centred(scores: Scores) -> Floats:
    correct = np.array(scores.correct, dtype=float)
    correct -= correct.mean()
    return correct


def lineage(folder: RunFolder) -> list[Run]:
    """The run after those that it was started from, as far back as they can be found."""
    folders = [folder]
    while earlier := folders[0].info.settings.earlier_run:
        # Runs that were moved together are still side by side.
        places = (earlier, folders[0].root.parent / earlier.name)
        found = next((place for place in places if (place / "run.json").exists()), None)
        if found is None or found.resolve() in [each.root.resolve() for each in folders]:
            break
        folders.insert(0, RunFolder.open(found))
    runs, offset = [], 0
    for each in folders:
        runs.append(Run(each, offset))
        offset += len(each.steps())
    return runs


def evaluations(chain: Sequence[Run]) -> list[Run]:
    """Each `aitai eval` of these runs that is still there."""
    found = []
    for run in chain:
        for place in dict.fromkeys(note.folder for note in run.folder.evaluations()):
            with suppress(AitaiError):
                found.append(Run(RunFolder.open(run.folder.root / place), run.offset))
    return found
