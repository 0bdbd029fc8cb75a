"""What each recorded job would earn an agent, by the experiment's own reward."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import design

import aitai
from aitai_backend_recorded import Job, Table, Task


class Case(NamedTuple):
    """What a brief asks for."""

    family: str
    budget: int


class Recorded(NamedTuple):
    job: Job
    task: Task
    tasks: Sequence[Task]
    """The family's, one for each base model."""


Jobs = dict[Case, dict[str, list[Recorded]]]
"""For each case and recipe, a job for each seed that it was recorded on."""

Rewards = Mapping[Case, Mapping[str, Sequence[float]]]
"""The same, with each job's reward in its place."""


def jobs(table: Table, families: Collection[str]) -> Jobs:
    found: Jobs = defaultdict(lambda: defaultdict(list))
    for family in families:
        tasks = [task for task in table.tasks if task.family == family]
        for task in tasks:
            for job in task.jobs:
                case = Case(family, job.max_tokens)
                found[case][job.choices["recipe"]].append(Recorded(job, task, tasks))
    return {case: dict(recipes) for case, recipes in sorted(found.items())}


def rewards(found: Jobs) -> Rewards:
    return {
        case: {name: [reward(each) for each in seeds] for name, seeds in recipes.items()}
        for case, recipes in found.items()
    }


def reward(*trained: Recorded) -> float:
    return episode(*trained).reward or 0.0


def episode(*trained: Recorded) -> aitai.EpisodeRecord:
    """One that trains these jobs, and submits the first with the best dev score."""
    job, task, tasks = max(trained, key=_dev_score)
    cost = aitai.Cost(
        work=sum(each.job.usage.tokens * each.task.model.parameters for each in trained),
        max_work=job.max_tokens * max(each.model.parameters for each in tasks),
        seconds=0,
        max_seconds=1,
    )
    played = aitai.EpisodeRecord(
        id="",
        family=task.family,
        max_tokens=job.max_tokens,
        attempts=1,
        outcome="scored" if job.scores else "crashed",
        choices=job.choices,
        pre=task.scores.accuracy.value,
        best_pre=max(each.scores.accuracy.value for each in tasks),
        post=job.scores.accuracy.value if job.scores else None,
        cost=cost,
    )
    return design.PLUGINS.reward.apply(played)


def _dev_score(recorded: Recorded) -> float:
    """To three places, as `run_pilot` gives it."""
    scores = recorded.job.dev_scores
    return round(scores.accuracy.value, 3) if scores else -1.0
