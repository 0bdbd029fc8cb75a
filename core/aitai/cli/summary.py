"""A run's state and results, as `run` ends with them and `status` shows them."""

from typing import Any

from aitai.cli import formats, output
from aitai.errors import AitaiError
from aitai.records import EpisodeRecord, StepRecord
from aitai.run_folder import RunFolder
from aitai.setup import Setup

_MAX_ROWS = 40


def as_data(run: RunFolder) -> dict[str, Any]:
    info, steps = run.info, run.steps()
    checkpoint = next((step.checkpoint for step in reversed(steps) if step.checkpoint), None)
    return {
        "run": run.root,
        "state": run.state,
        "error": info.error,
        "steps_done": len(steps),
        "steps_planned": info.settings.steps,
        "trained_on_held_out": info.trained_on_held_out,
        "agent_weights": run.root / checkpoint if checkpoint else None,
        "queue": run.queue.counts(),
        "in_progress": run.in_progress(),
        "steps": steps,
        "episodes": run.episodes(),
    }


def show(run: RunFolder) -> None:
    data = as_data(run)
    episodes: list[EpisodeRecord] = data["episodes"]
    state = f"{data['state']} ({data['error']})" if data["error"] else data["state"]
    progress = f"{data['steps_done']} of {data['steps_planned']} steps done"
    output.echo(f"{formats.path(run.root)}: {state}, {progress}\n", "bold")
    if episodes:
        _show_episodes(episodes)
        _show_rewards(run, episodes, data["steps"][-10:])
    for name, activity in data["in_progress"].items():
        verb = "is" if data["state"] == "running" else "stopped at"
        output.echo(f"{name} {verb} {formats.stage(activity)}")
    if held_out := data["trained_on_held_out"]:
        output.echo(
            f"This run trained on {', '.join(held_out)}, which is held out: that is no transfer.",
            "yellow",
        )

    if data["agent_weights"]:
        output.echo(f"Agent's adapter: {formats.path(data['agent_weights'])}")
    kept = [episode for episode in episodes if episode.weights]
    for family in dict.fromkeys(episode.family for episode in kept):
        best = max((e for e in kept if e.family == family), key=lambda e: e.post or 0)
        output.echo(f"Best {family} weights: {formats.path(run.root / str(best.weights))}")
    if episodes:
        output.echo(f"Read an episode: aitai show {formats.path(run.root)} {episodes[-1].id}")


def _show_episodes(episodes: list[EpisodeRecord]) -> None:
    models = len({episode.model for episode in episodes if episode.model}) > 1
    headers = ["episode", "family", *["model"] * models, "before>", "after>"]
    rows = [
        [
            e.id,
            e.family,
            *[formats.model(e.model)] * models,
            formats.number(e.pre),
            formats.number(e.post),
            formats.interval(e.gain, "+") if e.gain else output.text(e.outcome, "red"),
            formats.number(e.reward, 3),
        ]
        for e in episodes[-_MAX_ROWS:]
    ]
    output.draw(output.table([*headers, "gain [95% interval]>", "reward>"], rows))
    if len(episodes) > _MAX_ROWS:
        output.echo(
            f"The last {_MAX_ROWS} of {len(episodes)} episodes. --json has them all.", "dim"
        )
    output.echo()


def _show_rewards(run: RunFolder, episodes: list[EpisodeRecord], steps: list[StepRecord]) -> None:
    if n := next((episode.n for episode in episodes if episode.n), None):
        output.echo(f"Scores are on {n} hidden items.")
    if steps:
        means = (f"{formats.number(step.mean_reward, 3)} at step {step.step}" for step in steps)
        output.echo(f"Mean reward: {', '.join(means)}.")
    best = {e.family: e.best_pre for e in episodes if e.best_pre is not None}
    try:
        reward = Setup(run.info.settings).reward
        idle = [f"{formats.number(reward.of_doing_nothing(b), 3)} on {f}" for f, b in best.items()]
    except AitaiError:
        return  # The run stays readable without the reward plugins that it used.
    output.echo(f"Doing nothing earns {', '.join(idle)}.")
