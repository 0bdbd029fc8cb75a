"""Trains every recipe on the suite's families, and adds the jobs to the table as they finish."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import click
import design

import aitai
from aitai_backend_recorded import Table, record

# Which families get each seed. The second seed on the training families shows how noisy a job is.
ROUNDS = ((1, design.TRAINING), (2, design.TRAINING), (1, design.HELD_OUT))


class Recorder(aitai.Observer):
    """Saves after each family, so that a stop loses a few minutes at most."""

    def __init__(self, table: Path, run: Path) -> None:
        self._table, self._run = table, run

    def on_episode(self, episode: aitai.EpisodeRecord) -> None:
        if episode.choices:  # Not its score: nobody should see those of held-out families yet.
            click.echo(f"{episode.family}, {episode.choices['recipe']}: {episode.outcome}")

    def on_step(self, step: aitai.StepRecord) -> None:
        record(self._table, [self._run])

    def on_warning(self, message: str) -> None:
        click.echo(message, err=True)


def still_to_do(table: Path, families: Sequence[str], budget: int, seeds: int) -> list[str]:
    """The families that don't yet have each of their recipes on so many seeds."""
    tasks = Table.read(table).tasks if table.exists() else ()
    done = set()
    for task in tasks:
        recipes = [job.choices["recipe"] for job in task.jobs if job.max_tokens == budget]
        if recipes and min(map(recipes.count, recipes)) >= seeds:
            done.add(task.family)
    return [family for family in families if family not in done]


@click.command()
@click.option("--table", type=click.Path(path_type=Path), default=design.TABLE)
@click.option("--family", "only", multiple=True, help="Record no family but these.")
@click.option("--workers", default=2, show_default=True, help="Each needs about 2 GB.")
def main(table: Path, only: tuple[str, ...], workers: int) -> None:
    """Record what the table lacks. It can be stopped, and goes on when it is given again."""
    recipes = design.settings().job_formats["verifiers"]["recipes"]
    for seed, families in ROUNDS:
        wanted = [family for family in families if family in only or not only]
        for budget in design.BUDGETS:
            if not (left := still_to_do(table, wanted, budget, seed)):
                continue
            click.echo(f"Seed {seed}, {budget:,} tokens: {len(left)} families to go.")
            settings = design.settings(
                f"job.max_tokens={budget}",
                f"pool.workers={workers}",
                "episode.pilots=1",
                "keep.best=1",
                "keep.steps=0",
                agent="grid",
                seed=seed,
                families=left,
                steps=len(left),
                group_size=len(recipes),
                overlap=1,
            )
            with tempfile.TemporaryDirectory(prefix="aitai-") as folder:
                aitai.run(settings, folder, Recorder(table, Path(folder)))
    click.echo(f"{table} has {Table.read(table).size} jobs, and lacks none.")


if __name__ == "__main__":
    main()
