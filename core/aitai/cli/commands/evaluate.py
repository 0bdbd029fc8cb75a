"""`aitai eval`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import aitai.api as api
from aitai.base.errors import UsageError
from aitai.cli import options
from aitai.cli.display import plan, summary
from aitai.cli.display.watch import watching
from aitai.controller import launch, several_seeds
from aitai.controller.earlier_runs import adapter_place, inherited
from aitai.plugins.settings_layers import load_settings
from aitai.settings import RunSettings
from aitai.store.run_folder import RunFolder


@click.command("eval")
@click.argument("run", type=options.PATH, required=False)
@click.option(
    "--family", "families", multiple=True, metavar="NAME", help="[default: the held-out ones]"
)
@click.option(
    "--checkpoint",
    "checkpoints",
    type=int,
    multiple=True,
    metavar="STEP",
    help="One of RUN's to compare.  [default: 0 and the last]",
)
@click.option("--episodes", type=int, help="For each checkpoint and family.  [default: 10]")
@click.option("--agent", metavar="NAME", help="Who writes the jobs.  [default: RUN's]")
@click.option(
    "--from", "adapter", metavar="ADAPTER", help="An exported agent: a folder or a Hub id."
)
@click.option("--sealed", is_flag=True, help="Score on the sealed set. It is for final figures.")
@options.tier
@options.seeds(
    "Fixes briefs, training and items. Give several for one evaluation each.  "
    "[default: RUN's, or 0; random if unconfined]"
)
@options.training
@click.option(
    "--out", type=options.PATH, help="Its folder.  [default: a new one in RUN/evals/ or runs/]"
)
@click.option("--dry-run", is_flag=True, help="Print the plan, its cost and what is missing.")
@options.as_json
def evaluate(
    run: Path | None,
    families: tuple[str, ...],
    checkpoints: tuple[int, ...],
    episodes: int | None,
    adapter: str | None,
    sealed: bool,
    seeds: tuple[int, ...],
    out: Path | None,
    dry_run: bool,
    as_json: bool,
    **values: Any,
) -> None:
    """Play episodes without learning, to measure an agent or compare a run's checkpoints.

    With RUN it takes that run's settings and hidden items, so that a control compares with it.
    """
    if adapter and Path(adapter, "run.json").exists():
        raise UsageError(f"{adapter} is a run. Name it without --from: aitai eval {adapter}")
    held_out = {"families": families or None, "episodes": episodes}
    load = partial(
        load_settings,
        base=inherited(RunFolder.open(run), values["agent"], families) if run else None,
        families=families,  # The run's own file would clash with a file of the same name.
        held_out={key: value for key, value in held_out.items() if value is not None},
        evaluation={"split": "sealed"} if sealed else None,
        agent_weights=adapter_place(adapter) if adapter else None,
        seed=next(iter(seeds), None),
        **values,
    )
    if dry_run:
        plan.dry_run(load, as_json, partial(api.plan_evaluation, run=run, checkpoints=checkpoints))
        plan.for_each(seeds, as_json)
        return
    settings = load()
    if len(seeds) > 1:
        with watching() as watcher:

            def start(each: RunSettings, place: Path) -> RunFolder:
                return api.evaluate_agent(each, run, checkpoints, place, watcher)

            out = out or (launch.new_run_path(run / "evals") if run else None)
            runs = several_seeds.each_seed(settings, seeds, out, watcher, start=start)
        summary.conclude_seeds(runs, as_json)
        return
    with watching() as watcher:
        folder = api.evaluate_agent(settings, run, checkpoints, out, watcher)
    summary.conclude(folder, as_json)
