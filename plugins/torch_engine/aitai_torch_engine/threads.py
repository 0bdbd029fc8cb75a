"""Leaves the cores that other programs are using to them.

A product ends when its slowest thread does. One that shares its core spends much of the time
waiting for a turn, so on a busy machine fewer threads are faster.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import psutil
import torch

_SECONDS = 0.5  # Between two looks at the machine.


class Reading(NamedTuple):
    """Clocks, in seconds. The last two add up over cores."""

    wall: float
    idle: float
    ours: float

    @classmethod
    def now(cls) -> "Reading":
        return cls(time.monotonic(), psutil.cpu_times().idle, time.process_time())


def worth_using(before: Reading, after: Reading, most: int) -> int:
    """As many threads as there were cores that stood idle or worked for us."""
    cores = (after.idle - before.idle + after.ours - before.ours) / (after.wall - before.wall)
    return max(1, min(most, round(cores)))


@contextmanager
def sharing(model: Any) -> Iterator[None]:
    most, last = torch.get_num_threads(), Reading.now()

    def adjust(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last.wall >= _SECONDS:
            before, last = last, Reading.now()
            torch.set_num_threads(worth_using(before, last, most))

    try:
        with model.get_input_embeddings().register_forward_pre_hook(adjust):
            yield
    finally:
        torch.set_num_threads(most)
