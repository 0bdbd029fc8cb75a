"""The chart of docs/experiment.md."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from keep import Row

from aitai import EpisodeRecord

Measure = Callable[[Sequence[EpisodeRecord]], float]
CURVES: dict[str, Measure] = {
    "Reward": lambda played: fmean(each.reward or 0.0 for each in played),
    "Share of valid jobs": lambda played: fmean(each.validated for each in played),
    "Score of valid jobs": lambda played: fmean(e.post or 0.0 for e in played if e.validated),
}


def curve(episodes: Sequence[EpisodeRecord], measure: Measure) -> dict[int, float]:
    """A step has one family, so a point takes as many steps as there are families."""
    span, last = len({each.family for each in episodes}), max(each.step for each in episodes)
    return {
        step: measure([each for each in episodes if step - span < each.step <= step])
        for step in range(span, last + 1)
    }


def draw(path: Path, training: Sequence[Row], held_out_rewards: Mapping[str, float]) -> None:
    from matplotlib import pyplot  # Only the chart needs it.

    pyplot.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "axes.titlesize": 11})
    figure, panels = pyplot.subplots(2, 2, figsize=(9, 5.4), layout="constrained")
    *by_step, by_arm = panels.flat

    for panel, (title, measure) in zip(by_step, CURVES.items(), strict=True):
        for seed in sorted({row.seed for row in training}):
            points = curve([row.episode for row in training if row.seed == seed], measure)
            panel.plot(list(points), list(points.values()), label=f"seed {seed}")
        panel.set(title=f"{title}, in training", xlabel=f"Step (mean of the last {min(points)})")
    by_step[0].legend(frameon=False)

    names = sorted(held_out_rewards, key=lambda name: held_out_rewards[name])
    colours = ["C0" if "trained" in name else "0.7" for name in names]
    bars = by_arm.barh(names, [held_out_rewards[name] for name in names], color=colours)
    by_arm.bar_label(bars, fmt="%.2f", padding=3)
    by_arm.set(title="Reward, on held-out families", xlim=(-0.3, 1))
    figure.savefig(path, metadata={"Date": None, "Creator": None})
