"""`aitai status` and `aitai show`."""

from pathlib import Path

import click

from aitai.chat import Message
from aitai.cli import formats, options, output, summary
from aitai.records import EpisodeRecord
from aitai.run_folder import RunFolder
from aitai.work import JOB

_run = click.argument("run", type=options.PATH)
_MAX_LINES = 12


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
        _show_message(message, full)
    if curve:
        terms = list(dict.fromkeys(term for step in curve for term in step.terms))
        rows = [
            [s.step, *map(formats.number, (s.reward, *map(s.terms.get, terms))), f"{s.tokens:,}"]
            for s in curve
        ]
        output.echo()
        headers = ["step", "rubric", *(output.text(term).plain for term in terms), "tokens"]
        output.draw(output.table([f"{header}>" for header in headers], rows))
    output.echo()
    if record:
        show_record(folder, record)
    else:
        output.echo(f"{episode} has not finished.")


def show_record(run: RunFolder, episode: EpisodeRecord) -> None:
    terms = ", ".join(f"{name} {value:.3f}" for name, value in episode.terms.items())
    failures = ", ".join(
        f"{n} {kind.replace('_', ' ')}" for kind, n in (episode.failures or {}).items()
    )
    low, high = episode.post_interval or (0, 0)
    usage, curve = episode.usage, run.curve(episode.id)
    capped = episode.outcome == "scored" and not any(point.step == point.steps for point in curve)
    lines = {
        "episode": f"{episode.id}, {episode.family} ({episode.tier}), attempt {episode.attempts}",
        "outcome": episode.outcome,
        "error": episode.error,
        "model": episode.model,
        "choices": ", ".join(
            f"{name} {option}" for name, option in (episode.choices or {}).items()
        ),
        "training": usage
        and f"{usage.steps} steps, {usage.tokens:,} tokens, {formats.duration(usage.seconds)}"
        + ", ended early by its tokens or for lack of signal" * capped,
        "before": episode.pre is not None
        and f"{episode.pre:.3f} (best untrained: {formats.number(episode.best_pre, 3)})",
        "after": episode.n and f"{episode.post:.3f} [{low:.2f}, {high:.2f}] on {episode.n} items",
        "failures": failures,
        "overlap": episode.overlap and f"{episode.overlap} training prompts equal a hidden item's",
        "gain": episode.gain and formats.interval(episode.gain, "+"),
        "reward": formats.number(episode.reward, 4) + (f" ({terms})" if terms else ""),
        "job": formats.path(run.episode_folder(episode.id) / JOB),
        "weights": episode.weights and formats.path(run.root / episode.weights),
    }
    for label, value in lines.items():
        if value:
            output.echo(f"{label:<9} {value}")


def _show_message(message: Message, full: bool) -> None:
    lines = message.content.splitlines()
    lines += [f"{call.name}({call.arguments.removeprefix('{}')})" for call in message.tool_calls]
    if not full and message.role != "assistant" and len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"... {len(lines) - _MAX_LINES} more lines (--full shows them)"]
    output.echo(message.role, "bold cyan")
    for line in lines:
        output.echo(f"  {line}")
