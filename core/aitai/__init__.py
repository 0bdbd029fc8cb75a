"""An AI agent learns, by RL, to train other models by RL.

These names are the public API, for users and for plugins. The modules behind them may move.
"""

from aitai.answers import check_answer, final_answer, same_answer
from aitai.api import InvalidJob, check_job, measure_baselines, new_job, resume, run, run_job
from aitai.authoring.checks import FamilyReport, check_family
from aitai.authoring.jsonl import jsonl_family
from aitai.authoring.scaffold import new_family
from aitai.base import Frozen, Settings
from aitai.brief import Brief
from aitai.chat import Message, Policy, Reply, Request, Sampling, ToolCall, ToolSpec, say
from aitai.config import load_run_settings, load_settings
from aitai.controller import Controller
from aitai.episode import Episode
from aitai.errors import AitaiError, JobError, UsageError, WorkerLost, closest
from aitai.evaluation import Scores, evaluate
from aitai.family import CallTool, Family, Item, Tier, World
from aitai.files import append_line, parse_toml, read_lines, read_text
from aitai.hookspecs import hookimpl
from aitai.intervals import Estimate
from aitai.jobs import (
    Choice,
    Edit,
    Grade,
    JobHost,
    JobSpec,
    Parameter,
    Problem,
    Rules,
    Validation,
    Value,
)
from aitai.kinds import (
    Agent,
    Backend,
    Diagnosis,
    GpuLadder,
    InnerTrainer,
    JobFormat,
    JobProcess,
    OuterTrainer,
    Preset,
    RewardComponent,
    Rung,
    Sandbox,
    Worker,
)
from aitai.names import FIRST_NAMES
from aitai.observer import Observer
from aitai.records import Baseline, Confirmation, Cost, EpisodeRecord, StepRecord
from aitai.registry import installed
from aitai.rollout import Rollout, map_concurrently, roll_out
from aitai.run_folder import RunFolder
from aitai.seeds import derive_seed
from aitai.settings import JobLimits, RunSettings
from aitai.toolbox import as_text
from aitai.work import ModelInfo, Order, Progress, Result, Training, TrainStep, Work
from aitai.worker_process import WorkerProcess

__all__ = [
    "FIRST_NAMES",
    "Agent",
    "AitaiError",
    "Backend",
    "Baseline",
    "Brief",
    "CallTool",
    "Choice",
    "Confirmation",
    "Controller",
    "Cost",
    "Diagnosis",
    "Edit",
    "Episode",
    "EpisodeRecord",
    "Estimate",
    "Family",
    "FamilyReport",
    "Frozen",
    "GpuLadder",
    "Grade",
    "InnerTrainer",
    "InvalidJob",
    "Item",
    "JobError",
    "JobFormat",
    "JobHost",
    "JobLimits",
    "JobProcess",
    "JobSpec",
    "Message",
    "ModelInfo",
    "Observer",
    "Order",
    "OuterTrainer",
    "Parameter",
    "Policy",
    "Preset",
    "Problem",
    "Progress",
    "Reply",
    "Request",
    "Result",
    "RewardComponent",
    "Rollout",
    "Rules",
    "RunFolder",
    "RunSettings",
    "Rung",
    "Sampling",
    "Sandbox",
    "Scores",
    "Settings",
    "StepRecord",
    "Tier",
    "ToolCall",
    "ToolSpec",
    "TrainStep",
    "Training",
    "UsageError",
    "Validation",
    "Value",
    "Work",
    "Worker",
    "WorkerLost",
    "WorkerProcess",
    "World",
    "append_line",
    "as_text",
    "check_answer",
    "check_family",
    "check_job",
    "closest",
    "derive_seed",
    "evaluate",
    "final_answer",
    "hookimpl",
    "installed",
    "jsonl_family",
    "load_run_settings",
    "load_settings",
    "map_concurrently",
    "measure_baselines",
    "new_family",
    "new_job",
    "parse_toml",
    "read_lines",
    "read_text",
    "resume",
    "roll_out",
    "run",
    "run_job",
    "same_answer",
    "say",
]
