"""What the command line does, as functions."""

import asyncio
import re
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import TypeVar

from aitai import resuming
from aitai.brief import instructions
from aitai.config import load_settings
from aitai.controller import Controller
from aitai.errors import AitaiError, UsageError
from aitai.files import require_empty
from aitai.job_folder import note_family, noted_family, require_job
from aitai.jobs import Submission, Validation
from aitai.observer import Observer
from aitai.records import Baseline, RunInfo
from aitai.registry import Registry
from aitai.rollout import map_concurrently
from aitai.run_folder import RunFolder
from aitai.seeds import derive_seed
from aitai.settings import RunSettings
from aitai.setup import Setup
from aitai.work import JOB

T = TypeVar("T")


class InvalidJob(AitaiError):
    def __init__(self, validation: Validation) -> None:
        super().__init__(str(validation))
        self.validation = validation


def run(
    settings: RunSettings, out: str | Path | None = None, observer: Observer | None = None
) -> RunFolder:
    """Both loops. The run goes in `out`, or in a new folder under `runs/`."""
    setup = Setup(settings)
    _check_agent(setup)
    return _control(setup, out, observer, _loops, with_agent=True)


def resume(
    out: str | Path, settings: RunSettings | None = None, observer: Observer | None = None
) -> RunFolder:
    """Go on with a run that was stopped. `settings` may differ from its own in a few keys."""
    _require_no_event_loop()
    folder, observer = RunFolder.to_resume(out), observer or Observer()
    with folder.locked():
        info = folder.info
        setup = Setup(settings or info.settings)
        changes = resuming.accepted_changes(info, setup)
        if info.settings.agent and not folder.finished:
            _check_agent(setup)
            if setup.agent.learns and not setup.outer_trainer.resumes:
                raise UsageError(f"The outer trainer '{setup.outer_trainer.name}' can't resume.")
        elif not folder.finished and not any(folder.root.glob("episodes/*/submission.json")):
            raise UsageError(f"{out} was stopped before it held its job. Run the job again.")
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
            resolved = setup.resolved(with_agent=bool(info.settings.agent))
            folder.update_info(settings=resolved, error=None)
            return _drive(setup, folder, observer, _loops)


async def _loops(controller: Controller) -> RunFolder:
    setup, folder = controller.setup, controller.folder
    used = {f.name: f for step in controller.steps for f in controller.families_of(step)}
    await controller.measure_baselines(list(used.values()))
    if folder.info.settings.agent and setup.agent.learns and controller.steps:
        await setup.outer_trainer.train(controller)
    else:
        for step in controller.steps:
            episodes = [episode for group in controller.groups(step) for episode in group]
            await map_concurrently(controller.play, episodes)
            controller.end_step(step)
    if setup.settings.evaluation.confirm:
        await controller.confirm_best()
    folder.update_info(complete=True)
    return folder


def _check_agent(setup: Setup) -> None:
    """What would go wrong with the agent shows now, before any work."""
    instructions(setup)
    if setup.agent.writes_code:
        setup.require_confinement(f"The {setup.agent.name} agent writes its own code")


def measure_baselines(settings: RunSettings, observer: Observer | None = None) -> list[Baseline]:
    """Each allowed model's untrained score on each of the settings' families."""
    setup = Setup(_seeded(settings))
    with tempfile.TemporaryDirectory(prefix="aitai-") as out:
        return _control(setup, out, observer, lambda c: c.measure_baselines(setup.families))


def new_job(folder: str | Path, family: str, settings: RunSettings | None = None) -> None:
    """Write a family's starter job."""
    folder, setup = Path(folder), Setup(_seeded(settings or load_settings()))
    chosen, tier = setup.registry.family(family), setup.settings.tier
    rules = setup.rules(chosen)
    require_empty(folder)
    setup.job_format.write_starter(folder, chosen, tier, rules, derive_seed(setup.seed, "starter"))
    note_family(folder, family, tier)


def check_job(
    folder: str | Path, family: str | None = None, settings: RunSettings | None = None
) -> Validation:
    """Run the validation probe. `family` defaults to the one that the job was written for."""
    _require_no_event_loop()
    setup = Setup(_for_job(Path(folder), family, settings or load_settings()))
    chosen = setup.families[0] if setup.settings.families else None
    noted = noted_family(Path(folder))
    if noted and noted.by_model:
        setup.require_confinement(f"A model wrote the code in {folder}")
    # Naming a sandbox that confines nothing is a user's word for their own code.
    elif setup.sandbox.default and not setup.job_format.is_shipped(Path(folder), chosen):
        setup.require_confinement(f"The code in {folder} is not the starter job's")
    return setup.job_format.validate(Path(folder), setup.rules(chosen), setup.sandbox)


