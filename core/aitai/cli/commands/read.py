"""`aitai status` and `aitai show`."""

from pathlib import Path

import click

from aitai.cli import options
from aitai.cli.display import output, summary
from aitai.cli.display.episode import show_curve, show_message, show_record, show_rollouts
from aitai.store.run_folder import RunFolder

_run = click.argument("run", type=options.PATH)


@click.command()
@_run
@options.as_json
def status(run: Path, as_json: bool) -> None:
    """Show how far a run has come, and its results."""
    folder = RunFolder.open(run)
    if as_json:
        output.echo_json(summary.as_data(folder))
    else:
        summary.show(folder)


@click.command()
@_run
@click.argument("episode")
@click.option("--rollouts", is_flag=True, help="Show what its model did in training instead.")
@click.option("--full", is_flag=True, help="Don't shorten long messages.")
@options.as_json
def show(run: Path, episode: str, rollouts: bool, full: bool, as_json: bool) -> None:
    """Show an episode: its transcript, training curve and result."""
    folder = RunFolder.open(run)
    folder.require_episode(episode)
    record = next((each for each in folder.episodes() if each.id == episode), None)
    transcript, curve = folder.transcript(episode), folder.curve(episode)
    if as_json:
        fields = record.model_dump() if record else {"id": episode, "outcome": None}
        output.echo_json(fields | {"transcript": transcript, "curve": curve})
        return
    if rollouts:
        show_rollouts(folder, episode)
    else:
        for message in transcript:
            show_message(message, full)
        show_curve(curve)
    output.echo()
    if record:
        show_record(folder, record)
    else:
        output.echo(f"{episode} has not finished.")
