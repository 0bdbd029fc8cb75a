"""A family made of a user's own prompts and answers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any

from aitai.base.errors import UsageError
from aitai.base.files import read_text
from aitai.families.answers import same_answer
from aitai.families.family import SPLITS, CallTool, Family, Item, Tier, split_of

MAX_BYTES = 100 * 2**20
_NAMES = {"prompt": ("prompt", "question"), "answer": ("answer",)}
_MAX_FAULTS = 10


def jsonl_family(name: str, path: str | Path, description: str = "") -> Family:
    """Each line is an object with a `prompt` and an `answer`. It has no tools, and one tier."""
    return Family(
        name=name,
        description=description or "Answer prompts like the dev items.",
        instructions="Answer the question.",
        tiers={"easy": Tier(max_turns=1, max_tokens=128)},
        generate=_Rows(Path(path).absolute()),
        solve=_recall,
        finite=True,
    )


def read_items(path: Path) -> list[Item]:
    """Raises `UsageError` with the faulty lines. A repeated line counts once."""
    text = read_text(path, MAX_BYTES)
    if text.lstrip().startswith("["):
        raise UsageError(f"{path} is a JSON array. Write one object on each line (JSONL).")
    found: dict[str, tuple[int, Item]] = {}
    faults = []
    for number, line in enumerate(text.split("\n"), start=1):
        # Files that were joined end to end have a byte order mark in the middle.
        if not (line := line.lstrip("\ufeff").strip()):
            continue
        try:
            item = _item(line)
            first, earlier = found.setdefault(item.prompt, (number, item))
            if not same_answer(item.answer, earlier.answer):
                raise ValueError(f"line {first} gives another answer to the same prompt")
        except ValueError as error:
            faults.append(f"{path}, line {number}: {error}.")
            if len(faults) == _MAX_FAULTS:
                break
    if faults:
        raise UsageError("\n".join(faults))
    used = {split_of(prompt) for prompt in found}
    if empty := [split for split in SPLITS if split not in used]:
        raise UsageError(
            f"{path} has {len(found)} different prompts, which leaves none for {', '.join(empty)}. "
            "Give it at least 50, and 800 for an evaluation of 200 items."
        )
    return [item for _, item in found.values()]


def _item(line: str) -> Item:
    try:
        # Numbers stay as they were written: 1.10 is not 1.1 to someone who reads a version.
        row = json.loads(line, parse_float=str, parse_int=str, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", "too deep")
        raise ValueError(f"not JSON ({reason}). Write one whole object on each line") from None
    if not isinstance(row, tuple):
        raise ValueError('not an object like {"prompt": "...", "answer": "..."}')
    fields = {field: _field(row, field) for field in _NAMES}
    return Item(**fields, query={"answer": fields["answer"]})


def _field(row: Sequence[tuple[str, Any]], field: str) -> Any:
    for name in _NAMES[field]:
        values = [value for key, value in row if key.strip().lower() == name]
        if len(values) > 1:
            raise ValueError(f"'{name}' is there twice")
        if values:
            value = json.dumps(values[0]) if isinstance(values[0], bool) else values[0]
            if not isinstance(value, str) or not value.strip():
                raise ValueError(f"'{name}' must be a number, or text that isn't empty")
            value.encode()  # A lone surrogate would fail much later, when the item is stored.
            return value.strip()
    raise ValueError(f"no '{field}' among its keys ({', '.join(key for key, _ in row)[:200]})")


@dataclass
class _Rows:
    """A generator that reads its file on first use, since every command loads every plugin."""

    path: Path

    @cached_property
    def items(self) -> list[Item]:
        return read_items(self.path)

    def __call__(self, rng: Random, tier: Tier) -> Item:
        return rng.choice(self.items)


def _recall(query: dict[str, Any], call: CallTool) -> str:
    return str(query["answer"])
