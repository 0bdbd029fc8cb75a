"""What the page shows of single episodes. It is compressed, and unpacked only when asked for."""

import base64
import gzip
import json
from collections.abc import Iterable, Sequence
from typing import Any

from aitai import Example, Message
from aitai_report.reading import Played

MAX_BYTES = 30 * 2**20
"""For all the details on a page. Past it, the oldest episodes keep only their row."""

_CHUNK = 20
_MAX_TEXT = 40_000
_MAX_DATA = 600
_MAX_FILES = 20


def chunks(played: Sequence[Played], budget: int) -> tuple[list[str], list[int | None]]:
    """The packed chunks, and for each episode the number of the one that holds it."""
    packed: list[str] = []
    places: list[int | None] = [None] * len(played)
    for end in range(len(played), 0, -_CHUNK):
        rows = range(max(0, end - _CHUNK), end)
        text = json.dumps({row: _details(played[row]) for row in rows}, separators=(",", ":"))
        chunk = base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()
        if (budget := budget - len(chunk)) < 0:
            break
        places[rows.start : end] = [len(packed)] * len(rows)
        packed.append(chunk)
    return packed, places


def _details(each: Played) -> dict[str, Any]:
    record, folder = each.record, each.run.folder
    transcript, result = folder.transcript(record.id), folder.result(record.id)
    submits = {c.id for message in transcript for c in message.tool_calls if c.name == "submit_job"}
    own = [
        b for b in each.run.baselines if (b.family, b.model.name) == (record.family, record.model)
    ]
    before = {example.prompt: example for baseline in own for example in baseline.examples}
    job = folder.episode_folder(record.id) / "job"
    files = sorted(
        (p for p in job.rglob("[!.]*") if p.is_file()), key=lambda p: (p.parent != job, p)
    )
    shown = {}
    for path in files[:_MAX_FILES]:
        limit = _MAX_TEXT if path.parent == job else _MAX_DATA
        with path.open("rb") as file:
            shown[path.relative_to(job).as_posix()] = _cut(
                file.read(limit + 1).decode(errors="replace"), limit
            )
    return {
        "error": record.error,
        "terms": record.terms,
        "transcript": _lines(transcript),
        "validation": [
            m.content for m in transcript if m.role == "tool" and m.tool_call_id in submits
        ],
        "files": shown,
        "curve": [[point.step, point.reward] for point in folder.curve(record.id)],
        "examples": [
            {
                "prompt": after.prompt,
                "answer": after.answer,
                "before": _play(before.get(after.prompt)),
                "after": _play(after),
            }
            for after in (result.examples if result else ())
        ],
    }


def _play(example: Example | None) -> list[str] | None:
    if example is None:
        return None
    return [example.verdict, "\n".join(text for _, text in _lines(example.rollout.messages))]


def _lines(messages: Iterable[Message]) -> list[tuple[str, str]]:
    def text(message: Message) -> str:
        thought = f"(thinking) {message.reasoning}" if message.reasoning else ""
        calls = [f"{call.name}({call.arguments})" for call in message.tool_calls]
        return _cut("\n".join(filter(None, [thought, message.content, *calls])), _MAX_TEXT)

    return [(message.role, text(message)) for message in messages]


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n[the rest is in the run folder]"
