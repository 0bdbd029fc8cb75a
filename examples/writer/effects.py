"""What each of the agent's choices did to a job's score, among the jobs of one training step."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from keep import Row

from aitai_report.intervals import Interval, around


class Job(NamedTuple):
    model: str
    batch_size: float
    lr: float
    program: str

    @classmethod
    def of(cls, row: Row) -> "Job":
        given = row.episode.parameters or {}
        batch_size, lr = (float(given[f"supervised.{key}"]) for key in ("batch_size", "lr"))
        return cls(row.episode.model or "", batch_size, lr, row.program)

    @property
    def has_newer_model(self) -> bool:
        return "SmolLM2" in self.model

    @property
    def has_scratchpad(self) -> bool:
        return "{work}" in self.program


# Each is set against SmolLM, batches of 2 to 4, a learning rate near 8e-4, and no scratchpad.
CHOICES: dict[str, Callable[[Job], bool]] = {
    "SmolLM2 in the place of SmolLM": lambda job: job.has_newer_model,
    "Batches of 1": lambda job: job.batch_size == 1,
    "Batches of more than 4": lambda job: job.batch_size > 4,
    "A learning rate under 6e-4": lambda job: job.lr < 6e-4,
    "A learning rate from 1.2e-3 to 4e-3": lambda job: 1.2e-3 <= job.lr <= 4e-3,
    "A learning rate over 4e-3": lambda job: job.lr > 4e-3,
    "A scratchpad": lambda job: job.has_scratchpad,
}


def effects(training: Iterable[Row]) -> Iterator[tuple[str, Interval]]:
    """By least squares, with each step's mean taken off. A step's equal jobs count once."""
    steps: dict[tuple[int, int], dict[Job, float]] = defaultdict(dict)
    for row in training:
        if row.episode.post is not None:
            steps[row.seed, row.episode.step][Job.of(row)] = row.episode.post
    tables = [
        np.array([[score, *(has(job) for has in CHOICES.values())] for job, score in jobs.items()])
        for jobs in steps.values()
    ]
    centred = np.vstack([table - table.mean(0) for table in tables])
    scores_J, choices_JC = centred[:, 0], centred[:, 1:]
    fitted_C, [unexplained], *_ = np.linalg.lstsq(choices_JC, scores_J)
    freedom = len(scores_J) - len(steps) - len(CHOICES)
    variances_C = np.linalg.inv(choices_JC.T @ choices_JC).diagonal() * unexplained / freedom
    for name, value, variance in zip(CHOICES, fitted_C, variances_C, strict=True):
        yield name, around(float(value), [(float(variance), freedom)])
