"""`aitai run`."""

from pathlib import Path
from typing import Any

import click

import aitai.api as api
from aitai.base.errors import UsageError
from aitai.cli import options
from aitai.cli.display import plan, summary
from aitai.cli.display.watch import watching
from aitai.controller import launch
from aitai.controller.earlier_runs import adapter_place, settings_from
from aitai.plugins.settings_layers import load_run_settings, load_settings
from aitai.settings import RunSettings
from aitai.store.run_folder import RunFolder


@click.command()
@click.argument("config", type=options.PATH, required=False)
@options.preset
@options.backend
@click.option("--agent", metavar="NAME", help="Who writes the jobs.")
@click.option("--family", "families", multiple=True, metavar="NAME", help="A family to train on.")
@options.tier
@click.option("--steps", type=int, help="Outer steps.")
@options.overrides
@options.seeds("Fixes the whole run. Give several for one run each.  [default: random]")
@click.option("--from", "source", metavar="RUN", help="Warm start: a run, or an exported agent.")
@options.max_usd
@options.allow_unconfined
@options.out
@options.resume
@options.remeasure
@click.option("--dry-run", is_flag=True, help="Print the plan, its cost and what is missing.")
@options.as_json
def run(
    config: Path | None,
    source: str | None,
    seeds: tuple[int, ...],
    out: Path | None,
    resume: bool,
    remeasure: bool,
    dry_run: bool,
    as_json: bool,
    **values: Any,
) -> None:
    """Run both loops: jobs train models, and their scores train the agent.

    CONFIG is a TOML file of settings, laid over the preset (by default, the backend's own).
    """
    if resume and out is None:
        raise UsageError("--resume needs the run's folder: aitai run --resume --out DIR")
    if remeasure and not resume:
        raise UsageError("--remeasure is for a stopped run, and goes with --resume.")

    values["seed"] = next(iter(seeds), None)
    if remeasure and len(seeds) > 1:
        raise UsageError("--remeasure is for one run. Name one seed's folder as --out.")

    def load() -> RunSettings:
        if not (resume and out) or len(seeds) > 1:
            return (
                settings_from(source, config, **values)
                if source
                else load_run_settings(config, **values)
            )
        if source and Path(source, "run.json").exists():
            values["earlier_run"] = Path(source).absolute()
        elif source:
            values["agent_weights"] = adapter_place(source)
        return load_settings(config, base=RunFolder.to_resume(out).info.settings, **values)

    if dry_run:
        plan.dry_run(load, as_json)
        plan.for_each(seeds, as_json)
        return
    if len(seeds) > 1:
        with watching() as watcher:
            runs = api.run_seeds(load(), seeds, out, watcher, resume=resume)
        summary.conclude_seeds(runs, as_json)
        return
    with watching() as watcher:
        folder = (
            launch.resume(out, load(), watcher, remeasure=remeasure)
            if resume and out
            else api.run(load(), out, watcher)
        )
    summary.conclude(folder, as_json)
