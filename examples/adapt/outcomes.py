"""What each recorded job would earn an agent, by the experiment's own reward."""

from collections import defaultdict
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import design

import aitai
from aitai_backend_recorded import Job, Table, Task


class Case(NamedTuple):
    """What a brief asks for."""

    family: str
    budget: int


Rewards = dict[Case, dict[str, list[float]]]
"""For each case and recipe, a reward for each seed that it was recorded on."""


def rewards(table: Table, families: Collection[str]) -> Rewards:
    found: Rewards = defaultdict(lambda: defaultdict(list))
    for task in (task for task in table.tasks if task.family in families):
        for job in task.jobs:
            found[Case(task.family, job.max_tokens)][job.choices["recipe"]].append(
                reward(task, job)
            )
    return {case: dict(recipes) for case, recipes in sorted(found.items())}


def reward(task: Task, job: Job) -> float:
    """Of an episode that submits this job at its first attempt, with no pilot."""
    before = task.scores.accuracy.value
    episode = aitai.EpisodeRecord(
        id="",
        family=task.family,
        attempts=1,
        outcome="scored" if job.scores else "crashed",
        pre=before,
        best_pre=before,
        post=job.scores.accuracy.value if job.scores else None,
        cost=aitai.Cost(work=job.usage.tokens, max_work=job.max_tokens, seconds=0, max_seconds=1),
    )
    return _plugins().reward.apply(episode).reward or 0.0


@cache
def _plugins() -> aitai.RunPlugins:
    return aitai.RunPlugins(design.settings())
