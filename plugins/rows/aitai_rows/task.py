"""From a file to a family: read it, pick the columns, split the rows, and say what was done."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

from aitai import CallTool, Family, Item, Split, TaskSettings, UsageError
from aitai_rows import answers, chats, columns, lengths, records, sheets, splits
from aitai_rows.answers import Answers
from aitai_rows.columns import Layout
from aitai_rows.examples import Example, examples_of, settle
from aitai_rows.metrics import plain
from aitai_rows.table import Table, counted, listed

READERS: Mapping[str, Callable[[Path], Table]] = {
    ".csv": sheets.read_delimited,
    ".tsv": sheets.read_delimited,
    ".xlsx": sheets.read_workbook,
    ".parquet": records.read_parquet,
    ".json": records.read_json,
    ".jsonl": records.read_json,
    ".ndjson": records.read_json,
}

_FEW_PROMPTS = 100
_MEANING = {
    "exact": "right or wrong, whatever the case and spacing",
    "fields": "F1 over an object's fields",
    "number": "right or wrong, by value",
    "f1": "F1 over words",
}


def read_task(path: str | Path, name: str = "task", task: TaskSettings | None = None) -> Family:
    """The family of a file's rows. Its `facts` say what was read, inferred and left out."""
    task = task or TaskSettings()
    facts: dict[str, str] = {}
    warnings: list[str] = []

    table = _read_table(Path(path))
    layout = columns.choose(table, task)
    rows = _examples(table, layout, warnings)
    kind = answers.kind_of(rows)
    spellings = answers.spellings(rows) if kind == "labels" else {}
    examples = settle(table, _respelled(rows, spellings), warnings, one_is_right=kind != "texts")
    about = answers.describe(kind, examples, task.metric)
    answers.check_fit(table, examples, about, warnings)
    worked = any(example.working for example in examples)
    facts["Rows"] = _rows_fact(table, len(examples))
    facts |= _column_facts(table, layout, warnings, chosen=bool(task.prompt))
    facts["Answers"] = answers.summary(about, worked=worked)
    if spellings and (rare := {row.answer for row in rows} - set(spellings.values())):
        facts["Spellings"] = (
            f"{listed(sorted(map(repr, rare)))} took the label's commonest spelling"
        )
    facts["Metric"] = f"{about.metric}: {_MEANING[about.metric]}"

    sealed: list[Example] = []
    if task.test:
        sealed, facts["Test"] = _read_test(task.test, layout, about, spellings, warnings)
        examples, overlap = _apart(table, examples, sealed)
        if overlap:
            facts["Overlap"] = overlap
    dealt = _deal(table, examples, sealed, warnings, by_class=kind == "labels")
    facts["Splits"] = ", ".join(f"{len(dealt[split]):,} {split}" for split in dealt)

    tier = lengths.tier_for([*examples, *sealed])
    given = " ".join([task.instructions.strip(), *layout.shared.values()]).strip()
    facts["Instructions"] = about.instructions(given, worked=worked)
    facts["Replies"] = f"at most {tier.max_tokens:,} tokens, which fits the longest answer"
    if warnings:
        facts["Warning"] = "\n".join(warnings)

    items = {split: _Items(part) for split, part in dealt.items()}
    return Family(
        name=name,
        description=f"Answer prompts like the dev items. The answers are {facts['Answers']}.",
        instructions=facts["Instructions"],
        tiers={"easy": tier},
        generate=lambda rng, tier: rng.choice(items["train"]),
        solve=_recall,
        check=answers.METRICS[about.metric],
        finite=True,
        splits=items,
        facts=facts,
        reasoning=_working if worked else None,
        parts=about.parts if kind in ("labels", "objects") else None,
    )


def _read_table(path: Path) -> Table:
    if path.suffix.lower() not in READERS:
        raise UsageError(f"{path} is not a file of rows. Save it as one of {', '.join(READERS)}.")
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    table = chats.flatten(READERS[path.suffix.lower()](path))
    if not table.rows:
        raise UsageError(f"{path} has no rows{' below its header' if table.columns else ''}.")
    return table


def _examples(table: Table, layout: Layout, warnings: list[str]) -> list[Example]:
    rows = examples_of(table, layout, warnings)
    if not rows:
        raise UsageError(f"{table.path} has no row with a prompt and an answer. {warnings[-1]}")
    return rows


def _respelled(examples: list[Example], spellings: Mapping[str, str]) -> list[Example]:
    if not spellings:
        return examples
    usual = {label: spellings.get(plain(label), label) for label in {e.answer for e in examples}}
    return [
        e if usual[e.answer] == e.answer else e._replace(answer=usual[e.answer]) for e in examples
    ]


