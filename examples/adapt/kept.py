"""The experiment's results as they are kept: a CSV file for each part, and a row for an episode."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import design

import aitai

FOLDER = design.HERE / "results"

Part = Literal["tune", "train", "measure", "live"]


class Row(aitai.Frozen):
    arm: str
    seed: int
    """The agent's. It is 0 for a control that is worked out from the table."""
    step: int
    family: str
    budget: int
    recipe: str
    reward: float
    score: float
    best_pre: float
    cost: float
    """Tokens times parameters, pilots included. The whole budget on the larger model is 1."""

    @classmethod
    def of(cls, arm: str, seed: int, episode: aitai.EpisodeRecord) -> "Row":
        if not (episode.outcome == "scored" and episode.choices and episode.cost):
            raise aitai.AitaiError(
                f"In {arm}, an episode on {episode.family} is {episode.outcome}."
            )
        figures = {
            "reward": episode.reward,
            "score": episode.post,
            "best_pre": episode.best_pre,
            "cost": episode.cost.work / episode.cost.max_work,
        }
        return cls(
            arm=arm,
            seed=seed,
            step=episode.step,
            family=episode.family,
            budget=episode.max_tokens or 0,
            recipe=episode.choices["recipe"],
            **{name: round(value or 0.0, 5) for name, value in figures.items()},
        )


def write(folder: Path, part: Part, rows: Iterable[Row]) -> None:
    lines = [row.model_dump() for row in rows]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{part}.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(Row.model_fields), lineterminator="\n")
        writer.writeheader()
        writer.writerows(lines)


def read(folder: Path, part: Part) -> list[Row]:
    with (folder / f"{part}.csv").open(encoding="utf-8", newline="") as file:
        return [Row.model_validate(line) for line in csv.DictReader(file)]
