"""The kinds of plugin. A plugin registers a subclass, and the core makes it from its settings.

Keep heavy imports inside methods: registering must stay cheap.
"""

from __future__ import annotations

import subprocess
import sys
import tomllib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager
from pathlib import Path
from typing import IO, Any, ClassVar, Literal, Protocol

from aitai.base import models
from aitai.base.errors import UsageError
from aitai.base.models import Frozen
from aitai.chat.messages import Policy
from aitai.chat.syntax import ToolCalls
from aitai.families.family import Family
from aitai.jobs.brief import Brief
from aitai.jobs.choice import Choice
from aitai.jobs.job import JobHost, JobSpec, Parameter, Rules, Validation
from aitai.jobs.work import ModelInfo, Order, Progress, Result, Training
from aitai.plugins.fleet import Fleet
from aitai.plugins.run_control import RunControl
from aitai.settings import JobLimits, RunSettings, Stage, TaskSettings
from aitai.store.records import EpisodeRecord
from aitai.store.run_folder import RunFolder


class Diagnosis(Frozen):
    """One line of `aitai doctor`."""

    subject: str
    status: Literal["ok", "warning", "error"]
    detail: str
    fix: str = ""


class Expense(Frozen):
    """One line of a run's estimated cost."""

    what: str
    usd: float
    assumptions: str


class Preset(Frozen):
    name: str
    description: str
    values: dict[str, Any]
    """Laid out like a settings file."""

    @classmethod
    def from_toml(cls, path: Path) -> Preset:
        """Named after its file, whose first line is a comment that describes it."""
        text = path.read_text(encoding="utf-8")
        description = text.partition("\n")[0].removeprefix("# ")
        return cls(name=path.stem, description=description, values=tomllib.loads(text))


class Plugin:
    """What all kinds share. The docstring's first line is shown by `aitai plugins`."""

    name: ClassVar[str]
    default: ClassVar[bool] = False
    """Used when the settings name none of its kind."""
    Settings: ClassVar[type[models.Settings]] = models.Settings
    """The model of its table in a settings file, such as `[backends.<name>]`."""
    folders: ClassVar[tuple[str, ...]] = ()
    """What it keeps in a run's folder. They go with the rest, if the run fails before it begins."""
    settings: Any

    def __init__(self, settings: models.Settings | None = None) -> None:
        self.settings = self.Settings() if settings is None else settings

    def diagnose(self) -> list[Diagnosis]:
        """What works on this machine, and how to fix what doesn't."""
        return []

    def missing(self, run: RunSettings) -> list[str]:
        """What such a run would lack, such as a key, each with its fix. It uses no network."""
        return []

    def estimate(self, run: RunSettings, episodes: int) -> list[Expense]:
        """What it would cost in such a run, with no network. Any expense makes the run paid."""
        return []


class RewardComponent(Plugin, ABC):
    weight: ClassVar[float] = 0.0
    """Its weight unless the settings give one. At 0, installing it changes no reward."""

    @abstractmethod
    def score(self, episode: EpisodeRecord) -> float:
        """A pure function of the record, so that a finished run can be scored again."""

    def advice(self) -> str:
        """What the agent's instructions say about this term, if anything."""
        return ""


class Worker(Protocol):
    """A running `python -m aitai.worker`, anywhere. One that costs money is a `PaidWorker`."""

    async def run(self, order: Order, on_progress: Callable[[Progress], None]) -> Result:
        """Carry out an order and leave its files in `order.folder`, or raise `WorkerLost`.

        Each call of `on_progress` shows that the worker is alive, even if nothing has changed.
        """
        ...

    async def stop(self) -> None: ...


class PaidWorker(Worker, ABC):
    """The most that a job can cost is set aside before it starts, so a cap cuts none short."""

    @property
    @abstractmethod
    def usd_per_hour(self) -> float: ...


class Backend(Plugin, ABC):
    preset: ClassVar[str | None] = None
    """What `aitai run` uses on this backend when no preset is named."""
    proves_first: ClassVar[bool] = False
    """Whether one worker must have started before more are asked for, as starting costs money."""
    replays: ClassVar[bool] = False
    """Whether its results are those of earlier jobs. Its runs then say so, and have no weights."""

    @abstractmethod
    async def start_worker(self, run: RunSettings, log: Path) -> Worker:
        """Start a worker whose own output goes to `log`, or raise `WorkerLost` or `NoStock`."""

    @asynccontextmanager
    async def session(self, fleet: Fleet) -> AsyncIterator[Sequence[tuple[Worker, str | None]]]:
        """Spans a run's use of the backend, and leaves no machine behind.

        It gives the workers that outlived an earlier controller, each with the id of its work.
        """
        yield ()


class Rung(Frozen):
    gpu: str
    count: int
    max_usd_per_hour: float | None = None
    """For all `count` together."""


class GpuLadder(Plugin, ABC):
    @abstractmethod
    def rungs(self) -> Sequence[Rung]:
        """What to ask a cloud for, best first."""


