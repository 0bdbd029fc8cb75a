"""95% intervals for scores on right-or-wrong items, and for means."""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean, stdev

from aitai.base.models import Frozen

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


def mean(values: Sequence[float]) -> Estimate:
    """The mean of two or more values, with Student's interval."""
    n, centre = len(values), fmean(values)
    half = student(n - 1) * stdev(values) / sqrt(n)
    return Estimate(value=centre, low=centre - half, high=centre + half, n=n)


def student(freedom: int) -> float:
    """The t distribution's 97.5% point. From 4 degrees on, Fisher's series is within 0.1%."""
    if freedom < 4:
        return (12.706, 4.303, 3.182)[freedom - 1]
    terms = (_Z**3 + _Z) / 4, (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96
    third = (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384
    return _Z + terms[0] / freedom + terms[1] / freedom**2 + third / freedom**3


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
