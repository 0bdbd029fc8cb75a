"""What `--dry-run` prints, and what a paid run shows before it asks."""

from collections.abc import Callable

from aitai import api
from aitai.base.errors import MissingPlugin
from aitai.cli.display import formats, output
from aitai.controller.planning import Plan
from aitai.settings import RunSettings


def dry_run(load: Callable[[], RunSettings], as_json: bool) -> None:
    try:
        plan = api.plan(load())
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
    settings, held_out = plan.settings, plan.settings.held_out
    trainer = f", trained with {settings.outer_trainer}" if settings.outer_trainer else ""
    lines = {
        "agent": settings.agent + trainer,
        "steps": f"{settings.steps} of {settings.groups} x {settings.group_size} episodes",
        "families": f"{', '.join(settings.families)} ({settings.tier})",
        "held out": held_out.every
        and f"{', '.join(held_out.families)}, every {held_out.every} steps",
        "jobs": f"up to {plan.episodes:,}, trained with {settings.inner_trainer}",
        "models": ", ".join(map(formats.model, settings.job.models)),
        "baselines": f"{plan.baselines}, on {settings.evaluation.items} items each",
        "workers": f"up to {settings.pool.workers} on {settings.backend}",
        "cap": settings.max_usd is not None and f"${settings.max_usd:,.2f}",
    }
    for label, value in lines.items():
        if value:
            output.echo(f"{label:<10} {value}")
    output.echo()
    show_cost(plan)
    _show_missing(list(plan.missing))


def show_cost(plan: Plan, *, stderr: bool = False) -> None:
    total = f"about ${plan.estimated_usd:,.2f}" if plan.expenses else "nothing"
    output.echo(f"Estimated cost: {total}", "bold", stderr=stderr)
    for expense in plan.expenses:
        line = f"  ${expense.usd:,.2f} for {expense.what}, assuming {expense.assumptions}"
        output.echo(line, stderr=stderr)


def _show_missing(missing: list[str]) -> None:
    for line in missing:
        output.echo(f"Missing: {line}", "yellow")
