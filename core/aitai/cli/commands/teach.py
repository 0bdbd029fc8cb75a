"""`aitai teach`."""

from pathlib import Path
from typing import Any

import click

from aitai import api
from aitai.base.errors import UsageError
from aitai.cli import options
from aitai.cli.display import summary
from aitai.cli.display.watch import watching
from aitai.controller import launch
from aitai.controller.earlier_runs import agent_of
from aitai.plugins.settings_layers import load_settings
from aitai.store.run_folder import RunFolder

_TRIES = 4


@click.command()
@click.option("--family", metavar="NAME|FILE", help="The task: a family, or a .py or .jsonl file.")
@click.option("--model", "models", multiple=True, help="A base model: a Hub id or a folder.")
@click.option("--agent", metavar="NAME|RUN", help="Who writes the jobs: a name, or a run's agent.")
@click.option("--episodes", type=int, help=f"How many tries it gets.  [default: {_TRIES}]")
@options.tier
@click.option("--seed", type=int, help="Fixes the whole run.  [default: random]")
@options.training
@options.out
@options.resume
@options.as_json
def teach(
    family: str | None,
    models: tuple[str, ...],
    agent: str | None,
    episodes: int | None,
    out: Path | None,
    resume: bool,
    as_json: bool,
    **values: Any,
) -> None:
    """Get a small model for one task. An agent tries several jobs, and the best is confirmed."""
    if resume and out is None:
        raise UsageError("--resume needs the run's folder: aitai teach --resume --out DIR")
    if not (family or resume):
        raise UsageError("Name the task with --family: a family, or a .py or .jsonl file.")
    places = [str(Path(model).absolute()) if Path(model).is_dir() else model for model in models]
    values |= agent_of(agent) if agent else {}
    values |= {
        "families": [family] if family else None,
        "job": {"models": places} if places else None,
    }
    with watching() as watcher:
        if resume and out:
            base = RunFolder.to_resume(out).info.settings
            folder = launch.resume(out, load_settings(base=base, steps=episodes, **values), watcher)
        else:
            tries = _TRIES if episodes is None else episodes
            folder = api.teach(load_settings(steps=tries, **values), out, watcher)
    summary.conclude(folder, as_json)
