"""What a run would do and cost, worked out from its settings alone."""

import math

from pydantic import Field

from aitai.base.errors import UsageError
from aitai.base.models import Frozen
from aitai.episodes import schedule
from aitai.plugins.interfaces import Expense
from aitai.plugins.run_plugins import RunPlugins
from aitai.settings import RunSettings
from aitai.store.records import RunInfo


class Plan(Frozen):
    settings: RunSettings
    kind: str = "train"
    families: tuple[str, ...] = ()
    """The names of the families to train on, or to evaluate on."""
    episodes: int
    baselines: int
    expenses: tuple[Expense, ...]
    """Empty for a run that costs nothing."""
    estimated_usd: float
    missing: tuple[str, ...]
    replayed: bool = False
    """Whether its jobs would be looked up, and not trained."""
    facts: dict[str, dict[str, str]] = Field(default_factory=dict)
    """By family: what was read and inferred from its file."""
    estimated_seconds: float | None = None
    """How long a workflow takes on this machine when it is idle, without downloads."""


def plan_of(plugins: RunPlugins, info: RunInfo, episodes: int | None = None) -> Plan:
    """Works out a plan, with no key and no network."""
    settings, with_agent = info.settings, info.has_agent
    missing = plugins.missing(with_agent=with_agent)
    if with_agent and plugins.agent.writes_code:
        try:
            plugins.require_confinement(f"The {plugins.agent.name} agent writes its own code")
        except UsageError as error:
            missing.append(str(error))
    episodes = schedule.planned_episodes(info) if episodes is None else episodes
    families = {
        *settings.families,
        *(settings.held_out.families if settings.held_out.every else ()),
    }
    baselines = len(families) * len(settings.job.models)
    used = plugins.in_use(with_agent=with_agent).values()
    expenses = [each for plugin in used for each in plugin.estimate(settings, episodes)]
    return Plan(
        settings=settings,
        kind=info.kind,
        families=info.families,
        episodes=episodes,
        baselines=baselines,
        expenses=tuple(expenses),
        estimated_usd=round(math.fsum(expense.usd for expense in expenses), 2),
        missing=tuple(missing),
        replayed=info.replayed,
        facts={family.name: dict(family.facts) for family in plugins.families if family.facts},
    )
