"""An AI agent learns, by RL, to train other models by RL.

These names are the public API, for users and for plugins. The modules behind them may move.
"""

from aitai.answers import check_answer, final_answer, same_answer
from aitai.api import InvalidJob, check_job, measure_baselines, new_job, run, run_job
from aitai.base import Frozen, Settings
from aitai.brief import Brief
from aitai.chat import Message, Policy, Reply, Request, Sampling, ToolCall, ToolSpec, say
from aitai.config import load_run_settings, load_settings
from aitai.controller import Controller
from aitai.episode import Episode
from aitai.errors import AitaiError, JobError, UsageError, WorkerLost, closest
from aitai.evaluation import Scores, evaluate
from aitai.family import CallTool, Family, Item, Tier, World
from aitai.files import read_text
from aitai.hookspecs import hookimpl
from aitai.intervals import Estimate
from aitai.jobs import Choice, Edit, Grade, JobHost, JobSpec, Parameter, Problem, Rules, Validation, Value
from aitai.kinds import Agent, Backend, Diagnosis, GpuLadder, InnerTrainer, JobFormat, OuterTrainer, Preset, RewardComponent, Rung, Sandbox, Worker
from aitai.names import FIRST_NAMES
from aitai.observer import Observer
from aitai.records import Baseline, Cost, EpisodeRecord, StepRecord
from aitai.registry import installed
from aitai.rollout import Rollout, map_concurrently, roll_out
from aitai.run_folder import RunFolder
from aitai.seeds import derive_seed
from aitai.settings import JobLimits, RunSettings
from aitai.toolbox import as_text
from aitai.work import ModelInfo, Order, Progress, Result, Training, TrainStep, Work
from aitai.worker_process import WorkerProcess

__all__ = [
    "check_answer",
    "final_answer",
    "same_answer",
    "InvalidJob",
    "check_job",
    "measure_baselines",
    "new_job",
    "run",
    "run_job",
    "Frozen",
    "Settings",
    "Brief",
    "Message",
    "Policy",
    "Reply",
    "Request",
    "Sampling",
    "ToolCall",
    "ToolSpec",
    "say",
    "load_run_settings",
    "load_settings",
    "Controller",
    "Episode",
    "AitaiError",
    "JobError",
    "UsageError",
    "WorkerLost",
    "closest",
    "Scores",
    "evaluate",
    "CallTool",
    "Family",
    "Item",
    "Tier",
    "World",
    "read_text",
    "hookimpl",
    "Estimate",
    "Choice",
    "Edit",
    "Grade",
    "JobHost",
    "JobSpec",
    "Parameter",
    "Problem",
    "Rules",
    "Validation",
    "Value",
    "Agent",
    "Backend",
    "Diagnosis",
    "GpuLadder",
    "InnerTrainer",
    "JobFormat",
    "OuterTrainer",
    "Preset",
    "RewardComponent",
    "Rung",
    "Sandbox",
    "Worker",
    "FIRST_NAMES",
    "Observer",
    "Baseline",
    "Cost",
    "EpisodeRecord",
    "StepRecord",
    "installed",
    "Rollout",
    "map_concurrently",
    "roll_out",
    "RunFolder",
    "derive_seed",
    "JobLimits",
    "RunSettings",
    "as_text",
    "ModelInfo",
    "Order",
    "Progress",
    "Result",
    "Training",
    "TrainStep",
    "Work",
    "WorkerProcess",
]
