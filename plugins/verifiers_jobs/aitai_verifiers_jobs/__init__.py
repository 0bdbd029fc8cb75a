"""The job format: `job.toml` with prime-rl's keys, and `job_env.py`, which is short or long."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from pydantic import Field

import aitai
from aitai import (
    Choice,
    Diagnosis,
    Family,
    Item,
    JobFormat,
    JobHost,
    JobLimits,
    JobSpec,
    Parameter,
    Rollout,
    Rules,
    RunSettings,
    Sandbox,
    Syntax,
    Validation,
    hookimpl,
)
from aitai_verifiers_jobs import (
    briefs,
    exporting,
    hosting,
    items,
    job_toml,
    menu,
    overriding,
    parameters,
    probe,
    sizes,
    source,
    starter,
)
from aitai_verifiers_jobs.wire import JobFault


class VerifiersJobs(JobFormat):
    """A verifiers v1 taskset with prime-rl settings."""

    name = "verifiers"
    default = True
    _family: Family | None = None

    class Settings(aitai.Settings):
        recipes: dict[menu.RecipeName, menu.Recipe] = Field(default_factory=dict)
        """Whole recipes by name. If given, the starter job offers these and no other choices."""
        train_items: int = Field(default=items.TRAIN_ITEMS, ge=1, le=items.MAX_GENERATED)
        """How many a short job's `task.train` has, if the family generates its items."""

    settings: Settings

    def __init__(self, settings: aitai.Settings | None = None) -> None:
        super().__init__(settings)
        self._syntaxes: dict[str, Syntax | None] = {}
        """By model. The copies that `for_family` makes share it."""

    def missing(self, run: RunSettings) -> list[str]:
        recipes = self.settings.recipes
        return menu.faults(recipes, aitai.RunPlugins(run).rules(None)) if recipes else []

    def for_family(self, family: Family | None) -> Self:
        bound = copy.copy(self)
        bound._family = family
        return bound

    def export_family(self, folder: Path, family: Family, tier: str, run: RunSettings) -> str:
        return exporting.write_package(folder, family, tier, run)

    def parameters(self, limits: JobLimits) -> dict[str, Parameter]:
        return parameters.allowed(limits)

    def write_template(self, folder: Path, rules: Rules) -> list[Choice]:
        return starter.write_template(folder, rules, self._family)

    def write_starter(
        self, folder: Path, family: Family, tier: str, rules: Rules, seed: int
    ) -> list[Choice]:
        return starter.write_starter(folder, family, tier, rules, seed, self.settings.recipes)

    def override(self, folder: Path, key: str, value: object) -> bool:
        return overriding.override(folder, key, value)

    def expect_jobs(self, sandbox: Sandbox) -> None:
        hosting.expect(sandbox, short=self.run_settings.job.short)

    def validate(self, folder: Path, rules: Rules, sandbox: Sandbox) -> Validation:
        def syntax(model: str) -> Syntax | None:
            """A tokenizer takes seconds to load, so the starter gets one only if an agent asks."""
            plugins = aitai.RunPlugins(self.run_settings)
            is_read = self.run_settings.agent and plugins.agent.writes_code
            if not is_read and self.is_shipped(folder, self._family):
                return None
            if model not in self._syntaxes:
                self._syntaxes[model] = sizes.syntax_of(plugins.trainer_of(model), model)
            return self._syntaxes[model]

        return probe.validate(folder, rules, sandbox, self._subject(rules.tier), syntax)

    def validate_settings(self, folder: Path, rules: Rules, sandbox: Sandbox) -> Validation:
        spec, problems = job_toml.check(folder, rules)
        return Validation(problems=tuple(problems), spec=spec)

    @contextmanager
    def host(
        self, folder: Path, limits: JobLimits, sandbox: Sandbox, *, seed: int, log: Path
    ) -> Iterator[JobHost]:
        subject = self._subject() or self._as_noted(folder)
        with hosting.start(folder, limits, sandbox, log, subject) as job:
            if problems := job.load(seed):
                raise JobFault(*problems)
            yield job

    def guide(self, limits: JobLimits) -> str:
        return starter.guide(limits)

    def brief(
        self, usual: briefs.Sections, rules: Rules, dev_items: Sequence[Item]
    ) -> briefs.Sections:
        if self._family is None:
            return usual
        if not rules.limits.short:
            return briefs.for_long_job(usual, self._family, rules)
        has_prompts = rules.detailed and self.run_settings.episode.dev_prompts > 0
        return briefs.for_short_job(usual, self._family, rules, dev_items, has_prompts=has_prompts)

    def size(self, job: JobSpec) -> float:
        def value(key: str, default: int = 1) -> float:
            given = job.parameters.get(key, default)
            return self.run_settings.job.max_steps if given == parameters.AUTO else float(given)

        rollouts = value(parameters.STEPS) * value(parameters.BATCH)
        demonstrations = value(parameters.SUPERVISED_STEPS, 0) * value(parameters.SUPERVISED_BATCH)
        return rollouts + demonstrations

    def is_shipped(self, folder: Path, family: Family | None) -> bool:
        return starter.is_shipped(folder, family)

    def diagnose(self) -> list[Diagnosis]:
        required = metadata.requires("aitai-verifiers-jobs") or []
        pin = next(line for line in required if line.startswith("verifiers=="))
        found = next((d.version for d in metadata.distributions(name="verifiers")), "missing")
        if pin == f"verifiers=={found}":
            return [Diagnosis(subject="verifiers", status="ok", detail=found)]
        detail = f"{found}, but jobs are written for {pin}"
        return [
            Diagnosis(subject="verifiers", status="error", detail=detail, fix=f"pip install {pin}")
        ]

    def _subject(self, tier: str | None = None) -> hosting.Subject | None:
        if (family := self._family) is None:
            return None
        tier = tier or self.run_settings.tier_of(family.name)
        return hosting.Subject(family, tier, self.settings.train_items)

    def _as_noted(self, folder: Path) -> hosting.Subject | None:
        """For a caller that names no family, a short job's is the one that it was written for."""
        if not (source.is_short(folder) and (note := aitai.JobNote.of(folder))):
            return None
        plugins = aitai.RunPlugins(self.run_settings.model_copy(update={"task": note.task}))
        return self.for_family(plugins.family(note.family))._subject(note.tier)


def rollout_of(trace: Any) -> Rollout:
    """What followed the prompt in a verifiers trace, for `aitai.judge_rollout`."""
    from aitai_verifiers_jobs.process import traces

    return traces.rollout_of(trace)


@hookimpl
def register_job_formats(register: Callable[[type[JobFormat]], None]) -> None:
    register(VerifiersJobs)
