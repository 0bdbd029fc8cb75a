"""Rebuilds every figure of docs/experiment.md, from results.jsonl and the benchmark's results."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

import click
import estimates
import keep
import numpy as np
from keep import Row

import aitai
from aitai_report.intervals import Floats
from aitai_report.ranking import unseen_score

BENCH = aitai.RunPlugins(aitai.load_settings(preset="bench"))
NEWER_MODEL = BENCH.limits.models[0]
QUARTERS = 4
ARMS = {
    "base": "The base model",
    "start": "The start, after imitation",
    "trained": "The trained agent",
    "starter": "`starter`",
    "blind": "The best task-blind job",
    "one_shot": "A large model, in one shot",
    "pilots": "A large model, with two pilots",
}

Figure = Callable[[Row], float]
Arms = dict[str, list[Row]]


def reward(row: Row) -> float:
    return row.episode.reward or 0.0


def score(row: Row) -> float:
    return unseen_score(row.episode)


def is_valid(row: Row) -> bool:
    return row.episode.validated


def is_valid_at_once(row: Row) -> bool:
    return row.episode.validated and row.episode.attempts == 1


def grid(rows: Iterable[Row], figure: Figure = reward) -> Floats:
    """The mean for each family and seed."""
    cells: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        cells[row.episode.family][row.seed].append(figure(row))
    return np.array([[fmean(cells[f][s]) for s in sorted(cells[f])] for f in sorted(cells)])


def lead(rows: Iterable[Row], others: Iterable[Row], figure: Figure = reward) -> dict[str, Any]:
    """Paired by family, and by seed where both have seeds."""
    return estimates.mean(grid(rows, figure) - grid(others, figure))._asdict()


def quarters(training: Sequence[Row]) -> list[list[Row]]:
    steps = max(row.episode.step for row in training)
    return [
        [row for row in training if (row.episode.step - 1) * QUARTERS // steps == quarter]
        for quarter in range(QUARTERS)
    ]


def held_out(rows: Sequence[Row]) -> Arms:
    """Every arm, with its reward worked out from the same floors.

    The benchmark's own rows had one base model on offer, and so at times a lower floor.
    """
    arms: Arms = {arm: [row for row in rows if row.arm == arm] for arm in ARMS}
    floors = {
        row.episode.family: row.episode.model_dump(include={"best_pre", "floor"})
        for row in arms["trained"]
    }
    for line in (keep.HERE.parent / "bench/results.jsonl").read_text().splitlines():
        if (kept := json.loads(line))["arm"] in arms:
            tokens = (kept["tokens"] or 0) * max(1, len(kept["pilots"]))
            row = Row(arm="trained", seed=0, episode=kept["episode"], tokens=tokens)
            arms[kept["arm"]].append(row)

    def rewarded(row: Row) -> Row:
        cost = aitai.Cost(
            work=row.tokens, max_work=BENCH.limits.max_tokens, seconds=0, max_seconds=1
        )
        changes = floors[row.episode.family] | {"cost": cost}
        if row.episode.post is not None:
            changes["post"] = score(row)
        episode = BENCH.reward.apply(row.episode.model_copy(update=changes))
        changes = {"reward": episode.reward}
        return row.model_copy(update={"episode": row.episode.model_copy(update=changes)})

    return {arm: list(map(rewarded, own)) for arm, own in arms.items()}


def described(rows: Sequence[Row]) -> dict[str, float]:
    valid = [row for row in rows if is_valid(row)]
    return {
        "episodes": len(rows),
        "reward": fmean(map(reward, rows)),
        "valid": len(valid) / len(rows),
        "valid_at_once": fmean(map(is_valid_at_once, rows)),
        "score": fmean(map(score, valid)) if valid else 0.0,
    }


def summary(rows: Sequence[Row]) -> dict[str, Any]:
    training, arms = [row for row in rows if row.arm == "training"], held_out(rows)
    parts = quarters(training)
    return {
        "steps": max(row.episode.step for row in training),
        "agent_seeds": len({row.seed for row in training}),
        "held_out_families": len({row.episode.family for row in arms["trained"]}),
        "valid_share": fmean(map(is_valid, arms["trained"])),
        "reward_rise": lead(parts[-1], parts[0]),
        "lead_over_start": lead(arms["trained"], arms["start"]),
        "lead_over_blind": lead(arms["trained"], arms["blind"]),
        "quarters": list(map(described, parts)),
        "arms": {arm: described(own) for arm, own in arms.items()},
    }
