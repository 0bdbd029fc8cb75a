"""What an agent that writes its own jobs wrote: their validity, their errors and their changes."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median_low

from aitai import DEV_PROMPTS, Value
from aitai_report import details, figures, formats
from aitai_report.formats import Json, Row
from aitai_report.reading import Played
from aitai_report.subjects import Subject

_PROBLEM = re.compile(r"(?m)^(\S+?)(?::\d+)?: error: (.*)")
_EXCEPTION = re.compile(r"\b[A-Z]\w*(?:Error|Exception)\b")
_PARTICULAR = re.compile(r"""(?<!\w)('[^']*'|"[^"]*"|`[^`]*`|\d[\d,.]*\d|\d)(?!\w)""")
_KIND_CHARACTERS, _MOST_KINDS, _STEPS_SHOWN = 80, 10, 5


def cards(subject: Subject) -> list[Json]:
    """Nothing for an agent that picks among choices. By checkpoint, if no episode taught it."""
    own = [each for each in subject.held_out if each.record.agent == subject.agent]
    played = [each for each in subject.training or own if each.record.outcome != "lost"]
    if subject.run.info.kind in ("job", "teach") or any(e.record.choices for e in played):
        return []
    return [
        _validity(played),
        _errors(played),
        _settings(played),
        _first_and_last(own) or _first_and_last(played) or {},
    ]


def _validity(played: Sequence[Played]) -> Json:
    return {
        "title": "Valid jobs",
        "note": "The share of each step's episodes. A valid job may still crash in training.",
        "kind": "lines",
        "share": True,
        "y": "share of episodes",
        "series": [
            figures.line("valid", played, lambda e: e.record.validated),
            figures.line(
                "at the first attempt",
                played,
                lambda e: e.record.validated and e.record.attempts == 1,
            ),
            figures.line("trained and scored", played, lambda e: e.record.outcome == "scored"),
        ],
    }


def _errors(played: Sequence[Played]) -> Json:
    kinds = {id(each): _kinds_of_error(each) for each in played}
    return {
        "title": "Kinds of error",
        "note": f"The share of each step's episodes that met one, for the {_MOST_KINDS} commonest. "
        "An attempt that was put right counts too.",
        "kind": "grid",
        "y": "",
        "series": figures.shares(played, lambda each: kinds[id(each)], _MOST_KINDS),
        "wide": True,
    }


def _kinds_of_error(each: Played) -> set[str]:
    record, kinds = each.record, set()
    if record.attempts > 1 or record.outcome == "invalid":
        for text in details.validations(each.run.folder.transcript(record.id)):
            kinds |= {f"{file}: {_kind(message)}" for file, message in _PROBLEM.findall(text)}
        kinds = kinds or {"an invalid job, whose errors weren't kept"}
    if record.outcome == "crashed":
        kinds.add(f"in training: {_kind(record.error or '')}")
    if record.outcome == "no_submission":
        kinds.add("no job was submitted")
    return kinds


def _kind(message: str) -> str:
    """An exception's name, or else the first sentence without its names and numbers."""
    if raised := _EXCEPTION.findall(message):
        return str(raised[-1])
    sentence = re.split(r"\. |\n", _PARTICULAR.sub("…", message))[0].rstrip(".")
    return sentence[:_KIND_CHARACTERS]


def _settings(played: Sequence[Played]) -> Json:
    steps = figures.by_step(each for each in played if each.record.parameters)
    places = {round(n * (len(steps) - 1) / (_STEPS_SHOWN - 1)) for n in range(_STEPS_SHOWN)}
    shown = {step: jobs for place, (step, jobs) in enumerate(steps.items()) if place in places}
    given = [
        [{"model": formats.model(e.record.model), **(e.record.parameters or {})} for e in jobs]
        for jobs in shown.values()
    ]
    every = [job for jobs in given for job in jobs]
    rows: list[Row] = [
        [key, *(_typical([job[key] for job in jobs if key in job]) for jobs in given)]
        for key in dict.fromkeys(key for job in every for key in job)
        if key == "model" or len({job.get(key) for job in every}) > 1
    ]
    return formats.table(
        "Its model and settings",
        "The median of a step's valid jobs, or their commonest value. Keys that never differ are "
        "left out.",
        ["key", *(f"step {step}>" for step in shown)],
        rows,
    )


def _typical(values: Sequence[Value]) -> str:
    numbers = [v for v in values if isinstance(v, int | float) and not isinstance(v, bool)]
    if 2 * len(numbers) > len(values):
        return f"{median_low(numbers):g}"
    return str(Counter(values).most_common(1)[0][0]) if values else "-"


def _first_and_last(played: Sequence[Played]) -> Json | None:
    """Of the family whose jobs are furthest apart in steps. None if there are no two to show."""
    kept = (each for each in played if each.run.folder.job(each.record.id).is_dir())
    spans = [list(figures.by_step(group).values()) for group in figures.by_family(kept).values()]
    steps = max(spans, key=lambda span: span[-1][0].step - span[0][0].step, default=[])
    if len(steps) < 2:
        return None
    pair = [_median(steps[0]), _median(steps[-1])]
    files = [dict(details.job_files(each.run.folder.job(each.record.id))) for each in pair]
    rows: list[Row] = []
    names = (name for each in files for name in each if "/" not in name and name != DEV_PROMPTS)
    for name in dict.fromkeys(names):
        rows += [[name], [{"text": each.get(name, "(none)"), "style": "code"} for each in files]]
    return formats.table(
        f"Its job for {pair[0].record.family}, first and last",
        "At each step, the episode with the median reward.",
        [f"step {e.step}: {e.record.id}, reward {formats.number(e.record.reward)}" for e in pair],
        rows,
    )


def _median(played: Sequence[Played]) -> Played:
    return sorted(played, key=lambda each: each.record.reward or 0)[(len(played) - 1) // 2]
