"""What goes to a worker, and what comes back."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from aitai.base.models import Frozen
from aitai.families.scoring import Example, Scores
from aitai.jobs.job import JobHost, JobSpec
from aitai.settings import JobLimits, RunSettings, Stage

Activity = Literal[
    "writing",
    "validating",
    "queued",
    "starting",
    "training",
    "scoring",
    "transferring",
    "retrying",
    "done",
]

# What a work's folder holds. The job goes in; the rest comes out.
JOB = "job"
JOB_LOG = "job.log"
CURVE = "curve.jsonl"
WEIGHTS = "weights"
TRAINED = "trained.json"


class ModelInfo(Frozen):
    name: str
    revision: str
    parameters: int


class Work(Frozen):
    """`train` a job and score it, measure a `baseline`, or `score` the weights in a folder."""

    id: str
    kind: Literal["train", "baseline", "score"]
    folder: str
    """Relative to the run folder."""
    family: str
    tier: str
    model: str
    revision: str | None = None
    """The one that the baseline was measured on."""
    scorer: str | None = None
    """The baseline's. A worker with another refuses the work."""
    split: Literal["dev", "eval", "sealed"] = "eval"
    job: JobSpec | None = None
    seed: int = 0
    """For training."""
    step: int = 0
    size: float = 0.0
    """A guess at its length. The earliest step's work goes first, and within it the longest."""
    tries: int = 0
    """How often it has been lost."""
    strikes: int = 0
    """How many of those times the job itself was running."""
    confined: bool = False
    """Whether the job's code may run only where a sandbox confines it."""


class Order(Frozen):
    """One line of a worker's input."""

    work: Work
    folder: Path
    """On the worker's machine."""
    settings: RunSettings


class Progress(Frozen):
    stage: Activity
    done: int = 0
    total: int = 0
    note: str = ""


class Usage(Frozen):
    """What training took, as counted by the trainer."""

    steps: int = 0
    tokens: int = 0
    seconds: float = 0.0


class Result(Frozen):
    status: Literal["scored", "crashed", "lost"]
    error: str | None = None
    retry: bool = False
    """Whether trying lost work again could help."""
    suspect: bool = False
    """Whether the job may have caused its own loss."""
    broken: bool = False
    """The worker must be replaced."""
    halt: bool = False
    """The run must stop until the user has put the error right."""
    model: ModelInfo | None = None
    scorer: str | None = None
    key: str | None = None
    """A hash of all that decides a score except trained weights. Scores compare if it's equal."""
    scores: Scores | None = None
    examples: tuple[Example, ...] = ()
    usage: Usage | None = None
    overlap: int | None = None
    """How many of the job's training prompts equal the prompt of a hidden item."""


class WorkerMessage(Frozen):
    """One line of a worker's output. The one with a result ends an order."""

    progress: Progress | None = None
    result: Result | None = None


class TrainStep(Frozen):
    """One point of a training curve."""

    step: int
    """It counts on from one stage to the next, as `steps` and `tokens` do."""
    steps: int
    stage: Stage = "rl"
    reward: float | None = None
    """The mean of the job's own rubric. A supervised step has none, but `metrics["loss"]`."""
    terms: dict[str, float] = Field(default_factory=dict)
    tokens: int
    """In all that was trained on so far, prompts included."""
    metrics: dict[str, float] = Field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Training:
    """What an inner trainer is given."""

    job: JobSpec
    model: ModelInfo
    host: JobHost
    limits: JobLimits
    max_turns: int
    thinking: bool
    seed: int
    weights: Path
    """The folder to write."""
    on_step: Callable[[TrainStep], None]
    """Call it after each step. It raises `JobError` once the job's time is up."""
