"""Runs the parts of the experiment. Each can be stopped, and goes on when it is given again."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

import click
import controls
import design
import kept
import outcomes
from kept import Row
from outcomes import Case

import aitai
from aitai_backend_recorded import Table

LEARNING_RATES = (3e-4, 1e-3, 3e-3)
PILOTS = {"trained": "episode.pilots=0", "trained with pilots": "episode.pilots=2"}
# It explores while it trains. When it is measured, it all but always takes its likeliest pick.
DECIDED = "agents.guided.temperature=0.1"
LIVE_ITEMS_SEED = 2


@dataclass
class Lab:
    """Where the runs go, and the rows that are kept of them."""

    runs: Path
    results: Path

    def agent(self, name: str, *overrides: str, seed: int, families: Sequence[str]) -> Path:
        settings = design.replay(*overrides, seed=seed, families=list(families))
        return _once(self.runs / name, partial(aitai.run, settings)).root

    def trained(self, arm: str, seed: int) -> Path:
        rate = f"outer_trainers.torch.lr={best_rate(kept.read(kept.FOLDER, 'tune'))}"
        name = f"{arm.replace(' ', '-')}-{seed}"
        return self.agent(name, PILOTS[arm], rate, seed=seed, families=design.TRAINING)


def best_rate(tuned: Sequence[Row]) -> float:
    """The lowest, if several tie."""
    return max(LEARNING_RATES, key=lambda lr: fmean(r.reward for r in tuned if r.arm == f"{lr:g}"))


def _once(out: Path, start: Callable[..., aitai.RunFolder]) -> aitai.RunFolder:
    click.echo(f"{out} ...")
    return aitai.resume(out) if (out / "run.json").exists() else start(out=out)


def _rows(arm: str, seed: int, run: aitai.RunFolder) -> Iterator[Row]:
    for episode in sorted(run.episodes(), key=lambda episode: episode.id):
        is_untrained = episode.agent == "guided" and episode.step == 0
        yield Row.of("untrained" if is_untrained else arm, seed, episode)


def _evaluated(
    run: Path, name: str, *overrides: str, untrained: bool = False, **values: object
) -> aitai.RunFolder:
    """The run's last checkpoint, and with `untrained` its first."""
    own = aitai.RunFolder.open(run).info.settings
    settings = aitai.load_settings(base=own, overrides=(DECIDED, *overrides), **values)
    checkpoints = [0, own.steps] if untrained else [own.steps]
    return _once(run / "evals" / name, partial(aitai.evaluate_agent, settings, run, checkpoints))


@click.group()
@click.option("--out", type=click.Path(path_type=Path), default="runs/adapt", show_default=True)
@click.pass_context
def main(context: click.Context, out: Path) -> None:
    """The runs go in --out, and the rows to keep in its folder `results`."""
    context.obj = Lab(out, out / "results")


@main.command()
@click.pass_obj
def tune(lab: Lab) -> None:
    """Try each learning rate, and judge it on the training families that are set aside."""
    aside, rows = design.set_aside(), list[Row]()
    others = [family for family in design.TRAINING if family not in aside]
    for lr in LEARNING_RATES:
        run = lab.agent(f"tune-{lr:g}", f"outer_trainers.torch.lr={lr}", seed=0, families=others)
        judged = _evaluated(run, "set-aside", f"held_out.families={','.join(aside)}")
        rows += _rows(f"{lr:g}", 0, judged)
    kept.write(lab.results, "tune", rows)
    click.echo(f"The best learning rate is {best_rate(rows):g}.")


@main.command()
@click.pass_obj
def train(lab: Lab) -> None:
    """Train an agent on each seed, blind and with pilots, at the rate that was tuned."""
    rows: list[Row] = []
    for arm in PILOTS:
        for seed in design.AGENT_SEEDS:
            rows += _rows(arm, seed, aitai.RunFolder.open(lab.trained(arm, seed)))
    kept.write(lab.results, "train", rows)


@main.command()
@click.pass_obj
def measure(lab: Lab) -> None:
    """Play every arm on the held-out families' recorded jobs. It needs scikit-learn."""
    table = Table.read(design.TABLE)
    fitted, played = outcomes.jobs(table, design.TRAINING), outcomes.jobs(table, design.HELD_OUT)
    rows = list(controls.uniform(played))
    for control in (controls.fixed, controls.tree, controls.portfolio):
        rows += control(fitted, played)
    for seed in design.AGENT_SEEDS:
        for arm in PILOTS:
            run = _evaluated(lab.trained(arm, seed), "held-out", untrained=arm == "trained")
            rows += _rows(arm, seed, run)
        search = design.replay(PILOTS["trained with pilots"], agent="search", seed=seed)
        run = _once(lab.runs / f"search-{seed}", partial(aitai.evaluate_agent, search))
        rows += _rows("search", seed, run)
    kept.write(lab.results, "measure", rows)


@main.command()
@click.pass_obj
def live(lab: Lab) -> None:
    """Really train a job for three arms on each held-out family, with new seeds and items."""
    budget, rows = design.BUDGETS[0], list[Row]()
    real = (
        "backend=local",
        "pool.workers=2",
        "held_out.episodes=1",
        f"episode.budgets=[{budget}]",
        f"evaluation.seed={LIVE_ITEMS_SEED}",
        "job_formats.verifiers.train_items=256",
    )
    for place, seed in enumerate(design.AGENT_SEEDS):
        share = f"held_out.families={','.join(design.HELD_OUT[place :: len(design.AGENT_SEEDS)])}"
        agent = lab.trained("trained", seed)
        run = _evaluated(agent, "live", *real, share, untrained=True, seed=1000 + seed)
        rows += _rows("trained", seed, run)

    fitted, by_recipe = outcomes.jobs(Table.read(design.TABLE), design.TRAINING), defaultdict(list)
    for family in design.HELD_OUT:
        by_recipe[controls.best_fixed(fitted, Case(family, budget))].append(family)
    for recipe, families in by_recipe.items():
        picks = (f"agents.fixed.choices.recipe={recipe}", f"held_out.families={','.join(families)}")
        fixed = design.replay(*real, *picks, agent="fixed", seed=1000)
        run = _once(lab.runs / f"live-{recipe}", partial(aitai.evaluate_agent, fixed))
        rows += _rows("fixed", 0, run)
    kept.write(lab.results, "live", rows)


if __name__ == "__main__":
    main()