class InnerTrainer(Plugin, ABC):
    models: ClassVar[tuple[str, ...]]
    """The base models on offer unless the settings name others."""
    gpus: ClassVar[int] = 1
    """How many a worker can use. A cloud backend rents no more."""
    stages: ClassVar[tuple[Stage, ...]] = ("rl",)
    """Those that it can train."""
    image: ClassVar[str | None] = None
    """The container image that a rented machine needs for it."""
    least_cuda: ClassVar[str | None] = None
    """The oldest CUDA version that such a machine's driver may have, such as "12.8"."""

    def prove(self, models: Sequence[str]) -> None:
        """Show on a new machine that it can train these models, fetching them if need be.

        Raise `MachineBroken` if another machine might do, and any other `AitaiError` if none would.
        """
        for model in models:
            self.describe(model)

    @property
    def concurrency(self) -> int | None:
        """How many conversations its policy is best given at once."""
        return None

    @property
    def tool_calls(self) -> ToolCalls:
        """What `syntax_for` is given for its models, so that an export has the same syntax."""
        return "hermes"

    def keep_to(self, scorer: str | None) -> None:
        """Before each order: the scorer of its baseline, to settle what the settings leave open."""

    def pace(self, model: str) -> float | None:
        """About how many tokens a second it trains on here, if it can tell with no network."""
        return None

    def tokenizer(self, model: str, revision: str | None = None) -> tuple[Any, int] | None:
        """A model's transformers tokenizer and its context's length, to check that a task fits."""
        return None

    @abstractmethod
    def honoured(self, offered: Mapping[str, Parameter]) -> dict[str, Parameter]:
        """Those of a job format's parameters that it obeys, narrowed to the values it obeys."""

    @abstractmethod
    def describe(self, model: str, revision: str | None = None) -> ModelInfo:
        """Fetch a base model and pin its revision, or raise `AitaiError`."""

    @abstractmethod
    def scorer(self) -> str:
        """Names all that could change the policy's replies, such as its precision."""

    @abstractmethod
    def train(self, training: Training) -> None:
        """Train, and write the weights. Raise `JobError` for what is the job's fault."""

    @abstractmethod
    def policy(self, model: ModelInfo, weights: Path | None) -> AbstractContextManager[Policy]:
        """The base model, with trained weights if given."""


class OuterTrainer(Plugin, ABC):
    resumes: ClassVar[bool] = False
    """Whether it can go on from its last checkpoint when `controller.steps` starts after 1."""
    takes_weights: ClassVar[bool] = False
    """Whether it can start from a checkpoint of another run, or from what `export` wrote."""

    @abstractmethod
    async def train(self, controller: RunControl) -> None:
        """For each step: play its groups, update the agent, and call `controller.end_step`.

        The agent starts from `controller.settings.agent_weights`, if `takes_weights`.
        """

    def models(self, weights: str | None) -> AbstractAsyncContextManager[Callable[[], Policy]]:
        """The agent at a checkpoint, or untrained, to evaluate. Each episode calls for its own."""
        raise UsageError(f"The outer trainer '{self.name}' can't evaluate a checkpoint.")

    def export(self, checkpoint: Path, out: Path) -> None:
        """Write a checkpoint's adapter in peft's format, into a folder that doesn't exist yet."""
        raise UsageError(f"The outer trainer '{self.name}' can't export a checkpoint.")


class Agent(Plugin, ABC):
    learns: bool = False
    """Whether it has a model for the outer trainer to update."""
    starts_from: ClassVar[Literal["starter", "template"]] = "starter"
    """What its workspace holds at first."""
    writes_code: ClassVar[bool] = True
    """False only if its jobs can hold nothing but shipped code, which may run unconfined."""
    uses_pilots: ClassVar[bool] = False
    """Whether it can learn from pilots, so that `teach` gives it some."""
    confined: ClassVar[bool] = True
    """False for a program that can read the run's folder. Its results are marked as such."""

    @abstractmethod
    def policy(self, brief: Brief, choices: Sequence[Choice], model: Policy | None) -> Policy:
        """The policy for one episode. `model` is the outer trainer's, if the agent learns."""


class EpisodeTool(Plugin, ABC):
    """One more tool for agents, in runs that name it in `episode.tools`."""

    @abstractmethod
    def bind(self, brief: Brief, workspace: Path) -> Callable[..., Awaitable[str]]:
        """The tool for one episode. Its parameters and its docstring are what the agent sees."""


class FamilySource(Plugin, ABC):
    def names(self) -> Sequence[str]:
        """Those that it offers, without `SOURCE:`. Only a user who asks for the list calls it."""
        return ()

    def place(self, name: str, folder: Path) -> str:
        """A name that may be a path from `folder`, in a form that holds from anywhere."""
        return name

    @abstractmethod
    def family(self, name: str) -> Family:
        """The same in every process, and named `SOURCE:...`. A fault is a `UsageError`."""

    def secrets(self, name: str) -> Sequence[Path]:
        """The code and data that its items come from, which job code must not read."""
        return ()


