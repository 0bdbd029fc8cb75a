"""What `--dry-run` prints, and what a paid run shows before it asks."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import aitai.api as api
from aitai.base.errors import MissingPlugin
from aitai.cli.display import formats, output
from aitai.controller.planning import Plan
from aitai.plugins.run_plugins import RunPlugins
from aitai.settings import RunSettings

_LABEL_WIDTH = 12


def dry_run(
    load: Callable[[], RunSettings], as_json: bool, make: Callable[[RunSettings], Plan] = api.plan
) -> None:
    try:
        plan = make(load())
    except MissingPlugin as error:
        missing = str(error).splitlines()
        if as_json:
            output.echo_json({"estimated_usd": None, "missing": missing})
        else:
            output.echo("There is no plan or estimate without these:")
            _show_missing(missing)
        return
    if as_json:
        output.echo_json(plan)
        return
    for facts in plan.facts.values():
        show_facts(facts)
        output.echo()
    for label, value in _described(plan).items():
        output.echo(f"{label:<{_LABEL_WIDTH}} {value}")
    output.echo()
    if plan.estimated_seconds:
        minutes = formats.counted(math.ceil(plan.estimated_seconds / 60), "minute")
        output.echo(f"Estimated time: about {minutes} on this machine, without downloads", "bold")
    elif plan.kind == plan.settings.workflow:
        output.echo("Estimated time: unknown, for this model on this backend", "bold")
    show_cost(plan)
    _show_missing(list(plan.missing))


def for_each(seeds: Sequence[int], as_json: bool) -> None:
    if len(seeds) > 1:
        output.echo(f"That is for each of the {len(seeds)} seeds.", "bold", stderr=as_json)


def fact_lines(facts: Mapping[str, str]) -> Iterator[str]:
    """What was read from a task's file."""
    for label, text in facts.items():
        for line in text.splitlines():
            yield f"{label.lower():<{_LABEL_WIDTH}} {line}"


def show_facts(facts: Mapping[str, str]) -> None:
    for line in fact_lines(facts):
        output.echo(line, "yellow" if line.startswith("warning") else "")


def _described(plan: Plan) -> dict[str, str]:
    settings, held_out = plan.settings, plan.settings.held_out
    plugins = RunPlugins(settings)
    if plan.kind == "evaluate":
        lines = {"agent": settings.agent}
    elif workflow := plugins.workflow:
        lines = {workflow.name: workflow.describe(settings)}
    else:
        trainer = f", trained with {settings.outer_trainer}" if settings.outer_trainer else ""
        lines = {
            "agent": settings.agent + trainer,
            "steps": f"{settings.steps} of {settings.groups} x {settings.group_size} episodes",
        }
    lines["families"] = settings.listed(plan.families)
    if held_out.every and plan.kind != "evaluate":
        names = [family.name for family in plugins.held_out_families]
        lines["held out"] = f"{settings.listed(names)}, every {held_out.every} steps"
    how = "replayed and not trained" if plan.replayed else f"trained with {settings.inner_trainer}"
    caps = " or ".join(f"{cap:,}" for cap in settings.episode.budgets or [settings.job.max_tokens])
    lines |= {
        "jobs": f"up to {plan.episodes:,}, {how}, on at most {caps} tokens each",
        "models": ", ".join(map(formats.model, settings.job.models)),
        "baselines": f"{plan.baselines}, on up to {settings.evaluation.items} items each",
        "workers": f"up to {settings.pool.workers} on {settings.backend}",
    }
    if settings.max_usd is not None:
        lines["cap"] = f"${settings.max_usd:,.2f}"
    return lines


def show_cost(plan: Plan, *, stderr: bool = False) -> None:
    total = f"about ${plan.estimated_usd:,.2f}" if plan.expenses else "nothing"
    output.echo(f"Estimated cost: {total}", "bold", stderr=stderr)
    for expense in plan.expenses:
        line = f"  ${expense.usd:,.2f} for {expense.what}, assuming {expense.assumptions}"
        output.echo(line, stderr=stderr)


def _show_missing(missing: list[str]) -> None:
    for line in missing:
        output.echo(f"Missing: {line}", "yellow")
