"""A run from its start, or from where it stopped, to its end."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from aitai import resuming, schedule
from aitai.brief import instructions
from aitai.concurrency import map_concurrently
from aitai.controller import Controller
from aitai.errors import UsageError, explain
from aitai.money import CapReached
from aitai.observer import Observer
from aitai.overlap import Overlap
from aitai.planning import Plan, plan_of
from aitai.records import RunInfo
from aitai.registry import Registry
from aitai.run_folder import RunFolder
from aitai.settings import RunSettings
from aitai.setup import Setup
from aitai.tries import with_earlier_tries

T = TypeVar("T")


def start(
    setup: Setup,
    out: str | Path | None,
    observer: Observer | None,
    body: Callable[[Controller], Awaitable[T]],
    *,
    with_agent: bool = False,
    episodes: int | None = None,
    **facts: Any,
) -> T:
    """`episodes` is how many `body` plays, if not the settings' own. `facts` go in `run.json`."""
    require_no_event_loop()
    observer, info = observer or Observer(), describe(setup, with_agent=with_agent, **facts)
    _check_ready(plan_of(setup, info, episodes), observer)
    out = Path(out or new_run_path())
    if setup.sandbox.exposes(out):
        raise UsageError(f"Job code can read {out}, as it is among libraries. Give another --out.")
    for path in filter(setup.sandbox.exposes, setup.settings.family_files.values()):
        raise UsageError(f"Job code can read {path}, as it is among libraries. Move it.")
    with RunFolder.create(out, info) as folder:
        return _drive(setup, folder, observer, body)


def resume(
    out: str | Path, settings: RunSettings | None = None, observer: Observer | None = None
) -> RunFolder:
    """Go on with a run that was stopped. `settings` may differ from its own in a few keys."""
    require_no_event_loop()
    folder, observer = RunFolder.to_resume(out), observer or Observer()
    with folder.locked():
        info = folder.info
        setup, with_agent = Setup(settings or info.settings), bool(info.settings.agent)
        changes = resuming.accepted_changes(info, setup)
        if not folder.finished:
            resuming.check_resumable(folder, setup)
            left = schedule.planned_episodes(info) - len(folder.episodes())
            now = info.model_copy(update={"settings": setup.resolved(with_agent=with_agent)})
            _check_ready(plan_of(setup, now, left), observer)
        with folder.going_on():
            for message in (
                *(f"Changed: {change}." for change in changes),
                *resuming.version_changes(info.versions, _versions(setup.registry)),
                *resuming.recover(folder),
            ):
                observer.on_warning(message)
            if folder.finished:
                observer.on_warning("The run had already finished.")
                return folder
            folder.update_info(settings=setup.resolved(with_agent=with_agent), error=None)
            return _drive(setup, folder, observer, loops)


def describe(setup: Setup, *, with_agent: bool, **facts: Any) -> RunInfo:
    trains = with_agent and "checkpoints" not in facts and not setup.settings.teach
    return RunInfo(
        started=datetime.now(UTC),
        settings=setup.resolved(with_agent=with_agent),
        versions=_versions(setup.registry),
        trained_on_held_out=tuple(f.name for f in setup.families if f.held_out and trains),
        instructions=instructions(setup) if with_agent else None,
        family_digests=resuming.digests(setup.settings),
        complete=False if with_agent else None,
        **facts,
    )


def _check_ready(plan: Plan, observer: Observer) -> None:
    if plan.missing:
        raise UsageError("\n".join(plan.missing))
    if plan.expenses and plan.settings.max_usd is None and not observer.approves(plan):
        raise UsageError(
            f"This costs money: about ${plan.estimated_usd:,.2f}, by the estimate that --dry-run "
            "explains. Give --max-usd, or confirm it at a terminal."
        )


async def loops(controller: Controller) -> RunFolder:
    """All that is left to do in a run of any kind."""
    setup, folder = controller.setup, controller.folder
    info = folder.info
    checkpoints = info.checkpoints
    if checkpoints is None:
        later = schedule.evaluated_steps(info.settings)
        checkpoints = {n: str(folder.checkpoint(n)) if n else info.settings.start for n in later}
    families = [family for step in controller.steps for family in controller.families_of(step)]
    families += setup.held_out_families if checkpoints else []
    await controller.measure_baselines(list({f.name: f for f in families}.values()))
    final = {n: checkpoints.pop(n) for n in list(checkpoints) if n == info.planned_steps > 0}
    # Side by side, so that an evaluation's jobs share the pool with the next step's.
    parts = [lambda: _train(controller), lambda: _evaluate(controller, checkpoints)]
    try:
        await map_concurrently(lambda part: part(), parts)
    except CapReached:
        # The reserve is for this: a run that ends at its cap still gets its final figures.
        if controller.ledger.reserve and (done := len(folder.steps())):
            last = {done: folder.checkpoints().get(done)} if final else {}
            with suppress(CapReached):
                await _conclude(controller, last)
        raise
    await _conclude(controller, final)
    folder.update_info(complete=True)
    return folder


