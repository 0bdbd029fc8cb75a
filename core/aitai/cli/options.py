"""Options that several commands share. Plugins have them as `aitai.options`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON alone on stdout.")
overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change a setting. `aitai settings` lists them.",
)
preset = click.option("--preset", metavar="NAME", help="Start from a named set of settings.")
config = click.option("--config", type=PATH, help="A TOML file of settings.")
backend = click.option("--backend", metavar="NAME", help="Where workers run.")
tier = click.option("--tier", metavar="NAME", help="The items' difficulty.  [default: easy]")
out = click.option("--out", type=PATH, help="The run's folder.  [default: a new one in runs/]")
allow_unconfined = click.option(
    "--allow-unconfined",
    is_flag=True,
    default=None,
    help="Run code that aitai didn't ship even where no sandbox confines it.",
)
max_usd = click.option("--max-usd", type=float, metavar="X", help="Stop before spending more.")
resume = click.option("--resume", is_flag=True, help="Go on with the stopped run in --out.")


def settings(command: F) -> F:
    """--preset, --config and --set, under the names that `load_settings` takes."""
    return preset(config(overrides(command)))


def training(command: F) -> F:
    """`settings`, with where jobs train and what they may spend and reach."""
    return backend(settings(max_usd(allow_unconfined(command))))
