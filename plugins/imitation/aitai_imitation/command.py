"""`aitai imitate`."""

from pathlib import Path
from typing import Any

import click

from aitai import RunFolder, options, terminal, watching
from aitai_imitation import starting


@click.command("imitate")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=options.PATH)
@click.option("--best", is_flag=True, help="Only the episode with the best reward for each brief.")
@click.option(
    "--family", "families", multiple=True, metavar="NAME", help="[default: all but held-out ones]"
)
@options.once("--model", help="The student: a Hub id or a folder.  [default: the outer trainer's]")
@click.option(
    "--passes", "steps", type=int, help=f"Over the episodes.  [default: {starting.PASSES}]"
)
@options.seed("Fixes the adapter's start and the episodes' order.  [default: random]")
@options.settings
@options.max_usd
@options.allow_unconfined
@options.out
@click.option("--dry-run", is_flag=True, help="Print how many episodes there are, and the cost.")
@options.as_json
def imitate_command(
    runs: tuple[Path, ...], out: Path | None, dry_run: bool, as_json: bool, **values: Any
) -> None:
    """Give the coder a supervised start, from the scored episodes of any agent.

    A RUN may also be a file of written episodes. The result is a run, which `aitai run --from`,
    `eval` and `export` take.
    """
    if values["model"] and Path(values["model"]).is_dir():
        values["model"] = str(Path(values["model"]).absolute())
    if dry_run:
        with watching() as watcher:
            settings, lessons = starting.prepare(runs, watcher, **values)
        _show_plan(starting.plan(settings, lessons), as_json)
        return
    if out:
        RunFolder.check_free(out)  # Before the episodes are played again, which takes a while.
    with watching() as watcher:
        folder = starting.imitate(runs, out, watcher, **values)
    terminal.conclude(folder, as_json)


def _show_plan(plan: dict[str, Any], as_json: bool) -> None:
    if as_json:
        terminal.echo_json(plan)
        return
    terminal.echo(f"{plan['lessons']} episodes to imitate, in {plan['passes']} passes.")
    cost = f"at most about ${plan['estimated_usd']:,.2f}" if plan["estimated_usd"] else "nothing"
    terminal.echo(f"Estimated cost: {cost}", "bold")
    for line in plan["missing"]:
        terminal.echo(f"Missing: {line}", "yellow")
