"""Episodes that were written into a file, one on each line, and whose jobs were never trained."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, ValidationError

from aitai import (
    Baseline,
    Episode,
    Message,
    Observer,
    RunPlugins,
    RunSettings,
    Settings,
    ToolCall,
    UsageError,
    load_settings,
    measure_baselines,
    read_text,
    schedule,
)

_MAX_BYTES = 100_000_000
_WITH_ONE_BRIEF = 4  # Episodes. An update reads a brief once for all that share it.
_SHAPE = '{"family": "ledger", "calls": [{"name": "submit_job", "arguments": {}}]}'


class _Call(Settings):
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class _Line(Settings):
    family: Annotated[str, Field(min_length=1)]
    calls: Annotated[tuple[_Call, ...], Field(min_length=1)]


class Written(NamedTuple):
    name: str
    plugins: RunPlugins
    """The student's, for this episode's family."""
    episode: Episode
    baselines: Mapping[str, Baseline]
    turns: list[Message]


def episodes_of(
    files: Sequence[Path], student: RunSettings, wanted: Sequence[str], observer: Observer
) -> Iterator[Written]:
    """A family that is held out counts only if `wanted` names it."""
    lines = [each for path in files for each in _read(path)]
    named = {line.family for _, line in lines}
    of = {each: RunPlugins(load_settings(base=student, families=[each])) for each in named}
    by_family: dict[str, list[tuple[str, _Line]]] = defaultdict(list)
    for name, line in lines:
        [family] = of[line.family].families
        if family.name in wanted if wanted else not family.held_out:
            by_family[line.family].append((name, line))
    if not by_family:
        return
    # A brief gives the floor, and a tool gives the untrained scores.
    measured = measure_baselines(load_settings(base=student, families=list(by_family)), observer)
    for given, own in by_family.items():
        steps = range(1, math.ceil(len(own) / _WITH_ONE_BRIEF) + 1)
        briefs = [schedule.groups(of[given], step)[0][0] for step in steps]
        baselines = {b.model.name: b for b in measured if b.family == briefs[0].brief.family}
        for number, (name, line) in enumerate(own):
            calls = (ToolCall.of(call.name, **call.arguments) for call in line.calls)
            turns = [Message(role="assistant", tool_calls=(call,)) for call in calls]
            yield Written(name, of[given], briefs[number // _WITH_ONE_BRIEF], baselines, turns)


def _read(path: Path) -> Iterator[tuple[str, _Line]]:
    """Each episode, with its place in the file."""
    for number, text in enumerate(read_text(path, _MAX_BYTES).split("\n"), start=1):
        try:
            if text.strip():
                yield f"{path.name}:{number}", _Line.model_validate_json(text)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = ": ".join([*map(str, fault["loc"]), fault["msg"]])
            raise UsageError(f"{path}, line {number}: {cause}. An episode is {_SHAPE}") from None
