"""Ends a run of the writer with a job that it wrote, that job's gain, and the update."""

from collections.abc import Sequence

from aitai import EpisodeRecord, Reporter, RunFolder, StepRecord, terminal

_FILES = ("job.toml", "job_env.py")


class LastStep(Reporter):
    """Prints the best job of the writer's last step."""

    name = "writer"

    def show(self, runs: Sequence[RunFolder]) -> None:
        for run in runs:
            if run.info.settings.agent == self.name and (steps := run.steps()):
                _show_step(run, steps[-1])


def _show_step(run: RunFolder, step: StepRecord) -> None:
    played = [e for e in run.episodes() if e.step == step.step and not e.evaluation]
    if not (scored := [each for each in played if each.outcome == "scored"]):
        return
    best = max(scored, key=_reward)
    _show_job(run, best)
    worst = min((e for e in played if e.group == best.group and e.outcome != "lost"), key=_reward)
    if _reward(worst) < _reward(best):
        terminal.echo(
            f"The update pushed the agent toward this job (reward {best.reward:.3f}), and away "
            f"from that of {worst.id} ({worst.reward:.3f}).\n"
        )


def _reward(episode: EpisodeRecord) -> float:
    return episode.reward or 0.0


def _show_job(run: RunFolder, best: EpisodeRecord) -> None:
    terminal.echo(f"\nThe best job that the agent wrote in step {best.step}, {best.id}:", "bold")
    for name in _FILES:
        if (path := run.job(best.id) / name).is_file():
            terminal.echo(f"  # {name}", "dim")
            for line in path.read_text(encoding="utf-8").splitlines():
                terminal.echo(f"  {line}")
    terminal.echo(f"On {best.family}, it took its model from {best.pre:.2f} to {best.post:.2f}.")
