"""Lets any coding agent be the agent: `aitai mcp` serves it, and `--agent command` runs it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import aitai
from aitai import Agent, RunFolder, UsageError, hookimpl, options
from aitai_mcp.program import Program
from aitai_mcp.served_run import Client

_PILOTS = 2


@click.command()
@click.option(
    "--family",
    metavar="NAME|FILE",
    required=True,
    help="The task: a family, a file of rows or a .py file.",
)
@options.task
@options.models
@click.option("--episodes", type=int, help="How many jobs the client may submit.  [default: 1]")
@options.tier
@options.training
@click.option(
    "--out", type=options.PATH, required=True, help="The run's folder. A stopped run there goes on."
)
def mcp(family: str, episodes: int | None, out: Path, **values: Any) -> None:
    """Serve a task's episodes to your own coding agent, as an MCP server over stdio."""
    from aitai_mcp import stdio  # The SDK is slow to import.

    streams = stdio.reserve()
    if (out / "run.json").exists():
        base = RunFolder.open(out).info.settings
        if base.agent != Client.name:
            raise UsageError(f"{out} holds a run that no MCP client played. Give another --out.")
        # As `teach` had set them. A preset that is named again would put its own in their place.
        values |= {"groups": 1, "group_size": 1, "held_out": {"every": 0}}
        episodes = base.steps if episodes is None else episodes
    else:
        RunFolder.check_free(out)
        base = None
        values["overrides"] = (f"episode.pilots={_PILOTS}", *values["overrides"])
        episodes = 1 if episodes is None else episodes
    settings = aitai.load_settings(
        base=base,
        agent=Client.name,
        families=[family],
        steps=episodes,
        **values,
    )
    stdio.serve(settings, out, streams)


@hookimpl
def register_agents(register: Callable[[type[Agent]], None]) -> None:
    register(Client)
    register(Program)


@hookimpl
def register_commands(register: Callable[[click.Command], None]) -> None:
    register(mcp)
