"""The learning curve. A step's reward swings with its families, so steps are taken in rounds."""

import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from aitai import Frozen
from aitai_report import intervals
from aitai_report.intervals import Interval
from aitai_report.reading import Played, Run


class Round(Frozen):
    """The fewest steps in a row that give every family equally many groups."""

    first_step: int
    last_step: int
    episodes: int
    reward: Interval
    noop: float | None
    over_first: Interval | None
    """Its reward minus the first round's. None for that one."""


def rounds(training: Iterable[Played]) -> list[Round]:
    """Only those whose steps have all ended."""
    groups: dict[tuple[int, int], list[Played]] = defaultdict(list)
    spans: dict[Run, tuple[int, int]] = {}
    for each in (each for each in training if each.reward):
        if each.run not in spans:
            spans[each.run] = _length(each.run), len(each.run.folder.steps())
        length, done = spans[each.run]
        if (last := math.ceil(each.record.step / length) * length) <= done:
            groups[each.run.offset + last - length + 1, each.run.offset + last].append(each)
    rewards = {span: [e.reward for e in group if e.reward] for span, group in groups.items()}
    first = min(groups, default=None)
    return [
        Round(
            first_step=span[0],
            last_step=span[1],
            episodes=len(group),
            reward=intervals.mean(rewards[span]),
            noop=fmean(noops) if (noops := [e.noop for e in group if e.noop is not None]) else None,
            over_first=intervals.difference(rewards[span], rewards[first])
            if first and span != first
            else None,
        )
        for span, group in sorted(groups.items())
    ]


def _length(run: Run) -> int:
    settings = run.info.settings
    return math.lcm(len(settings.families) or 1, settings.groups) // settings.groups
