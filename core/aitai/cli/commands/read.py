"""`aitai status` and `aitai show`."""

from pathlib import Path

import click

from aitai.cli import options
from aitai.cli.display import formats, output, summary
from aitai.cli.display.episode import show_message, show_record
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
@click.option("--full", is_flag=True, help="Don't shorten long messages.")
@options.as_json
def show(run: Path, episode: str, full: bool, as_json: bool) -> None:
    """Show an episode: its transcript, training curve and result."""
    folder = RunFolder.open(run)
    folder.require_episode(episode)
    record = next((each for each in folder.episodes() if each.id == episode), None)
    transcript, curve = folder.transcript(episode), folder.curve(episode)
    if as_json:
        fields = record.model_dump() if record else {"id": episode, "outcome": None}
        output.echo_json(fields | {"transcript": transcript, "curve": curve})
        return
    for message in transcript:
        show_message(message, full)
    if curve:
        terms = list(dict.fromkeys(term for step in curve for term in step.terms))
        headers = ["step", "rubric", *(output.text(term).plain for term in terms), "tokens"]
        rows = [
            [s.step, *map(formats.number, (s.reward, *map(s.terms.get, terms))), f"{s.tokens:,}"]
            for s in curve
        ]
        if any(step.stage == "supervised" for step in curve):
            headers.insert(1, "supervised loss")
            for row, step in zip(rows, curve, strict=True):
                loss = step.metrics.get("loss") if step.stage == "supervised" else None
                row.insert(1, formats.number(loss, 3))
        output.echo()
        output.draw(output.table([f"{header}>" for header in headers], rows))
    output.echo()
    if record:
        show_record(folder, record)
    else:
        output.echo(f"{episode} has not finished.")
