"""`aitai export`: the agent's adapter, a trained model, or a run's results."""

import shlex
from collections.abc import Callable
from pathlib import Path

import click

from aitai import UsageError, hookimpl, options, terminal
from aitai_export.folders import export_agent, export_model, push
from aitai_export.results import export_results

__all__ = ["export_agent", "export_model", "export_results", "push"]


@click.command()
@click.argument("run", type=options.PATH)
@click.option("--out", type=options.PATH, required=True, help="A new or empty folder to write.")
@click.option("--checkpoint", type=int, metavar="STEP", help="The agent's.  [default: the last]")
@click.option("--episode", metavar="ID", help="Export the model that this episode trained.")
@click.option("--best", is_flag=True, help="Export the trained model with the highest score.")
@click.option("--family", metavar="NAME", help="For --best, in a run of several families.")
@click.option("--merged", is_flag=True, help="A whole model, with a script that uses it.")
@click.option("--results", is_flag=True, help="Only the records that `aitai report` needs.")
@click.option("--push", "repository", metavar="OWNER/NAME", help="Also upload it to the Hub.")
@click.option("--public", is_flag=True, help="Make a new repository on the Hub public.")
@options.as_json
def export(
    run: Path,
    out: Path,
    checkpoint: int | None,
    episode: str | None,
    best: bool,
    family: str | None,
    merged: bool,
    results: bool,
    repository: str | None,
    public: bool,
    as_json: bool,
) -> None:
    """Write out the agent's adapter, or a trained model, with a model card. Or a run's results."""
    if (checkpoint is not None) + (episode is not None) + best + results > 1:
        raise UsageError("Give only one of --checkpoint, --episode, --best and --results.")
    if results and repository:
        raise UsageError("--push takes an agent or a model, and not --results.")
    if (family and not best) or (public and not repository):
        raise UsageError("--family goes with --best, and --public with --push.")
    if merged and not (episode or best):
        raise UsageError("--merged goes with --best or --episode.")
    place, advice = shlex.quote(str(out)), "Its README.md says how to use it."
    if results:
        what = f"the results of {export_results(run, out)} episodes"
        advice = f"They hold the seeds of the hidden items. Read them: aitai report {place}"
    elif episode or best:
        what = f"the model of episode {export_model(run, out, episode, family, merged=merged)}"
    else:
        what = f"the agent after step {export_agent(run, out, checkpoint)}"
    url = push(out, repository, public=public) if repository else None
    if as_json:
        files = sorted(path.name for path in out.iterdir())
        terminal.echo_json({"out": out.absolute(), "what": what, "files": files, "url": url})
        return
    terminal.echo(f"Wrote {what} in {place}. {advice}")
    if url:
        terminal.echo(f"Pushed it to {url}")


@hookimpl
def register_commands(register: Callable[[click.Command], None]) -> None:
    register(export)
