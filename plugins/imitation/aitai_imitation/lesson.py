"""A lesson is one episode as the student would have played it. An imitation run keeps its own."""

from collections.abc import Sequence
from typing import Literal

from aitai import Demonstration, Frozen, RunFolder, append_line, read_lines

_FILE = "lessons.jsonl"


class Lesson(Frozen):
    agent: str | None
    """The teacher, or the file of a written episode. None for a job given to `aitai job run`."""
    family: str
    turns: Literal["own", "rewritten"]
    """Whether it has the teacher's own turns, or only writes the teacher's job and submits it."""
    conversation: Demonstration


def store(run: RunFolder, lessons: Sequence[Lesson]) -> None:
    # Under episodes/, because a run that has that folder is kept if it fails.
    path = run.root / "episodes" / _FILE
    draft = path.with_suffix(".draft")
    draft.parent.mkdir()
    for lesson in lessons:
        append_line(draft, lesson, brief=True)
    draft.rename(path)


def lessons_of(run: RunFolder) -> list[Lesson]:
    return read_lines(run.root / "episodes" / _FILE, Lesson)
