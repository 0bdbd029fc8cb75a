"""Scoring in float32, with packed weights and without. docs/speed.md gives the figures."""

import asyncio
import json
import time
from statistics import median

import click

import aitai
from aitai.families.scoring import evaluate

FAMILY, TIER = "multi_hop", "easy"


def score(packed: bool, items: int, seed: int) -> dict[str, float]:
    """Loading the model, which includes packing it, is timed apart."""
    engine = ["inner_trainers.torch.dtype=float32", f"inner_trainers.torch.pack_weights={packed}"]
    setup = aitai.Setup(aitai.load_settings(inner_trainer="torch", overrides=engine))
    trainer, family = setup.inner_trainer, setup.family(FAMILY)
    model, tasks = trainer.describe(setup.limits.models[0]), family.items(TIER, "dev", items, seed)
    started = time.perf_counter()
    with trainer.policy(model, None) as policy:
        loaded = time.perf_counter()
        found = asyncio.run(evaluate(policy, family, TIER, tasks, concurrency=trainer.concurrency))
    times = {"loading": loaded - started, "scoring": time.perf_counter() - loaded}
    return {name: round(value, 2) for name, value in times.items()} | {
        "score": found.accuracy.value
    }


@click.command()
@click.option("--repeats", default=3, type=click.IntRange(1))
@click.option("--items", default=64, type=click.IntRange(1), help="Dev items to score.")
def main(repeats: int, items: int) -> None:
    """Score the untrained model both ways in turn, and print the figures as JSON."""
    score(True, 1, 0)  # For the imports
    runs = [
        {name: score(name == "packed", items, seed) for name in ("packed", "plain")}
        for seed in range(repeats)
    ]
    ratios = [round(each["plain"]["scoring"] / each["packed"]["scoring"], 2) for each in runs]
    click.echo(json.dumps({"speedup": median(ratios), "speedups": ratios, "runs": runs}, indent=2))


if __name__ == "__main__":
    main()
