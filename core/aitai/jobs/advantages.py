"""How much better each rollout did than its group."""

from collections.abc import Sequence
from statistics import fmean


def group_advantages(rewards: Sequence[float], algorithm: str = "grpo") -> list[float]:
    """Each reward minus its group's mean; `max_rl` also divides by that mean."""
    # Compared directly: the mean of equal floats can differ from them in the last bit.
    if len(set(rewards)) < 2:
        return [0.0] * len(rewards)
    mean = fmean(rewards)
    if algorithm == "max_rl":
        return [(reward - mean) / mean if mean > 0 else 0.0 for reward in rewards]
    return [reward - mean for reward in rewards]
