"""95% intervals for scores on right-or-wrong items."""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist

from aitai.base import Frozen

_Z = NormalDist().inv_cdf(0.975)


class Estimate(Frozen):
    value: float
    low: float
    high: float
    n: int


def accuracy(correct: Sequence[bool]) -> Estimate:
    """The share of correct items, with Wilson's interval."""
    n = len(correct)
    share = sum(correct) / n
    centre = (share + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    half = _Z * sqrt(share * (1 - share) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    low, high = max(0.0, centre - half), min(1.0, centre + half)
    return Estimate(value=share, low=min(low, share), high=max(high, share), n=n)


def paired_gain(before: Sequence[bool], after: Sequence[bool]) -> Estimate:
    """The change in accuracy on the same items, with Bonett and Price's interval.

    It adds one item that improved and one that got worse, so it keeps its coverage when few
    items change, where the plain interval shrinks to nothing.
    """
    n = len(before)
    won = sum(new and not old for old, new in zip(before, after, strict=True))
    lost = sum(old and not new for old, new in zip(before, after, strict=True))
    up, down = (won + 1) / (n + 2), (lost + 1) / (n + 2)
    half = _Z * sqrt((up + down - (up - down) ** 2) / (n + 2))
    return Estimate(
        value=(won - lost) / n,
        low=max(-1.0, up - down - half),
        high=min(1.0, up - down + half),
        n=n,
    )
