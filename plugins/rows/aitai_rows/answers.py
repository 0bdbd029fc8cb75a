"""What kind of answers a file has, and what follows from that: the metric and the instructions."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Any, Literal

from aitai import UsageError
from aitai_rows import metrics
from aitai_rows.examples import Example
from aitai_rows.table import Table, counted, listed

Kind = Literal["labels", "numbers", "objects", "phrases", "texts"]

METRICS: Mapping[str, Callable[[Any, str, str], float]] = {
    "exact": metrics.exact,
    "fields": metrics.fields,
    "number": metrics.number,
    "f1": metrics.f1,
}
_USUAL_METRIC: Mapping[Kind, str] = {
    "labels": "exact",
    "numbers": "number",
    "objects": "fields",
    "phrases": "exact",
    "texts": "f1",
}
_REQUEST: Mapping[Kind, str] = {
    "labels": "Give the label.",
    "numbers": "Answer with a number.",
    "objects": "Answer with a JSON object.",
    "phrases": "Answer the question.",
    "texts": "Answer the question.",
}

_NEARLY_ALL = 0.9
_ROWS_PER_LABEL = 3
_MAX_LABELS = 1_000
_MAX_NUMBERED_LABELS = 10
_MAX_LABEL_CHARACTERS = 100
_MAX_PHRASE_WORDS = 4
# Every training step pays for the system prompt again.
_MAX_LIST_CHARACTERS = 600
# No leading zero: 02134 is a code. No unit: 5 kg and 5 lb are different answers.
_BARE_NUMBER = re.compile(
    r"[$€£]?[-+]?((0|[1-9]\d{0,2}(,\d{3})+|[1-9]\d*)(\.\d+)?|\.\d+)([eE][-+]?\d{1,3})?%?"
)
_DECIMAL_COMMA = re.compile(r"[-+]?\d[\d.\s]*,(\d{1,2}|\d{4,})")
_CODE = re.compile(r"0\d+")


@dataclass(frozen=True)
class Answers:
    kind: Kind
    metric: str
    names: tuple[str, ...] = ()
    """The labels, or the objects' keys."""

    @property
    def are_listed(self) -> bool:
        """Whether the system prompt names the labels or the keys."""
        return 0 < len(", ".join(self.names)) <= _MAX_LIST_CHARACTERS

    def instructions(self, given: str, *, worked: bool) -> str:
        usual = "Work it out step by step." if worked else _REQUEST[self.kind]
        if not self.are_listed or (given and _mentions_all(given, self.names)):
            return given or usual
        separator = "; " if any("," in name for name in self.names) else ", "
        what = "Labels" if self.kind == "labels" else "Keys"
        return f"{given or usual} {what}: {separator.join(self.names)}."

    def parts(self, said: str, expected: str) -> dict[str, float]:
        if self.kind == "objects":
            return metrics.by_field(said, expected)
        return {expected: float(METRICS[self.metric](None, said, expected))}


def kind_of(examples: Sequence[Example]) -> Kind:
    # A row that is repeated doesn't make its answer a label.
    counts = Counter(answer for _, answer in {(e.prompt, e.answer) for e in examples})
    rows = counts.total()

    def nearly_all(test: Callable[[str], object]) -> bool:
        return sum(count for answer, count in counts.items() if test(answer)) >= _NEARLY_ALL * rows

    if nearly_all(_is_object):
        return "objects"
    numbers = nearly_all(_BARE_NUMBER.fullmatch) and not any(map(_CODE.fullmatch, counts))
    different = len(set(map(metrics.plain, counts)))
    few = different <= min(rows / _ROWS_PER_LABEL, _MAX_LABELS)
    if numbers:
        return "labels" if few and _are_class_numbers(list(counts)) else "numbers"
    if nearly_all(lambda answer: answer.startswith("[") and answer.endswith("]")):
        return "texts"  # Lists, where an answer can be partly right.
    if few and all(len(answer) <= _MAX_LABEL_CHARACTERS for answer in counts):
        return "labels"
    words = median_low(len(metrics.words_of(answer)) for answer in counts)
    return "phrases" if words <= _MAX_PHRASE_WORDS else "texts"


def describe(kind: Kind, examples: Sequence[Example], metric: str) -> Answers:
    """`metric` is the user's choice, if any."""
    chosen = metric.strip().lower() or _USUAL_METRIC[kind]
    if chosen not in METRICS:
        raise UsageError(f"There is no metric {metric!r}. Choose from: {', '.join(METRICS)}.")
    names: set[str] = set()
    if kind == "labels":
        names = {example.answer for example in examples}
    elif kind == "objects":
        names = {key for example in examples for key in metrics.keys_of(example.answer)}
    return Answers(kind, chosen, tuple(sorted(names)))


def spellings(examples: Sequence[Example]) -> dict[str, str]:
    """From a label's plain form to its commonest spelling: `Positive` may also be `positive`."""
    counts = Counter(example.answer for example in examples)
    usual: dict[str, str] = {}
    # Ties go by the alphabet, so that the order of the rows doesn't matter.
    for written in sorted(counts, key=lambda written: (-counts[written], written)):
        usual.setdefault(metrics.plain(written), written)
    return usual


def check_fit(
    table: Table, examples: Sequence[Example], answers: Answers, warnings: list[str]
) -> None:
    """Answers that the metric can't read are compared as text. If most are, it is the wrong one."""
    if answers.metric == "fields":
        what, odd = "a JSON object", [e for e in examples if not _is_object(e.answer)]
    elif answers.metric == "number":
        what, odd = "a number", [e for e in examples if metrics.value_of(e.answer) is None]
    elif answers.kind == "phrases":
        what = "a number with a decimal point"
        odd = [e for e in examples if _DECIMAL_COMMA.fullmatch(e.answer)]
    else:
        return
    if not odd:
        return
    cause = f"{odd[0].answer[:60]!r} is not {what}"
    if len(odd) > len(examples) / 2 and answers.metric in ("fields", "number"):
        raise table.fault(odd[0].number, f"{cause}, which the metric {answers.metric} needs.")
    warnings.append(
        f"In {table.path.name}, {cause}. Such answers are compared as text: "
        f"{table.places([example.number for example in odd])}."
    )


def summary(answers: Answers, *, worked: bool) -> str:
    names = listed(answers.names, shown=8)
    text = {
        "labels": f"{counted(len(answers.names), 'label')}: {names}",
        "numbers": "numbers",
        "objects": f"JSON objects with {counted(len(answers.names), 'key')}: {names}",
        "phrases": "short texts",
        "texts": "free text",
    }[answers.kind]
    if worked:
        text += ", after ####. The steps before it are taught, and not scored"
    if answers.names and not answers.are_listed:
        text += ". Too many to list in the prompt, so the untrained model can't know them"
    return text


def _is_object(answer: str) -> bool:
    return answer.startswith(("{", "```")) and metrics.fields_of(answer) is not None


def _are_class_numbers(answers: Sequence[str]) -> bool:
    """Like stars from 1 to 5, or classes from 0 to 76."""
    if len(answers) <= _MAX_NUMBERED_LABELS:
        return True
    return {str(number) for number in range(len(answers))} == set(answers)


def _mentions_all(text: str, names: Sequence[str]) -> bool:
    return all(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE) for name in names)
