"""Sorts evaluation episodes into arms, and sets a run's last checkpoint against each."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from aitai import Frozen
from aitai_report import intervals
from aitai_report.intervals import Interval, Observation
from aitai_report.reading import Played


class Arm(Frozen):
    """One agent, at one checkpoint if it learns, on one family. Lost episodes are left out."""

    family: str
    tier: str
    sealed: bool
    agent: str
    """Its name, with a number if the same agent was also run with other settings."""
    checkpoint: int | None
    episodes: int
    validated: int
    scored: int
    reward: Interval
    worst_reward: float
    post: float | None
    """The mean score of its models."""
    uplift: Interval | None
    """`post - best_pre`, over the jobs that were scored."""
    lead_of_last: Interval | None
    """The last checkpoint's reward minus this arm's. None for that checkpoint, or without one."""


class _Task(NamedTuple):
    family: str
    tier: str
    sealed: bool


class _Player(NamedTuple):
    is_control: bool
    agent: str
    settings: str
    step: int


def arms(played: Iterable[Played]) -> list[Arm]:
    """For each family and set of items: the checkpoints in order, and then the controls."""
    tasks: dict[_Task, dict[_Player, dict[int | None, Played]]] = defaultdict(dict)
    for each in (each for each in played if each.record.evaluation and each.reward):
        record, settings = each.record, each.run.info.settings
        agent, learns = record.agent or "", bool(settings.outer_trainer)
        own = json.dumps(settings.agents.get(agent), sort_keys=True)
        task = _Task(record.family, record.tier, settings.evaluation.split == "sealed")
        player = _Player(not learns, agent, own, each.step if learns else 0)
        # A second evaluation with the same seeds plays the same episodes, and replaces the first.
        tasks[task].setdefault(player, {})[record.seed] = each
    found = []
    for task, players in sorted(tasks.items()):
        last = max((p for p in players if p.step), key=lambda p: p.step, default=None)
        for player in sorted(players):
            rival = list(players[last].values()) if last and last != player else []
            episodes = list(players[player].values())
            found.append(_arm(task, player, _name(player, players), episodes, rival))
    return found


def _name(player: _Player, players: Iterable[_Player]) -> str:
    """Numbered in the order in which the settings were first evaluated."""
    variants = list(dict.fromkeys(p.settings for p in players if p.agent == player.agent))
    number = f" ({variants.index(player.settings) + 1})" * (len(variants) > 1)
    return player.agent + number


def _arm(
    task: _Task, player: _Player, name: str, played: Sequence[Played], last: Sequence[Played]
) -> Arm:
    rewards, uplifts = _rewards(played), [each.uplift for each in played if each.uplift]
    posts = [each.record.post for each in played if each.record.post is not None]
    return Arm(
        **task._asdict(),
        agent=name,
        checkpoint=None if player.is_control else player.step,
        episodes=len(played),
        validated=sum(each.record.validated for each in played),
        scored=len(uplifts),
        reward=intervals.mean(rewards),
        worst_reward=min(each.value for each in rewards),
        post=fmean(posts) if posts else None,
        uplift=intervals.mean(uplifts) if uplifts else None,
        lead_of_last=intervals.difference(_rewards(last), rewards) if last else None,
    )


def _rewards(played: Iterable[Played]) -> list[Observation]:
    return [each.reward for each in played if each.reward]
