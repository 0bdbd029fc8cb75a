"""What a training curve says about its job."""

from collections.abc import Sequence
from itertools import takewhile

from aitai.jobs.work import TrainStep

_QUIET_STEPS = 3


def progress_note(curve: Sequence[TrainStep]) -> str:
    """The latest step in a few words, with a warning if the job has stopped learning."""
    last = curve[-1]
    if last.reward is None:
        return f"loss {last.metrics['loss']:.3f}" if "loss" in last.metrics else last.stage
    note = f"rubric {last.reward:.2f}"
    quiet = sum(1 for _ in takewhile(_has_no_signal, reversed(curve)))
    if quiet >= _QUIET_STEPS:
        note += f", no signal for {quiet} steps: the rollouts of each task all score alike"
    return note


def _has_no_signal(step: TrainStep) -> bool:
    return step.metrics.get("with_advantage") == 0
