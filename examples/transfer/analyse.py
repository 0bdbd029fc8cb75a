"""The analysis of the experiment in docs/experiment.md. It reads a run, or a zip archive of one."""

from pathlib import Path

import click

from aitai_report import findings
from aitai_report.arms import Arm
from aitai_report.intervals import Interval

RUN = click.argument("run", type=click.Path(exists=True, path_type=Path))
ORDER = ["trained", "untrained", "random", "fixed", "starter", "noop"]


@click.group()
def main() -> None:
    """The analysis of the transfer experiment."""


@main.command()
@RUN
def fixed(run: Path) -> None:
    """Print the settings of the control that makes the best fixed choices."""
    if not (best := findings(run).best_choices):
        raise click.ClickException(f"{run} has too few episodes to tell which choices did best.")
    click.echo("[agents.fixed.choices]")
    for name, option in best.items():
        click.echo(f'{name} = "{option}"')


@main.command()
@RUN
def tables(run: Path) -> None:
    """Print the learning curve, the arms and the verdict on each claim, as Markdown."""
    found = findings(run)
    table(
        ["Steps", "Reward", "Over the first five", "`noop`"],
        [
            [
                f"{each.first_step} to {each.last_step}",
                figure(each.reward),
                figure(each.over_first, "+"),
                f"{each.noop:.3f}",
            ]
            for each in found.rounds
        ],
    )
    if not (arms := sealed_arms(found.arms)):
        return
    table(
        ["Arm", "Episodes", "Reward", "The trained agent's lead", "Score", "Over `best_pre`"],
        [
            [
                name,
                str(arm.episodes),
                figure(arm.reward),
                figure(arm.lead_of_last, "+"),
                "" if arm.post is None else f"{arm.post:.2f}",
                figure(arm.uplift, "+"),
            ]
            for name, arm in arms.items()
        ],
    )
    verdicts = [[claim, "yes" if holds else "no"] for claim, holds in claims(arms).items()]
    table(["Claim", "Shown"], verdicts)


@main.command()
@RUN
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
def chart(run: Path, out: Path) -> None:
    """Draw the learning curve, beside the arms if there are any. It needs matplotlib."""
    import matplotlib
    from matplotlib.figure import Figure

    found = findings(run)
    rounds, arms = found.rounds, sealed_arms(found.arms)
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "aitai"})
    matplotlib.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
    page = Figure(figsize=(9.5 if arms else 6, 3.4), layout="constrained")
    left, *others = page.subplots(1, 2 if arms else 1, squeeze=False)[0]
    names = [f"{each.first_step}\N{EN DASH}{each.last_step}" for each in rounds]
    left.errorbar(names, *bars([each.reward for each in rounds]), marker="o", label="the agent")
    left.plot(names, [each.noop for each in rounds], "--", color="grey", label="doing nothing")
    left.set(title="The five training families", xlabel="steps, of 4 jobs each")
    left.set(ylabel="reward, with its 95% interval")
    left.legend(frameon=False, loc="lower right")
    for right in others:
        right.errorbar(list(arms), *bars([arm.reward for arm in arms.values()]), fmt="o")
        right.set(title="Held-out triage, on the sealed set", xlabel="who makes the choices")
    page.savefig(out, metadata={"Date": None, "Creator": None} if out.suffix == ".svg" else None)


def claims(arms: dict[str, Arm]) -> dict[str, bool]:
    if missing := [name for name in ORDER[:4] if name not in arms]:
        raise click.ClickException(f"These arms have not been run: {', '.join(missing)}.")

    def beats(name: str) -> bool:
        lead = arms[name].lead_of_last
        return lead is not None and lead.low is not None and lead.low > 0

    uplift = arms["trained"].uplift
    return {
        "It beats the untrained agent.": beats("untrained"),
        "It beats `random`.": beats("random"),
        "Its models beat `best_pre` on average.": uplift is not None and uplift.value > 0,
        "It adapts to the task: it also beats the best fixed choices.": all(map(beats, ORDER[1:4])),
    }


def sealed_arms(arms: list[Arm]) -> dict[str, Arm]:
    def name(arm: Arm) -> str:
        return {None: arm.agent, 0: "untrained"}.get(arm.checkpoint, "trained")

    found = [arm for arm in arms if arm.sealed and arm.family == "triage"]
    named = {name(arm): arm for arm in found}
    if len(named) < len(found) or named.keys() - set(ORDER):
        raise click.ClickException("The sealed set was used for more than the planned arms.")
    return {each: named[each] for each in ORDER if each in named}


def bars(found: list[Interval]) -> tuple[list[float], list[float]]:
    halves = [0 if each.high is None else each.high - each.value for each in found]
    return [each.value for each in found], halves


def figure(found: Interval | None, sign: str = "") -> str:
    if found is None:
        return ""
    ends = "" if found.low is None else f" [{found.low:{sign}.3f}, {found.high:{sign}.3f}]"
    return f"{found.value:{sign}.3f}{ends}"


def table(headers: list[str], rows: list[list[str]]) -> None:
    lines = [f"| {' | '.join(cells)} |" for cells in (headers, *rows)]
    click.echo("\n".join([lines[0], "|---" * len(headers) + "|", *lines[1:], ""]))


if __name__ == "__main__":
    main()
