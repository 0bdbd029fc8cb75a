"""Picks the best job that knows no task, on dev items of the benchmark's training families."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import click
import design
import screen

import aitai

RESULTS = Path(__file__).with_name("blind.jsonl")
FAMILIES = (
    "drills:interleave",
    "drills:letter_places",
    "drills:metric",
    "drills:run_lengths",
    "multi_hop@standard",
    "reasoning_gym:gcd",
    "reasoning_gym:number_sequence",
)
"""Training candidates, each of another kind, that the screen had given the starter job."""
JOBS: dict[str, screen.Row] = {
    "batches of 4": {"supervised.batch_size": 4},
    "batches of 4, half the rate": {"supervised.batch_size": 4, "supervised.lr": 8e-4},
    "twice the rate": {"supervised.lr": 3.2e-3},
    "rank 32": {"prime_rl.trainer.model.lora.rank": 32, "prime_rl.trainer.model.lora.alpha": 64.0},
}
"""What each changes in the starter job."""


def scores() -> dict[str, dict[str, float]]:
    """By job, and then by family."""
    screened = screen.read()
    found = {"starter": {name: fmean(screened[name]["starter"]["values"]) for name in FAMILIES}}
    found |= {job: {} for job in JOBS}
    for row in map(json.loads, RESULTS.read_text().splitlines() if RESULTS.exists() else ()):
        found[row["job"]][row["family"]] = row["score"]
    return found


@click.command()
@click.argument("families", nargs=-1, type=click.Choice(FAMILIES), metavar="[FAMILY]...")
def main(families: Sequence[str]) -> None:
    """Measure what blind.jsonl lacks on these families, or on all, and print the table."""
    trainer = aitai.RunPlugins(aitai.load_settings(**design.SETTINGS)).inner_trainer
    for job, changes in JOBS.items():
        for family in (each for each in families or FAMILIES if each not in scores()[job]):
            found = screen.Candidate(family, trainer).train(changes=changes)
            row = {"job": job, "family": family, "score": round(fmean(found.pop("values")), 3)}
            with RESULTS.open("a") as file:
                print(json.dumps(row | found, separators=(",", ":")), file=file)
    click.echo(f"| Job | {' | '.join(FAMILIES)} | Mean |\n{'|---' * (len(FAMILIES) + 2)}|")
    for job, own in scores().items():
        if len(own) == len(FAMILIES):
            cells = (*(own[family] for family in FAMILIES), fmean(own.values()))
            click.echo(f"| {job} | {' | '.join(f'{cell:.2f}' for cell in cells)} |")


if __name__ == "__main__":
    main()
