"""On simulated results with a known answer, the intervals cover it about 95% of the time."""

import numpy as np
import pytest

from aitai_report import intervals
from aitai_report.intervals import Observation

TRIALS = 1000


def arm(rng, episodes, gain, spread, item_gains, item_bases, items="items"):
    """Gains over one frozen baseline. Items differ in how hard they are and in what they gain."""
    skills = gain + rng.uniform(-spread, spread, (episodes, 1))
    correct = rng.random((episodes, len(item_gains))) < item_bases[0] + item_gains + skills
    rows = correct - item_bases[1].astype(float)
    return [Observation(row.mean(), items, row - row.mean()) for row in rows]


def world(rng, items):
    chances = rng.uniform(0.35, 0.55, items)
    return rng.uniform(-0.15, 0.15, items), (chances, rng.random(items) < chances)


def covered(found, truth):
    return np.mean([each.low <= truth <= each.high for each in found])


@pytest.mark.parametrize(
    ("episodes", "items", "spread"), [(4, 100, 0.2), (10, 200, 0.1), (40, 50, 0.02), (16, 200, 0)]
)
def test_a_mean_and_a_difference(episodes, items, spread):
    rng, means, differences = np.random.default_rng(0), [], []
    for _ in range(TRIALS):
        gains, bases = world(rng, items)
        first = arm(rng, episodes, 0.1, spread, gains, bases)
        means.append(intervals.mean(first))
        differences.append(
            intervals.difference(first, arm(rng, episodes, 0.03, spread, -gains / 2, bases))
        )
    assert 0.925 <= covered(means, 0.1) <= 0.975
    assert 0.925 <= covered(differences, 0.07) <= 0.975


def test_families_have_items_of_their_own_and_episodes_alone_would_cover_too_little():
    rng, both, episodes_only = np.random.default_rng(1), [], []
    for _ in range(TRIALS):
        step = [
            each
            for gain in (0.0, 0.2)
            for each in arm(rng, 8, gain, 0.05, *world(rng, 100), items=gain)
        ]
        both.append(intervals.mean(step))
        episodes_only.append(intervals.mean([each._replace(effects=None) for each in step]))
    assert 0.925 <= covered(both, 0.1) <= 0.975
    assert covered(episodes_only, 0.1) < 0.8


@pytest.mark.parametrize(("episodes", "items", "fields"), [(4, 100, 5), (16, 50, 3), (10, 32, 20)])
def test_graded_scores_near_the_top_of_their_range(episodes, items, fields):
    """An item's score is the share of its fields that are right."""
    rng, means, differences = np.random.default_rng(2), [], []

    def graded(chances):
        skills = rng.uniform(-0.03, 0.03, (episodes, 1))
        rows = rng.binomial(fields, chances + skills) / fields
        return [Observation(row.mean(), "items", row - row.mean()) for row in rows]

    for _ in range(TRIALS):
        chances = 0.97 - 0.6 * rng.beta(1, 3, items)
        first = graded(chances)
        means.append(intervals.mean(first))
        differences.append(intervals.difference(first, graded(0.8 * chances)))
    assert 0.925 <= covered(means, 0.82) <= 0.975
    assert 0.925 <= covered(differences, 0.2 * 0.82) <= 0.975


def test_the_width_is_students():
    found = intervals.mean([Observation(value, "items") for value in (1, 2, 3, 4, 5)])
    assert (found.high - 3) / np.sqrt(0.5) == pytest.approx(2.7764, abs=1e-4)


def test_one_episode_gives_no_interval():
    assert intervals.mean([Observation(0.5, "items")]) == (0.5, None, None)
