"""`aitai job new`, `check` and `run`."""

import shlex
from pathlib import Path
from typing import Any

import click

from aitai import api
from aitai.cli import options
from aitai.cli.display import output
from aitai.cli.display.episode import show_record
from aitai.cli.display.watch import watching
from aitai.jobs.job import Validation
from aitai.plugins.settings_layers import load_settings

_folder = click.argument("folder", metavar="DIR", type=options.PATH)
_family = click.option(
    "--family", metavar="NAME", help="What it teaches.  [default: what it was written for]"
)


@click.group()
def job() -> None:
    """Write, validate or train one job."""


@job.command()
@_folder
@click.option("--family", required=True, metavar="NAME", help="What it teaches.")
@options.tier
@click.option("--seed", type=int, help="Fixes its train items.  [default: 0]")
@options.settings
@options.as_json
def new(folder: Path, family: str, as_json: bool, **values: Any) -> None:
    """Write out a family's starter job."""
    api.new_job(folder, family, load_settings(**values))
    files = sorted(str(p.relative_to(folder)) for p in folder.rglob("[!.]*") if p.is_file())
    if as_json:
        output.echo_json({"job": folder.absolute(), "family": family, "files": files})
        return
    output.echo(f"Wrote the starter job for {family} in {folder}: {', '.join(files)}")
    output.echo(f"Train it: aitai job run {shlex.quote(str(folder))}")


@job.command()
@_folder
@_family
@options.tier
@options.settings
@options.allow_unconfined
@options.as_json
def check(folder: Path, family: str | None, as_json: bool, **values: Any) -> None:
    """Validate a job without training it."""
    _report(api.check_job(folder, family, load_settings(**values)), as_json)


@job.command()
@_folder
@_family
@options.tier
@click.option("--seed", type=int, help="Fixes training and the hidden items.  [default: 0]")
@options.training
@options.out
@options.as_json
def run(folder: Path, family: str | None, out: Path | None, as_json: bool, **values: Any) -> None:
    """Train a job, and score its model before and after."""
    settings = load_settings(**values)
    try:
        with watching() as watcher:
            finished = api.run_job(folder, family, settings, out, watcher)
    except api.InvalidJob as error:
        _report(error.validation, as_json, outcome="invalid")
        return
    [episode] = finished.episodes()
    if as_json:
        output.echo_json(episode.model_dump() | {"run": finished.root})
    else:
        output.echo()
        show_record(finished, episode)
    if episode.outcome != "scored":
        raise SystemExit(1)


def _report(validation: Validation, as_json: bool, **more: str) -> None:
    if as_json:
        output.echo_json({"valid": validation.valid, **more, **validation.model_dump()})
    else:
        output.echo(validation)
    if not validation.valid:
        raise SystemExit(1)
