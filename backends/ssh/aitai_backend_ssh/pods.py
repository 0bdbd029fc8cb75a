"""`aitai pods`: machines that aitai rented, on any installed cloud backend."""

import asyncio
from typing import Any

import click

from aitai import (
    AitaiError,
    RunFolder,
    RunPlugins,
    UsageError,
    installed,
    load_settings,
    options,
    terminal,
)
from aitai_backend_ssh.cloud import CloudBackend
from aitai_backend_ssh.machines import Rental

_backend = click.option("--backend", metavar="NAME", help="[default: each one that is set up]")


@click.group()
def pods() -> None:
    """Find and stop machines that aitai rented."""


@pods.command("list")
@_backend
@options.overrides
@options.as_json
def list_pods(backend: str | None, overrides: tuple[str, ...], as_json: bool) -> None:
    """List them. Other machines on your account are not shown."""
    rows = [_row(cloud, rental) for cloud, rental in asyncio.run(_found(backend, overrides))]
    if as_json:
        terminal.echo_json(rows)
    elif rows:
        keys = ["backend", "name", "status", "gpu", "usd_per_hour", "run", "run_state"]
        cells = ([row[key] if row[key] is not None else "-" for key in keys] for row in rows)
        terminal.draw(terminal.table([*keys[:4], "$ an hour>", "run", "its state"], cells))
    else:
        terminal.echo("aitai has no machine running.")


@pods.command()
@click.argument("names", nargs=-1)
@_backend
@options.overrides
@options.as_json
def stop(
    names: tuple[str, ...], backend: str | None, overrides: tuple[str, ...], as_json: bool
) -> None:
    """Terminate the leftovers of your runs that are no longer going on.

    A machine of a live run, or of a run from another computer, is stopped only if you name it.
    """

    async def main() -> dict[str, list[str]]:
        found = await _found(backend, overrides)
        if unknown := set(names) - {rental.name for _, rental in found}:
            raise UsageError(f"aitai has no machine {min(unknown)}. `aitai pods list` shows them.")
        done: dict[str, list[str]] = {"stopped": [], "left": []}
        for cloud, rental in found:
            chosen = rental.name in names if names else _state(rental) not in ("running", None)
            if chosen:
                await cloud.end(rental)
            done["stopped" if chosen else "left"].append(rental.name)
        return done

    done = asyncio.run(main())
    if as_json:
        terminal.echo_json(done)
        return
    terminal.echo(f"Stopped: {', '.join(done['stopped']) or 'nothing'}.")
    if done["left"]:
        terminal.echo(f"Still running, and stopped only by name: {', '.join(done['left'])}.")


async def _found(name: str | None, overrides: tuple[str, ...]) -> list[tuple[CloudBackend, Rental]]:
    plugins = RunPlugins(load_settings(backend=name, overrides=overrides))
    clouds: list[CloudBackend] = [
        plugins.make("backends", entry.name)
        for entry in installed().entries("backends")
        if issubclass(entry.value, CloudBackend) and name in (None, entry.name)
    ]
    lacking = {cloud.name: cloud.missing(plugins.settings) for cloud in clouds}
    if all(lacking.values()):
        reasons = [line for lines in lacking.values() for line in lines]
        raise AitaiError(
            "\n".join(reasons) or "That names no installed backend that rents machines."
        )
    return [(c, rental) for c in clouds if not lacking[c.name] for rental in await c.rentals()]


def _state(rental: Rental) -> str | None:
    """None if its run wasn't started here."""
    if rental.run is None:
        return None
    try:
        return RunFolder.open(rental.run).state
    except AitaiError:
        return "deleted"


def _row(cloud: CloudBackend, rental: Rental) -> dict[str, Any]:
    return {"backend": cloud.name, **dict(rental), "run": rental.run, "run_state": _state(rental)}
