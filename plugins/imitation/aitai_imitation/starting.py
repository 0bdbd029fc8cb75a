"""Starts an imitation run: the student's settings, its lessons, and then the run."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aitai import (
    Controller,
    Observer,
    Progress,
    RunFolder,
    RunPlugins,
    RunSettings,
    TaskSettings,
    UsageError,
    installed,
    load_run_settings,
    load_settings,
    map_concurrently,
    require_no_event_loop,
    start_run,
    suggest,
)
from aitai_imitation import lesson, picking, rehearsal, written
from aitai_imitation.lesson import Lesson
from aitai_imitation.picking import Picked
from aitai_imitation.workflow import Imitate
from aitai_imitation.written import Written

PASSES = 3
_GROUP_SIZE = 8
_AT_ONCE = 8
# What makes a job and its brief. The teacher's model, machines and consents are its own.
_SHARED = {"episode", "job", "evaluation", "reward", "rewards", "episode_tools"}
_SHARED |= {"inner_trainer", "inner_trainers", "job_format", "job_formats"}
_SHARED |= {"family_sources", "task_readers", "tier", "family_tiers"}
# What decides which episode had which brief.
_SCHEDULE = ("seed", "groups", "group_size", "families", "held_out", "tier", "family_tiers", "task")


def imitate(
    runs: Sequence[str | Path],
    out: str | Path | None = None,
    observer: Observer | None = None,
    *,
    best: bool = False,
    families: Sequence[str] = (),
    model: str | None = None,
    **values: Any,
) -> RunFolder:
    """Train `model` to play the coder as the agents of `runs` did. `settings_from` goes on from it.

    A file in `runs` holds written episodes. `best` keeps each brief's best episode alone.
    `values` are as for `load_settings`.
    """
    observer = observer or Observer()
    settings, lessons = prepare(runs, observer, best=best, families=families, model=model, **values)
    plugins = RunPlugins(settings)

    async def body(controller: Controller) -> RunFolder:
        lesson.store(controller.folder, lessons)
        await plugins.make("workflows", Imitate.name).play(controller)
        controller.folder.update_info(complete=True)
        return controller.folder

    conversations = len(lessons) * settings.steps
    return start_run(plugins, out, observer, body, kind=Imitate.name, episodes=conversations)


def prepare(
    runs: Sequence[str | Path],
    observer: Observer,
    *,
    best: bool,
    families: Sequence[str],
    model: str | None,
    **values: Any,
) -> tuple[RunSettings, list[Lesson]]:
    require_no_event_loop()
    files = [Path(each) for each in runs if Path(each).is_file()]
    if files and best:
        raise UsageError(f"--best needs rewards, and the episodes of {files[0]} have none.")
    teachers = [RunFolder.open(each) for each in runs if Path(each) not in files]
    rules = teachers[0].info.settings if teachers else load_run_settings(**values)
    student = _student(rules, model, values)
    RunPlugins(student).require_confinement("The teachers' jobs are validated again")
    picked: list[Picked] = []
    for run in teachers:
        own = run.info.settings
        schedule = {key: getattr(own, key) for key in _SCHEDULE}
        plugins = RunPlugins(_student(own, model, values).model_copy(update=schedule))
        picked += picking.episodes_of(run, plugins, families)
    taught: list[Picked | Written] = [
        *(picking.best_of_each_brief(picked) if best else picked),
        *written.episodes_of(files, student, families, observer),
    ]
    known = {record.family for run in teachers for record in run.episodes()}
    known |= {each.episode.brief.family for each in taught}
    for name in set(families) - known:
        raise UsageError(f"There is no episode of {name} to imitate. {suggest(name, known)}")
    if not taught:
        raise UsageError(
            "There is no episode to imitate. A run's must be scored, and those of a held-out "
            "family count only if --family names it."
        )
    return _on_its_families(student, taught), asyncio.run(_lessons(taught, observer))


def plan(settings: RunSettings, lessons: Sequence[Lesson]) -> dict[str, Any]:
    """The estimate takes each lesson for a played episode, which costs more."""
    plugins = RunPlugins(settings)
    expenses = plugins.outer_trainer.estimate(settings, len(lessons) * settings.steps)
    return {
        "lessons": len(lessons),
        "passes": settings.steps,
        "estimated_usd": round(sum(expense.usd for expense in expenses), 2),
        "missing": plugins.missing(with_agent=True),
    }


def _student(teacher: RunSettings, model: str | None, values: dict[str, Any]) -> RunSettings:
    """The teacher's rules for jobs, under the user's settings. A run that goes on inherits them."""
    base = teacher.model_dump(include=_SHARED)
    base |= {"agent": "coder", "group_size": _GROUP_SIZE}
    base["outer_trainer"] = installed().default("outer_trainers")
    base["episode"]["shared_seed"] = True
    base["evaluation"] |= {"split": "eval", "confirm": True, "floor": True}
    # The steps of a preset or a config are those of RL.
    values = values | {"overrides": [f"steps={PASSES}", *values.get("overrides", ())]}
    settings = load_settings(base=RunSettings.model_validate(base), **values)
    changes: dict[str, Any] = {"workflow": Imitate.name, "agent": "coder"}
    changes["held_out"] = settings.held_out.model_copy(update={"every": 0})
    if model:
        name, tables = settings.outer_trainer, settings.outer_trainers
        changes["outer_trainers"] = tables | {name: tables.get(name, {}) | {"model": model}}
    return settings.model_copy(update=changes)


def _on_its_families(student: RunSettings, taught: Sequence[Picked | Written]) -> RunSettings:
    """A run has one set of flags for files of rows, so it takes the files of one teacher."""
    places: dict[str, str] = {}
    task: TaskSettings | None = None
    for each in taught:
        family = each.episode.brief.family
        place, flags = each.plugins.place_of(family), each.plugins.settings.task
        has_rows = Path(place).is_absolute() and Path(place).suffix.lower() != ".py"
        task = task or (flags if has_rows else None)
        if not has_rows or flags == task:
            places.setdefault(family, place)
    tiers = {each.episode.brief.family: each.episode.brief.tier for each in taught}
    changes = {
        "families": tuple(places.values()),
        "family_tiers": {name: tier for name, tier in tiers.items() if tier != student.tier},
        "task": task or TaskSettings(),
    }
    return student.model_copy(update=changes)


async def _lessons(taught: Sequence[Picked | Written], observer: Observer) -> list[Lesson]:
    done = 0

    async def one(each: Picked | Written) -> Lesson | None:
        nonlocal done
        found = await rehearsal.lesson_of(each)
        done += 1
        progress = Progress(stage="validating", done=done, total=len(taught), note=each.name)
        observer.on_progress("lessons", progress)
        return found

    found = await map_concurrently(one, taught, _AT_ONCE)
    observer.on_progress("lessons", Progress(stage="done"))
    pairs = zip(taught, found, strict=True)
    if invalid := [each.name for each, made in pairs if not made]:
        cause = f"The student couldn't submit the job of {', '.join(invalid[:5])}"
        cause += f" and {len(invalid) - 5} more" if len(invalid) > 5 else ""
        if len(invalid) == len(taught):
            raise UsageError(f"{cause}. Its settings must allow the teachers' models and steps.")
        observer.on_warning(f"{cause}. They are left out.")
    return [each for each in found if each]
