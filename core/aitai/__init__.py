"""An AI agent learns, by RL, to train other models by RL.

These names are the public API, for users and for plugins. The modules behind them may move.
"""

from aitai.answers import check_answer, final_answer, same_answer
from aitai.api import (
    InvalidJob,
    check_job,
    evaluate_agent,
    measure_baselines,
    new_job,
    plan,
    run,
    run_job,
    teach,
)
from aitai.authoring.checks import FamilyReport, check_family
from aitai.authoring.jsonl import jsonl_family
from aitai.authoring.scaffold import new_family
from aitai.base import Adjustable, Frozen, Settings
from aitai.baseline_cache import cache_folder
from aitai.brief import Brief
from aitai.chat import Message, Policy, Reply, Request, Sampling, ToolCall, ToolSpec, say
from aitai.chat_api import chat_messages, chat_tools
from aitai.cli import options
from aitai.cli import output as terminal
from aitai.cli.watch import watching
from aitai.comparison import Standing, compare
from aitai.concurrency import map_concurrently
from aitai.config import load_run_settings, load_settings
from aitai.controller import Controller
from aitai.earlier_runs import settings_from
from aitai.episode import Episode
from aitai.errors import (
    AitaiError,
    JobError,
    MachineBroken,
    NoStock,
    ReplyLost,
    UsageError,
    WorkerLost,
    closest,
)
from aitai.evaluation import Example, Scores, evaluate
from aitai.excerpt import tools_and_checker
from aitai.family import CallTool, Family, Item, Tier, World
from aitai.files import (
    append_line,
    parse_toml,
    read_lines,
    read_text,
    require_empty,
    write_json,
    write_text,
)
from aitai.fleet import Fleet
from aitai.hookspecs import hookimpl
from aitai.intervals import Estimate, student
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
    Expense,
    GpuLadder,
    InnerTrainer,
    JobFormat,
    JobProcess,
    OuterTrainer,
    Preset,
    Reporter,
    RewardComponent,
    Rung,
    Sandbox,
    Worker,
)
from aitai.money import CapReached, Ledger
from aitai.names import FIRST_NAMES
from aitai.observer import Observer
from aitai.overlap import Overlap
from aitai.planning import Plan
from aitai.pruning import ranked
from aitai.records import Baseline, Charge, Confirmation, Cost, EpisodeRecord, StepRecord
from aitai.registry import installed
from aitai.rescoring import Rescoring, rescore
from aitai.rollout import Rollout, roll_out
from aitai.run_folder import RunFolder
from aitai.running import resume
from aitai.seeds import derive_seed
from aitai.settings import JobLimits, RunSettings
from aitai.setup import Setup
from aitai.toolbox import as_text
from aitai.turn_by_turn import TurnByTurn
from aitai.work import ModelInfo, Order, Progress, Report, Result, Training, TrainStep, Work
from aitai.worker_process import WorkerProcess, read_reports

__all__ = [
    "FIRST_NAMES",
    "Adjustable",
    "Agent",
    "AitaiError",
    "Backend",
    "Baseline",
    "Brief",
    "CallTool",
    "CapReached",
    "Charge",
    "Choice",
    "Confirmation",
    "Controller",
    "Cost",
    "Diagnosis",
    "Edit",
    "Episode",
    "EpisodeRecord",
    "Estimate",
    "Example",
    "Expense",
    "Family",
    "FamilyReport",
    "Fleet",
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
    "Ledger",
    "MachineBroken",
    "Message",
    "ModelInfo",
    "NoStock",
    "Observer",
    "Order",
    "OuterTrainer",
    "Overlap",
    "Parameter",
    "Plan",
    "Policy",
    "Preset",
    "Problem",
    "Progress",
    "Reply",
    "ReplyLost",
    "Report",
    "Reporter",
    "Request",
    "Rescoring",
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
    "Setup",
    "Standing",
    "StepRecord",
    "Tier",
    "ToolCall",
    "ToolSpec",
    "TrainStep",
    "Training",
    "TurnByTurn",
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
    "cache_folder",
    "chat_messages",
    "chat_tools",
    "check_answer",
    "check_family",
    "check_job",
    "closest",
    "compare",
    "derive_seed",
    "evaluate",
    "evaluate_agent",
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
    "options",
    "parse_toml",
    "plan",
    "ranked",
    "read_lines",
    "read_reports",
    "read_text",
    "require_empty",
    "rescore",
    "resume",
    "roll_out",
    "run",
    "run_job",
    "same_answer",
    "say",
    "settings_from",
    "student",
    "teach",
    "terminal",
    "tools_and_checker",
    "watching",
    "write_json",
    "write_text",
]
