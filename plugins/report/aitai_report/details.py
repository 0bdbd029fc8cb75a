"""What the page shows of single episodes. It is compressed, and unpacked only when asked for."""

import base64
import gzip
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from aitai import EpisodeRecord, Example, Message, TrainStep
from aitai_report import arms, figures, formats
from aitai_report.formats import Json, counted, figure, number
from aitai_report.intervals import Interval
from aitai_report.reading import Played
from aitai_report.subjects import Subject

MAX_BYTES = 30 * 2**20
"""For all the details on a page. Past it, the oldest episodes keep only their row."""

_CHUNK = 20
_MAX_TEXT = 40_000
_MAX_DATA = 600
_MAX_FILES = 20


def chunks(subject: Subject, budget: int) -> tuple[list[str], list[int | None]]:
    """The packed chunks, and for each episode the number of the one that holds it."""
    played = subject.episodes
    packed: list[str] = []
    places: list[int | None] = [None] * len(played)
    for end in range(len(played), 0, -_CHUNK):
        rows = range(max(0, end - _CHUNK), end)
        found = {row: _details(played[row], subject) for row in rows}
        text = json.dumps(found, separators=(",", ":"))
        chunk = base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()
        if (budget := budget - len(chunk)) < 0:
            break
        places[rows.start : end] = [len(packed)] * len(rows)
        packed.append(chunk)
    return packed, places


def player(each: Played) -> str:
    agent = each.record.agent or "-"
    return f"held out: {agent}{arms.state_of_agent(each)}" if each.record.evaluation else agent


def _details(each: Played, subject: Subject) -> Json:
    record, folder = each.record, each.run.folder
    transcript, curve = folder.transcript(record.id), folder.curve(record.id)
    submits = {c.id for message in transcript for c in message.tool_calls if c.name == "submit_job"}
    job = folder.episode_folder(record.id) / "job"
    files, examples = _job_files(job), list(_examples(each))
    absent = {
        "transcript": record.agent and not transcript,
        "job files": record.model and not files,
        "training curve": record.outcome == "scored" and not curve,
        "rollouts": record.outcome == "scored" and not examples,
    }
    left_out = []
    if missing := [name for name, is_absent in absent.items() if is_absent]:
        left_out.append(f"Not kept in this copy of the run: its {formats.listed(missing)}.")
    if absent["rollouts"] and not each.run.info.settings.evaluation.dev_items:
        left_out.append("A run keeps rollouts only if evaluation.dev_items is above 0.")
    if len(files) > _MAX_FILES:
        left_out.append(f"The job has {len(files)} files, and only {_MAX_FILES} are shown.")
    place = os.path.relpath(folder.episode_folder(record.id), subject.run.folder.root)
    return {
        "facts": _facts(each) | {"folder": place},
        "error": record.error,
        "leftOut": left_out,
        "choices": record.choices or {},
        "settings": "\n".join(
            f"{key} = {json.dumps(value)}" for key, value in (record.parameters or {}).items()
        ),
        "stages": _stages(curve) if curve else None,
        "curve": figures.training_curve(curve) if curve else None,
        "examples": examples,
        "validation": [
            _cut(m.content) for m in transcript if m.role == "tool" and m.tool_call_id in submits
        ],
        "files": [
            [path.relative_to(job).as_posix(), _head(path, job)] for path in files[:_MAX_FILES]
        ],
        "transcript": _turns(transcript),
    }


def _facts(each: Played) -> dict[str, str]:
    """Those that the episode's row has too are given again here, with their intervals."""
    record, weights = each.record, each.run.info.settings.reward.weights
    facts = {}
    if record.post is not None and record.post_interval:
        facts["after"] = figure(Interval(record.post, *record.post_interval))
    if record.gain:
        facts["gain"] = figure(record.gain, "+")
    if record.n:
        facts["items"] = f"{record.n:,} {'sealed' if each.items.sealed else 'hidden'}"
    if failures := _failures(record):
        facts["failures"] = failures
    if record.terms:
        facts["reward's terms"] = ", ".join(
            f"{name} {value:.3f} (weight {weights.get(name, 0):g})"
            for name, value in record.terms.items()
        )
    if record.overlap:
        facts["prompts shared with hidden items"] = str(record.overlap)
    if usage := record.usage:
        amounts = counted(usage.steps, "step"), counted(usage.tokens, "token")
        facts["training"] = ", ".join((*amounts, formats.duration(usage.seconds)))
    if record.usd is not None:
        facts["cost"] = f"${record.usd:,.2f}"
    return facts


def _failures(record: EpisodeRecord) -> str:
    counts = (record.failures or {}).items()
    return ", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in counts if count)


def _stages(curve: Sequence[TrainStep]) -> Json:
    rows, tokens_before = [], 0
    for stage, group in groupby(curve, lambda point: point.stage):
        points = list(group)
        first, last = (number(figures.plotted(point)) for point in (points[0], points[-1]))
        name, measure = figures.STAGES[stage]
        tokens = f"{points[-1].tokens - tokens_before:,}"
        rows.append([name, str(len(points)), tokens, f"{measure} from {first} to {last}"])
        tokens_before = points[-1].tokens
    return formats.table("Stages", "", ["stage", "steps>", "tokens>", "progress"], rows)


def _job_files(job: Path) -> list[Path]:
    """Those at its top come first. A link could lead to any file of the user's."""
    files = [path for path in job.rglob("[!.]*") if path.is_file() and not path.is_symlink()]
    return sorted(files, key=lambda path: (path.parent != job, path))


def _head(path: Path, job: Path) -> str:
    limit = _MAX_TEXT if path.parent == job else _MAX_DATA
    with path.open(encoding="utf-8", errors="replace") as file:
        return _cut(file.read(limit + 1), limit)


def _examples(each: Played) -> Iterator[Json]:
    record = each.record
    before = {
        example.prompt: example
        for baseline in each.run.baselines
        if (baseline.family, baseline.model.name) == (record.family, record.model)
        for example in baseline.examples
    }
    for after in each.run.result(record).examples:
        yield {
            "prompt": _cut(after.prompt),
            "answer": _cut(after.answer),
            "before": _rollout(before[after.prompt]) if after.prompt in before else None,
            "after": _rollout(after),
        }


def _rollout(example: Example) -> Json:
    verdict = example.verdict.replace("_", " ")
    if example.score and example.score < 1:
        verdict = f"partly right, with a score of {example.score:.2f}"
    return {"verdict": verdict, "turns": _turns(example.rollout.messages)}


def _turns(messages: Iterable[Message]) -> list[tuple[str, str]]:
    """Each message's role and text. A tool's result is labelled with the tool."""
    turns, tools = [], dict[str, str]()
    for message in messages:
        tools |= {call.id: call.name for call in message.tool_calls}
        role: str = message.role
        if role == "tool" and tools.get(message.tool_call_id):
            role = f"tool: {tools[message.tool_call_id]}"
        thought = f"(thinking) {message.reasoning}" if message.reasoning else ""
        calls = [f"{call.name}({call.arguments})" for call in message.tool_calls]
        turns.append((role, _cut("\n".join(filter(None, [thought, message.content, *calls])))))
    return turns


def _cut(text: str, limit: int = _MAX_TEXT) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n[the rest is in the run folder]"