def run_job(
    folder: str | Path,
    family: str | None = None,
    settings: RunSettings | None = None,
    out: str | Path | None = None,
    observer: Observer | None = None,
) -> RunFolder:
    """Train and score a job, as a run of one episode. Raises `InvalidJob` if it isn't valid.

    Unless the settings list `job.models`, the job is compared with its own base model only.
    """
    folder = Path(folder)
    settings = _for_job(folder, family, _seeded(settings or load_settings()))
    if not settings.families:
        raise UsageError(f"{folder} doesn't say what it teaches. Name the family with --family.")
    out = Path(out) if out else _new_run_path()
    RunFolder.check_free(out)
    if out.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"The run would be inside the job's folder ({out}). Give another --out.")
    validation = check_job(folder, settings.families[0], settings)
    if not validation.valid or validation.spec is None:
        raise InvalidJob(validation)
    for problem in validation.problems:
        (observer or Observer()).on_warning(str(problem))
    limits = settings.job.model_copy(
        update={"models": settings.job.models or (validation.spec.model,)}
    )
    # One job is picked from no others, so there is nothing to confirm.
    evaluation = settings.evaluation.model_copy(update={"confirm": False})
    single = {"agent": "", "steps": 1, "groups": 1, "group_size": 1}
    setup = Setup(settings.model_copy(update={"job": limits, "evaluation": evaluation, **single}))

    async def one_episode(controller: Controller) -> RunFolder:
        await controller.measure_baselines(setup.families)
        [[episode]] = controller.groups(1)
        job = controller.folder.episode_folder(episode.id) / JOB
        shutil.copytree(folder, job, ignore_dangling_symlinks=True)
        await controller.finish(episode, Submission(attempts=1, job=validation.spec))
        controller.end_step(1)
        return controller.folder

    return _control(setup, out, observer, one_episode)


def _control(
    setup: Setup,
    out: str | Path | None,
    observer: Observer | None,
    body: Callable[[Controller], Awaitable[T]],
    *,
    with_agent: bool = False,
) -> T:
    observer = observer or Observer()
    _require_no_event_loop()
    info = RunInfo(
        started=datetime.now(UTC),
        settings=setup.resolved(with_agent=with_agent),
        versions=_versions(setup.registry),
        trained_on_held_out=tuple(f.name for f in setup.families if f.held_out and with_agent),
        instructions=instructions(setup) if with_agent else None,
        complete=False if with_agent else None,
    )
    out = Path(out or _new_run_path())
    if setup.sandbox.exposes(out):
        raise UsageError(f"Job code can read {out}, as it is among libraries. Give another --out.")
    with RunFolder.create(out, info) as folder:
        return _drive(setup, folder, observer, body)


def _drive(
    setup: Setup, folder: RunFolder, observer: Observer, body: Callable[[Controller], Awaitable[T]]
) -> T:
    async def main() -> T:
        controller = Controller(setup, folder, observer)
        async with controller.pool:
            return await body(controller)

    observer.on_start(folder)
    return asyncio.run(main())


def _require_no_event_loop() -> None:
    with suppress(RuntimeError):
        asyncio.get_running_loop()
        raise UsageError(
            "aitai starts its own event loop, and one is already running, as in a notebook. "
            "Use a thread: await asyncio.to_thread(aitai.run, settings)."
        )


def _seeded(settings: RunSettings) -> RunSettings:
    """Outside a run the seed is 0 unless given, so that scores compare and baselines are reused."""
    return settings.model_copy(update={"seed": settings.seed or 0})


def _for_job(folder: Path, family: str | None, settings: RunSettings) -> RunSettings:
    require_job(folder)
    noted = noted_family(folder)
    family = family or (noted.family if noted else next(iter(settings.families), None))
    keeps_tier = noted and noted.family == family and "tier" not in settings.model_fields_set
    tier = noted.tier if noted and keeps_tier else settings.tier
    return settings.model_copy(update={"families": (family,) if family else (), "tier": tier})


def _new_run_path() -> Path:
    stamp = datetime.now().strftime("%Y%m%d-%H%M%S")
    paths = (Path("runs", f"{stamp}-{n}" if n > 1 else stamp) for n in count(1))
    return next(path for path in paths if not path.exists())


def _versions(registry: Registry) -> dict[str, str]:
    plugins = {"aitai-core", *(entry.distribution for entry in registry.entries())}
    needed = [line for name in plugins for line in metadata.requires(name) or []]
    names = plugins | {re.split(r"[^\w.-]", line)[0] for line in needed if "extra ==" not in line}
    return {name: d.version for name in sorted(names) for d in metadata.distributions(name=name)}
