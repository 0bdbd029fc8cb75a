"""What the command line does, as functions."""

import os
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from aitai.base.errors import UsageError
from aitai.controller import launch, preflight, several_seeds
from aitai.controller.controller import Controller
from aitai.controller.observer import Observer
from aitai.controller.phases import run_phases
from aitai.controller.planning import Plan, plan_of
from aitai.plugins.run_plugins import RunPlugins
from aitai.settings import RunSettings, TaskSettings
from aitai.store.records import Baseline, EvaluationNote
from aitai.store.run_folder import RunFolder


def run(
    settings: RunSettings, out: str | Path | None = None, observer: Observer | None = None
) -> RunFolder:
    """Both loops. The run goes in `out`, or in a new folder under `runs/`."""
    if settings.evaluation.split == "sealed":
        raise UsageError("A run can't train on the sealed set. It is for `aitai eval --sealed`.")
    return launch.start_run(
        RunPlugins(settings), out, observer, run_phases, kind=settings.workflow or "train"
    )


def run_seeds(
    settings: RunSettings,
    seeds: Sequence[int],
    out: str | Path | None = None,
    observer: Observer | None = None,
    *,
    resume: bool = False,
) -> list[RunFolder]:
    """`run` for each seed, in `out/seed-N`, and one report on them all."""
    start = partial(run, observer=observer)
    return several_seeds.each_seed(settings, seeds, out, observer, start=start, resume=resume)


def plan(settings: RunSettings) -> Plan:
    """What `run` would do, cost and lack. A `workflow` first fills in the settings left open.

    It needs no network, except for the model's tokenizer where a row may be too long for it.
    """
    workflow = RunPlugins(settings).workflow
    plugins = RunPlugins(workflow.prepare(settings) if workflow else settings)
    found = plan_of(plugins, launch.describe(plugins, settings.workflow or "train"))
    if workflow is None:
        return found
    preflight.check(plugins, offline=True)
    return found.model_copy(update={"estimated_seconds": workflow.seconds(plugins.settings)})


def evaluate_agent(
    settings: RunSettings,
    run: str | Path | None = None,
    checkpoints: Sequence[int] = (),
    out: str | Path | None = None,
    observer: Observer | None = None,
) -> RunFolder:
    """Episodes without learning, as `settings.held_out` describes them. `compare` sums them up.

    With `run`, they are played by its `checkpoints`: by default its first and its last.
    """
    source = RunFolder.open(run) if run else None
    plugins, chosen = _evaluation(settings, source, checkpoints)

    async def noted(controller: Controller) -> RunFolder:
        if source:
            note = EvaluationNote(
                folder=Path(os.path.relpath(controller.folder.root, source.root)),
                agent=plugins.agent.name,
                families=tuple(family.name for family in plugins.families),
                split=settings.evaluation.split,
            )
            source.add_evaluation(note)
        return await run_phases(controller)

    out = out or (launch.new_run_path(source.root / "evals") if source else None)
    return launch.start_run(plugins, out, observer, noted, kind="evaluate", checkpoints=chosen)


def plan_evaluation(settings: RunSettings, run: Path | None, checkpoints: Sequence[int]) -> Plan:
    """What `evaluate_agent` would do, cost and lack."""
    plugins, chosen = _evaluation(settings, RunFolder.open(run) if run else None, checkpoints)
    return plan_of(plugins, launch.describe(plugins, "evaluate", chosen))


def _evaluation(
    settings: RunSettings, source: RunFolder | None, checkpoints: Sequence[int]
) -> tuple[RunPlugins, dict[int, str | None]]:
    """Its plugins, and the agent's weights by step."""
    # A program that isn't confined could make the hidden items from a seed that it can guess.
    plugins = RunPlugins(_seeded(settings) if RunPlugins(settings).agent.confined else settings)
    own = source and plugins.agent.learns and plugins.agent.name == source.info.settings.agent
    known = source.checkpoints() if source and own else {}
    known[0] = settings.start
    if unknown := [step for step in checkpoints if step not in known]:
        steps = f"0 to {max(known)}" if len(known) > 1 else "only 0, as it starts"
        raise UsageError(f"There is no checkpoint {unknown[0]}. This agent has {steps}.")
    places = tuple(plugins.place_of(family.name) for family in plugins.held_out_families)
    evaluation = settings.evaluation.model_copy(update={"confirm": False})
    changes: dict[str, object] = {"families": places, "evaluation": evaluation}
    has_rows = any(Path(p).is_absolute() and Path(p).suffix.lower() != ".py" for p in places)
    if source and not has_rows and settings.task == source.info.settings.task:
        changes["task"] = TaskSettings()  # The run's flags were for the rows that it trained on.
    chosen = {step: known[step] for step in sorted(checkpoints or (0, max(known)))}
    return RunPlugins(plugins.settings.model_copy(update=changes)), chosen


def measure_baselines(settings: RunSettings, observer: Observer | None = None) -> list[Baseline]:
    """Each allowed model's untrained score on each of the settings' families."""
    plugins = RunPlugins(_seeded(settings))
    with tempfile.TemporaryDirectory(prefix="aitai-") as out:
        return launch.start_run(
            plugins,
            out,
            observer,
            lambda c: c.measure_baselines(plugins.families),
            kind="job",
            episodes=0,
        )


def _seeded(settings: RunSettings) -> RunSettings:
    """Outside a run the seed is 0 unless given, so that scores compare and baselines are reused."""
    return settings.model_copy(update={"seed": settings.seed or 0})
