"""One episode: its messages and its result."""

from aitai.chat.messages import Message
from aitai.cli.display import formats, output
from aitai.jobs.work import JOB
from aitai.store.records import EpisodeRecord
from aitai.store.run_folder import RunFolder

_MAX_LINES = 12


def show_record(run: RunFolder, episode: EpisodeRecord) -> None:
    terms = ", ".join(f"{name} {value:.3f}" for name, value in episode.terms.items())
    failures = ", ".join(
        f"{n} {kind.replace('_', ' ')}" for kind, n in (episode.failures or {}).items()
    )
    low, high = episode.post_interval or (0, 0)
    usage, curve = episode.usage, run.curve(episode.id)
    capped = episode.outcome == "scored" and not any(point.step == point.steps for point in curve)
    early = ", ended early by its tokens or for lack of signal" if capped else ""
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
        + early,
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


def show_message(message: Message, full: bool) -> None:
    lines = message.content.splitlines()
    lines += [f"{call.name}({call.arguments.removeprefix('{}')})" for call in message.tool_calls]
    if not full and message.role != "assistant" and len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"... {len(lines) - _MAX_LINES} more lines (--full shows them)"]
    output.echo(message.role, "bold cyan")
    for line in lines:
        output.echo(f"  {line}")