async def _conclude(controller: Controller, checkpoints: Mapping[int, str | None]) -> None:
    controller.ledger.reserve = 0
    await _evaluate(controller, checkpoints)
    if controller.setup.settings.evaluation.confirm:
        await controller.confirm_best()


async def _train(controller: Controller) -> None:
    setup = controller.setup
    if setup.settings.teach:
        await _try_in_turn(controller)
        return
    if controller.steps and controller.folder.info.settings.agent and setup.agent.learns:
        await setup.outer_trainer.train(controller)
        return

    async def play(step: int) -> None:
        episodes = [episode for group in controller.groups(step) for episode in group]
        await map_concurrently(controller.play, episodes)

    async with Overlap[None](controller.steps, setup.settings.overlap) as overlap:
        for step in controller.steps:
            await overlap.result(step, play)
            controller.end_step(step)


async def _try_in_turn(controller: Controller) -> None:
    setup, agent = controller.setup, controller.setup.agent
    async with AsyncExitStack() as stack:
        model = None
        if agent.learns and controller.steps:
            model = await stack.enter_async_context(
                setup.outer_trainer.models(setup.settings.start)
            )
        for step in controller.steps:
            [[episode]] = controller.groups(step)
            episode = with_earlier_tries(episode, controller.folder, whole_jobs=agent.writes_code)
            await controller.play(episode, model() if model else None)
            controller.end_step(step)


async def _evaluate(controller: Controller, checkpoints: Mapping[int, str | None]) -> None:
    for step, weights in checkpoints.items():
        await controller.step_ended(step)
        await controller.evaluate(step, weights)


def _drive(
    setup: Setup, folder: RunFolder, observer: Observer, body: Callable[[Controller], Awaitable[T]]
) -> T:
    async def main() -> T:
        asyncio.get_running_loop().set_exception_handler(_log_unless_interrupt)
        controller = Controller(setup, folder, observer)
        async with controller.pool:
            return await body(controller)

    observer.on_start(folder)
    try:
        result = asyncio.run(main())
    except CapReached:
        _report(setup, folder, observer)
        raise
    _report(setup, folder, observer)
    return result


def _log_unless_interrupt(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A second Ctrl-C lands in whichever task is running, and nobody may be awaiting that one."""
    if not isinstance(context.get("exception"), KeyboardInterrupt):
        loop.default_exception_handler(context)


def _report(setup: Setup, folder: RunFolder, observer: Observer) -> None:
    """The run is over, so a reporter that fails costs it nothing."""
    for entry in setup.registry.entries("reporters") if folder.episodes() else ():
        try:
            if path := setup.make("reporters", entry.name).write(folder):
                observer.on_report(path)
        except Exception as error:
            observer.on_warning(f"Warning: the {entry.name} report failed: {explain(error)}")


def require_no_event_loop() -> None:
    with suppress(RuntimeError):
        asyncio.get_running_loop()
        raise UsageError(
            "aitai starts its own event loop, and one is already running, as in a notebook. "
            "Use a thread: await asyncio.to_thread(aitai.run, settings)."
        )


def new_run_path(parent: Path = Path("runs")) -> Path:
    stamp = datetime.now().strftime("%Y%m%d-%H%M%S")
    paths = (parent / (f"{stamp}-{n}" if n > 1 else stamp) for n in count(1))
    return next(path for path in paths if not path.exists())


def _versions(registry: Registry) -> dict[str, str]:
    plugins = {"aitai-core", *(entry.distribution for entry in registry.entries())}
    needed = [line for name in plugins for line in metadata.requires(name) or []]
    names = plugins | {re.split(r"[^\w.-]", line)[0] for line in needed if "extra ==" not in line}
    return {name: d.version for name in sorted(names) for d in metadata.distributions(name=name)}