class TaskReader(Plugin, ABC):
    suffixes: ClassVar[tuple[str, ...]]
    """Of the files that it reads, in lower case and with the dot."""

    @abstractmethod
    def read(self, path: Path, name: str, task: TaskSettings) -> Family:
        """The family of a file's rows, the same in every process. A fault is a `UsageError`."""


class Reporter(Plugin, ABC):
    @abstractmethod
    def write(self, run: RunFolder) -> Path | None:
        """Called when a run has ended. Returns a file that the user should hear of."""

    def write_together(self, runs: Sequence[RunFolder], folder: Path) -> Path | None:
        """The same, when the runs of several seeds in `folder` have all ended."""
        return None


class JobProcess(Protocol):
    """The part of a `subprocess.Popen` that a job format needs."""

    @property
    def stdin(self) -> IO[bytes] | None: ...

    @property
    def stdout(self) -> IO[bytes] | None: ...

    def wait(self, timeout: float | None = None) -> int: ...


class Sandbox(Plugin, ABC):
    @abstractmethod
    def spawn(
        self, command: Sequence[str], folder: Path, limits: JobLimits, log: IO[bytes] | int
    ) -> AbstractContextManager[subprocess.Popen[bytes]]:
        """Run a command in a scratch folder, with pipes for its input and output.

        Leaving the context ends the process, and those that it started. It then raises `JobError`
        if they passed a cap, and `WorkerLost` if something else killed them.
        """

    def spawn_module(
        self, module: str, folder: Path, limits: JobLimits, log: IO[bytes] | int
    ) -> AbstractContextManager[JobProcess]:
        """As `spawn`, for `python -m module`. The module is trusted: it may be imported early."""
        # -P keeps the job's files from shadowing the libraries that the module imports.
        return self.spawn([sys.executable, "-P", "-m", module], folder, limits, log)

    def expect_module(self, module: str) -> None:
        """A hint that `spawn_module` will be asked for it. Doesn't wait for what it starts."""

    def confinement(self) -> str | None:
        """What keeps job code from the user's files and the network, or None if nothing does."""
        return self.name

    def restrictions(self, limits: JobLimits) -> str:
        """What the brief tells an agent of the rules that its code runs under, if anything."""
        return ""

    def hide(self, paths: Sequence[Path]) -> None:
        """Keep these from job code too, even if they lie among libraries."""

    def exposes(self, path: Path) -> bool:
        """Whether job code could read this path, although it is confined."""
        return False


class JobFormat(Plugin, ABC):
    @abstractmethod
    def parameters(self, limits: JobLimits) -> dict[str, Parameter]:
        """Every training setting that a job may give, with its default and its widest range."""

    @abstractmethod
    def write_template(self, folder: Path, rules: Rules) -> list[Choice]:
        """Write the smallest valid job. Returns its open decisions, with `model` among them."""

    @abstractmethod
    def write_starter(
        self, folder: Path, family: Family, tier: str, rules: Rules, seed: int
    ) -> list[Choice]:
        """Write a family's starter job. Returns the decisions that it leaves open."""

    def write_template_for(
        self, folder: Path, family: Family, tier: str, rules: Rules
    ) -> list[Choice]:
        """As `write_template`, with what the evaluation opens with and its tools' signatures."""
        return self.write_template(folder, rules)

    def write_rows(self, folder: Path, family: Family, tier: str) -> None:
        """Put a family's fixed train items beside the template, for an agent to train on."""

    @abstractmethod
    def validate(self, folder: Path, rules: Rules, sandbox: Sandbox) -> Validation:
        """Find every problem with a job, without training it."""

    def validate_settings(self, folder: Path, rules: Rules, sandbox: Sandbox) -> Validation:
        """As `validate`, for a job that is only replayed. It need not run the job's code."""
        return self.validate(folder, rules, sandbox)

    @abstractmethod
    def host(
        self, folder: Path, limits: JobLimits, sandbox: Sandbox, *, seed: int, log: Path
    ) -> AbstractContextManager[JobHost]:
        """Start a job's code in a process of its own."""

    def expect_jobs(self, sandbox: Sandbox) -> None:
        """A hint that this process will validate or host a job, and has a core to spare now."""

    def for_family(self, family: Family | None) -> JobFormat:
        """What validates and hosts that family's jobs, which matters if the family is `hosted`."""
        return self

    def export_family(self, folder: Path, family: Family, tier: str, run: RunSettings) -> str:
        """Write a family as a package that this format's own tools take. Returns its name."""
        raise UsageError(f"The job format '{self.name}' can't export a family.")

    def size(self, job: JobSpec) -> float:
        """About how many conversations a job trains on. Long jobs start first."""
        return 1.0

    def override(self, folder: Path, key: str, value: object) -> bool:
        """Change a setting in a job's files, for `job run --set`. False if it isn't a job's."""
        return False

    def is_shipped(self, folder: Path, family: Family | None) -> bool:
        """Whether all of a job's code is the template's or the starter's."""
        return False

    def guide(self) -> str:
        """Teaches the format to an agent that writes jobs from the template."""
        return ""

    def guide_for(self, limits: JobLimits) -> str:
        """Override this one where the guide depends on the limits, such as the stages."""
        return self.guide()