def _read_test(
    path: Path, layout: Layout, about: Answers, spellings: Mapping[str, str], warnings: list[str]
) -> tuple[list[Example], str]:
    """The user's sealed set, read by the train file's columns, with its fact."""
    table = _read_table(path)
    rows = _respelled(_examples(table, layout, warnings), spellings)
    examples = settle(table, rows, warnings, one_is_right=about.kind != "texts")
    if not examples:
        raise UsageError(f"{path} has no prompt with one answer. {warnings[-1]}")
    answers.check_fit(table, examples, about, warnings)
    if spellings and (new := [e for e in examples if plain(e.answer) not in spellings]):
        labels = listed(sorted({repr(example.answer) for example in new}))
        warnings.append(
            f"{path.name} has labels that no row teaches, so they will be missed: {labels}, in "
            f"{table.places([example.number for example in new])}."
        )
    return sorted(examples, key=lambda example: example.prompt), _rows_fact(table, len(examples))


def _apart(
    table: Table, examples: Sequence[Example], sealed: Sequence[Example]
) -> tuple[list[Example], str]:
    """The examples whose prompt isn't sealed, and what became of the others."""
    taken = {splits.likeness(example.prompt) for example in sealed}
    shared = {e.number for e in examples if splits.likeness(e.prompt) in taken}
    note = (
        f"left out {counted(len(shared), 'row')} of {table.path.name} whose prompt the test file "
        f"has too, but for case or spacing: {table.places(sorted(shared))}"
    )
    return [e for e in examples if e.number not in shared], note if shared else ""


def _deal(
    table: Table,
    examples: Sequence[Example],
    sealed: list[Example],
    warnings: list[str],
    *,
    by_class: bool,
) -> dict[Split, list[Example]]:
    dealt = splits.deal(examples, by_class=by_class, with_sealed=not sealed)
    order: tuple[Split, ...] = ("train", "dev", "eval", "sealed")
    dealt = {split: dealt.get(split, sealed) for split in order}
    prompts = counted(len(examples), "usable prompt")
    if sealed:
        prompts += " that the test file lacks"
    if empty := [split for split in dealt if not dealt[split]]:
        raise UsageError(
            f"{table.path} has {prompts}, which leaves none for {listed(empty)}. "
            f"Give it {_FEW_PROMPTS} or more. {' '.join(warnings)}".strip()
        )
    if len(examples) < _FEW_PROMPTS:
        warnings.append(
            f"{table.path.name} has only {prompts}, so scores will be rough. "
            "A few hundred do better."
        )
    if len({example.answer for example in dealt["train"]}) == 1:
        warnings.append(
            "Every train row has the same answer. If that column is wrong, use --answer."
        )
    return dealt


def _rows_fact(table: Table, kept: int) -> str:
    text = f"{len(table.rows):,} in {table.path.name}"
    if table.notes:
        text += f" ({'; '.join(table.notes)})"
    if kept < len(table.rows):
        text += f", with {counted(kept, 'different prompt')} to use"
    return text


def _column_facts(
    table: Table, layout: Layout, warnings: list[str], *, chosen: bool
) -> dict[str, str]:
    shown = [column for column in layout.inputs if column not in layout.shared]
    prompt = repr(layout.template) if layout.template else table.quoted(shown)
    if len(shown) > 1 and not layout.template:
        prompt += f", as lines like '{shown[0].capitalize()}: ...'"
    text = f"prompt from {prompt}; answer from {table.quoted(layout.answers)}"
    if layout.shared:
        text += f"; instructions from {table.quoted(layout.shared)}"
    if unused := columns.unused(table, layout):
        text += f"; not used: {table.quoted(unused)}"
    doubtful = [column for column in unused if columns.may_matter(table, layout, column)]
    if doubtful and not chosen:
        option = columns.prompt_option(table, [*doubtful, *shown])
        warnings.append(
            f"The model isn't shown {table.quoted(doubtful)}. If the answer depends on that, "
            f"add {option}"
        )
    return {"Columns": text}


@dataclass(frozen=True)
class _Items(Sequence[Item]):
    """Makes an item when it is asked for, since a run uses few of a large file's."""

    examples: Sequence[Example]

    def __len__(self) -> int:
        return len(self.examples)

    @overload
    def __getitem__(self, at: int) -> Item: ...
    @overload
    def __getitem__(self, at: slice) -> Sequence[Item]: ...
    def __getitem__(self, at: int | slice) -> Item | Sequence[Item]:
        if isinstance(at, slice):
            return _Items(self.examples[at])
        _, prompt, answer, working = self.examples[at]
        query = {"answer": answer, "working": working} if working else {"answer": answer}
        return Item(prompt=prompt, answer=answer, query=query)


def _recall(query: dict[str, Any], call: CallTool) -> str:
    return str(query["answer"])


def _working(query: dict[str, Any]) -> str:
    return str(query.get("working", ""))
