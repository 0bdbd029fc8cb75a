"""Turns rows into examples, and says which rows gave none."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from aitai_rows.columns import Layout
from aitai_rows.metrics import plain, value_of
from aitai_rows.table import Table, counted

MAX_CHARACTERS = 1_000_000

_FINAL_LINE = re.compile(r"(?<!#)####(?!#) *(.+)\Z")
_CALCULATOR_NOTE = re.compile(r"<<[^<>\n]*=[^<>\n]*>>")
# The scorer takes all that follows the first of these, so the working must have none.
_ANSWER_MARK = re.compile(r"(\banswer\b[*_ ]*):", re.IGNORECASE)
_SPREADSHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"}
_TOTALS = {"total", "totals", "sum", "grand total"}
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class Example(NamedTuple):
    number: int
    """Its row."""
    prompt: str
    answer: str
    working: str = ""
    """The steps that lead to the answer, where the row has a worked solution."""


def examples_of(table: Table, layout: Layout, warnings: list[str]) -> list[Example]:
    layout.require(table)
    examples: list[Example] = []
    lacking: dict[str, list[int]] = defaultdict(list)
    no_prompt = f"no prompt in {table.quoted(c for c in layout.inputs if c not in layout.shared)}"
    no_answer = f"no answer in {table.quoted(layout.answers)}"
    for row in table.rows:
        example = Example(row.number, layout.prompt(row), layout.answer(row))
        _require_text(table, example)
        if not example.prompt or example.prompt in _SPREADSHEET_ERRORS:
            lacking[no_prompt].append(row.number)
        elif not example.answer or example.answer in _SPREADSHEET_ERRORS:
            lacking[no_answer].append(row.number)
        else:
            examples.append(example)
    if examples and _is_total(examples[-1]):
        lacking["a total of the others"].append(examples.pop().number)
    for cause, numbers in lacking.items():
        left_out = f"Left out {counted(len(numbers), 'row')} of {table.path.name}"
        warnings.append(f"{left_out}, with {cause}: {table.places(numbers)}.")
    if sum(bool(_FINAL_LINE.search(e.answer)) for e in examples) > len(examples) / 2:
        return [_worked(example) for example in examples]
    return examples


def settle(
    table: Table, examples: Sequence[Example], warnings: list[str], *, one_is_right: bool
) -> list[Example]:
    """One example for each prompt, with the answer that most of its rows give.

    A tie leaves the prompt out if only `one_is_right`. Of free texts, any may be.
    """
    first: dict[str, Example] = {}
    repeated: dict[str, list[Example]] = {}
    for example in examples:
        if (earlier := first.setdefault(example.prompt, example)) is not example:
            repeated.setdefault(example.prompt, [earlier]).append(example)
    disputed: list[list[int]] = []
    tied = 0
    for prompt, rows in repeated.items():
        votes = Counter(plain(row.answer) for row in rows)
        first[prompt] = min(rows, key=lambda row: (-votes[plain(row.answer)], row[2:]))
        if len(votes) > 1:
            disputed.append([row.number for row in rows])
            (_, most), (_, next_most) = votes.most_common(2)
            if one_is_right and most == next_most:
                del first[prompt]
                tied += 1
    if disputed:
        ties = f", and {counted(tied, 'tie')} left out" if tied else ""
        warnings.append(
            f"{table.path.name} has different answers to {counted(len(disputed), 'prompt')}, as in "
            f"{table.places(disputed[0])}. The commonest answer was kept{ties}."
        )
    return list(first.values())


def _require_text(table: Table, example: Example) -> None:
    text = example.prompt + example.answer
    if len(text) > MAX_CHARACTERS:
        raise table.fault(
            example.number, f"it has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}."
        )
    # It would fail much later, when the item is stored.
    if not text.isascii() and (half := _SURROGATE.search(text)):
        raise table.fault(example.number, f"{half[0]!a} is half of a character.")


def _is_total(example: Example) -> bool:
    return plain(example.prompt).rstrip(":") in _TOTALS and value_of(example.answer) is not None


def _worked(example: Example) -> Example:
    found = _FINAL_LINE.search(example.answer)
    if not found:
        return example
    working = _CALCULATOR_NOTE.sub("", example.answer[: found.start()])
    return example._replace(answer=found[1], working=_ANSWER_MARK.sub(r"\1,", working).strip())
