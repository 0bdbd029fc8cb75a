"""Plays a teacher's episode again as the student's, to get exactly what the student is sent.

The student has its own instructions, brief, tools and template. So the teacher's calls are made
again in a real episode of the student's, and its job is validated again. Nothing is trained.
"""

import shutil
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from aitai import (
    DEV_PROMPTS,
    Demonstration,
    JobWriting,
    Ledger,
    Message,
    OpenEpisode,
    Reply,
    ReplyLost,
    Request,
    Result,
    RunFolder,
    RunPlugins,
    ToolCall,
    Work,
)
from aitai_imitation.lesson import Lesson
from aitai_imitation.picking import Picked
from aitai_imitation.written import Written

_WRITING_TOOLS = ("write_file", "edit_file")


class _Script:
    """A policy that gives the turns that it was made with."""

    def __init__(self, turns: Sequence[Message]) -> None:
        self._turns = iter(turns)

    async def reply(self, request: Request) -> Reply:
        if (turn := next(self._turns, None)) is None:
            raise ReplyLost("The teacher's turns didn't lead to a valid job.")
        return Reply(message=turn)


async def lesson_of(taught: Picked | Written) -> Lesson | None:
    """The teacher's own turns if they lead to its job. Otherwise, turns that write that job.

    None if the job isn't valid under the student's settings.
    """
    if isinstance(taught, Written):
        teacher: str | None = taught.name.rpartition(":")[0]
        conversation = own = await _rehearse_written(taught)
    else:
        teacher, said = taught.record.agent, taught.run.transcript(taught.record.id)
        turns = [each for each in said if each.tool_calls]
        wrote = any(call.name in _WRITING_TOOLS for turn in turns for call in turn.tool_calls)
        own = await _rehearse(taught, turns) if wrote else None
        conversation = own or await _rehearse(taught, None)
    if conversation is None:
        return None
    return Lesson(
        agent=teacher,
        family=taught.episode.brief.family,
        turns="own" if own else "rewritten",
        conversation=conversation,
    )


async def _rehearse_written(written: Written) -> Demonstration | None:
    async def untrained(work: Work) -> Result:
        raise _NeedsTraining

    with _stage(written.plugins, untrained) as (folder, writing):
        opened = writing.open(written.episode, written.baselines)
        return await _play(folder, writing, opened, written.turns)


async def _rehearse(picked: Picked, turns: Sequence[Message] | None) -> Demonstration | None:
    run, name = picked.run, picked.record.id

    async def stored_result(work: Work) -> Result:
        if result := run.queue.earlier_result(work.id):
            return result
        raise _NeedsTraining

    with _stage(picked.plugins, stored_result) as (folder, writing):
        for pilot in run.pilots(name):
            source, copy = (each.pilot_folder(name, pilot.name) for each in (run, folder))
            shutil.copytree(source, copy)
        baselines = {b.model.name: b for b in run.baselines() if b.family == picked.record.family}
        opened = writing.open(picked.episode, baselines)
        script = _with_its_tools(turns, opened) if turns else _writing(run.job(name), opened)
        conversation = await _play(folder, writing, opened, script)
        if conversation is None or _differing_files(run.job(name), opened):
            return None
        return conversation


@contextmanager
def _stage(
    plugins: RunPlugins, result_of: Callable[[Work], Awaitable[Result]]
) -> Iterator[tuple[RunFolder, JobWriting]]:
    """A folder to play one episode in. `result_of` answers for the pool."""
    with tempfile.TemporaryDirectory(prefix="aitai-") as root:
        folder = RunFolder(root)
        yield folder, JobWriting(plugins, folder, Ledger(folder, None), result_of, lambda *_: None)


async def _play(
    folder: RunFolder, writing: JobWriting, opened: OpenEpisode, turns: Iterable[Message]
) -> Demonstration | None:
    try:
        submission = await writing.write(opened, _Script(list(turns)))
    except (_NeedsTraining, UnicodeDecodeError):  # The student can write only text.
        return None
    if submission.job is None:
        return None
    opening = opened.brief.messages
    # No reply follows the last result.
    rest = folder.transcript(opened.episode.id)[len(opening) : -1]
    return Demonstration(prompt=opening, messages=tuple(rest), tools=opened.tools)


class _NeedsTraining(Exception):
    """A pilot is of another job than any that the teacher tried."""


def _with_its_tools(turns: Sequence[Message], opened: OpenEpisode) -> Iterator[Message]:
    """The turns without calls to tools that the student lacks, such as pilots."""
    names = {tool.name for tool in opened.tools}
    for turn in turns:
        kept = (call for call in turn.tool_calls if call.name in names)
        if calls := tuple(ToolCall(name=call.name, arguments=call.arguments) for call in kept):
            yield turn.model_copy(update={"tool_calls": calls})


def _writing(job: Path, opened: OpenEpisode) -> Iterator[Message]:
    for name in _differing_files(job, opened):
        text = (job / name).read_bytes().decode()
        call = ToolCall.of("write_file", path=name, content=text)
        yield Message(role="assistant", tool_calls=(call,))
    yield Message(role="assistant", tool_calls=(ToolCall.of("submit_job"),))


def _differing_files(job: Path, opened: OpenEpisode) -> list[str]:
    """The files of the teacher's job that the student's workspace lacks, or has otherwise."""
    found = []
    for path in sorted(each for each in job.rglob("[!.]*") if each.is_file()):
        name = path.relative_to(job).as_posix()
        own = opened.workspace.root / name
        if name != DEV_PROMPTS and not (own.is_file() and own.read_bytes() == path.read_bytes()):
            found.append(name)
    return found
