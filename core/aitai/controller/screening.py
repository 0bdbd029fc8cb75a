"""Trains each family's starter job once, at each tier that is asked for."""

from collections.abc import Sequence
from pathlib import Path

from aitai.controller import launch
from aitai.controller.observer import Observer
from aitai.controller.phases import run_phases
from aitai.plugins.run_plugins import RunPlugins
from aitai.settings import RunSettings
from aitai.store.screening import Screened, screened

_FAMILIES_AT_ONCE = 2  # For each worker, so that none waits and a stopped screen has results.


def screen(
    settings: RunSettings,
    tiers: Sequence[str] = (),
    out: str | Path | None = None,
    observer: Observer | None = None,
) -> list[Screened]:
    """Each tier is an ordinary run in `out/TIER`. One that was stopped there goes on."""
    root, found = Path(out or launch.new_run_path()), list[Screened]()
    plugins = RunPlugins(settings)
    count = len(plugins.families)
    most = _FAMILIES_AT_ONCE * settings.pool.workers
    groups = max(size for size in range(1, most + 1) if count % size == 0)
    changes = {
        "seed": settings.seed or 0,
        "agent": "starter",
        "steps": count // groups,
        "groups": groups,
        "group_size": 1,
        "overlap": min(4, most // groups),
        "job": settings.job.model_copy(update={"models": plugins.limits.models[:1]}),
        "held_out": settings.held_out.model_copy(update={"every": 0}),
        "evaluation": settings.evaluation.model_copy(update={"confirm": False, "dev_items": 0}),
    }
    for tier in tiers or (settings.tier,):
        each = settings.model_copy(update=changes | {"tier": tier})
        if (root / tier / "run.json").exists():
            run = launch.resume(root / tier, each, observer)
        else:
            run = launch.start(RunPlugins(each), root / tier, observer, run_phases, kind="train")
        found += screened(run)
    return found
