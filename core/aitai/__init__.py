"""An AI agent learns, by RL, to train other models by RL.

These names are the public API, for users and for plugins. The modules behind them may move.
"""

from aitai.api import (
    InvalidJob,
    check_job,
    evaluate_agent,
    export_family,
    measure_baselines,
    new_job,
    plan,
    run,
    run_job,
    run_seeds,
    teach,
)
from aitai.authoring.checks import FamilyReport, check_family
from aitai.authoring.scaffold import new_family
from aitai.base.concurrency import cancel, map_concurrently
from aitai.base.errors import (
    AitaiError,
    JobError,
    MachineBroken,
    NeedsUser,
    NoStock,
    OutOfMemory,
    Preempted,
    ReplyLost,
    UsageError,
    WorkerLost,
    closest,
    explain,
    suggest,
)
from aitai.base.files import (
    append_line,
    cache_folder,
    parse_python,
    parse_toml,
    read_lines,
    read_text,
    require_empty,
    write_bytes,
    write_json,
    write_text,
)
from aitai.base.intervals import Estimate, student
from aitai.base.models import Adjustable, Frozen, Settings
from aitai.base.seeds import derive_seed
from aitai.chat.completions import chat_messages, chat_tools
from aitai.chat.guarded_tool import GuardedTool, as_text
from aitai.chat.lengths import estimate_tokens
from aitai.chat.messages import (
    Message,
    PaidPolicy,
    Policy,
    Reply,
    Request,
    Sampling,
    ToolCall,
    ToolSpec,
    say,
)
from aitai.chat.rollout import Rollout, roll_out
from aitai.chat.syntax import Syntax, ToolCalls
from aitai.chat.syntax_choice import syntax_for
from aitai.chat.toolbox import RawTool
from aitai.cli import options
from aitai.cli.display import output as terminal
from aitai.cli.display.watch import watching
from aitai.controller.controller import Controller
from aitai.controller.earlier_runs import settings_from
from aitai.controller.launch import resume
from aitai.controller.observer import Observer
from aitai.controller.planning import Plan
from aitai.controller.rescoring import Rescoring, rescore
from aitai.controller.screening import screen
from aitai.controller.step_pipeline import StepPipeline
from aitai.controller.turn_by_turn import TurnByTurn
from aitai.episodes.driving import DrivingAgent
from aitai.episodes.open_episode import OpenEpisode
from aitai.episodes.pilot_result import PilotResult
from aitai.episodes.tool_preview import episode_tools
from aitai.families.answers import check_answer, final_answer, same_answer
from aitai.families.excerpt import files_beside_tools, tools_and_checker
from aitai.families.family import CallTool, Family, Item, Solution, Split, Tier, World
from aitai.families.item_score import item_score
from aitai.families.jsonl import jsonl_family
from aitai.families.names import FIRST_NAMES
from aitai.families.portable import write_runtime
from aitai.families.scoring import Example, Scores, Verdict, evaluate, judge_rollout
from aitai.families.task_file import files_beside
from aitai.jobs.advantages import group_advantages
from aitai.jobs.blame import result_of
from aitai.jobs.brief import Brief, Episode
from aitai.jobs.choice import Choice, Edit, NumberRange
from aitai.jobs.job import (
    Demonstration,
    Grade,
    JobHost,
    JobSpec,
    Parameter,
    Problem,
    Rules,
    Submission,
    Validation,
    Value,
)
from aitai.jobs.work import (
    KeptRollout,
    ModelInfo,
    Order,
    Progress,
    Result,
    Training,
    TrainStep,
    Usage,
    Work,
    WorkerMessage,
)
from aitai.plugins.fleet import Fleet
from aitai.plugins.hookspecs import hookimpl
from aitai.plugins.interfaces import (
    Agent,
    Backend,
    Diagnosis,
    EpisodeTool,
    Expense,
    FamilySource,
    GpuLadder,
    InnerTrainer,
    JobFormat,
    JobProcess,
    OuterTrainer,
    PaidWorker,
    Plugin,
    Preset,
    Reporter,
    RewardComponent,
    Rung,
    Sandbox,
    TaskReader,
    Worker,
)
from aitai.plugins.registry import installed
from aitai.plugins.run_control import RunControl
from aitai.plugins.run_plugins import RunPlugins
from aitai.plugins.settings_layers import load_run_settings, load_settings
from aitai.pool.worker_process import WorkerProcess, read_worker_messages
from aitai.settings import JobLimits, RunSettings, Stage, TaskSettings
from aitai.store.comparison import CheckpointSummary, compare
from aitai.store.ledger import CapReached, Ledger
from aitai.store.pruning import ranked
from aitai.store.records import (
    Baseline,
    Charge,
    Confirmation,
    Cost,
    EpisodeRecord,
    EvaluationNote,
    Outcome,
    PilotRecord,
    RunInfo,
    RunKind,
    StepRecord,
)
from aitai.store.run_folder import RunFolder
from aitai.store.screening import Screened
from aitai.store.seed_spread import SeedFigure, across_seeds
from aitai.store.task_copy import task_files, with_task_in
from aitai.store.verdict import TeachVerdict, teach_verdict

# Earlier names, which keep working.
Overlap = StepPipeline
Report = WorkerMessage
Setup = RunPlugins
Standing = CheckpointSummary
read_reports = read_worker_messages

__all__ = [  # noqa: RUF022 (in the order of docs/api.md)
    # Start here
    "load_settings",
    "load_run_settings",
    "teach",
    "run",
    "run_seeds",
    "resume",
    "evaluate_agent",
    "plan",
    "measure_baselines",
    "screen",
    "export_family",
    "new_job",
    "check_job",
    "run_job",
    "rescore",
    "compare",
    "across_seeds",
    "SeedFigure",
    "Screened",
    "teach_verdict",
    "settings_from",
    "RunFolder",
    "Observer",
    "AitaiError",
    "UsageError",
    # What a run stores
    "RunInfo",
    "RunKind",
    "EpisodeRecord",
    "Outcome",
    "StepRecord",
    "Baseline",
    "Confirmation",
    "TeachVerdict",
    "Scores",
    "Verdict",
    "Example",
    "Estimate",
    "TrainStep",
    "Usage",
    "Cost",
    "Charge",
    "EvaluationNote",
    "CheckpointSummary",
    "Plan",
    "Rescoring",
    "RunSettings",
    "JobLimits",
    "Stage",
    "PilotRecord",
    # For a family
    "Family",
    "Item",
    "Tier",
    "RawTool",
    "judge_rollout",
    "World",
    "Split",
    "CallTool",
    "Solution",
    "check_family",
    "FamilyReport",
    "new_family",
    "jsonl_family",
    "TaskReader",
    "FamilySource",
    "TaskSettings",
    # For every plugin
    "hookimpl",
    "group_advantages",
    "Plugin",
    "Settings",
    "Adjustable",
    "Frozen",
    "Diagnosis",
    "Expense",
    "Preset",
    "RunPlugins",
    "installed",
    # For a reward or a reporter
    "RewardComponent",
    "Reporter",
    # For an agent
    "Agent",
    "Brief",
    "Rules",
    "Choice",
    "Edit",
    "NumberRange",
    "OpenEpisode",
    "PilotResult",
    "Submission",
    "Policy",
    "PaidPolicy",
    "Request",
    "Reply",
    "Message",
    "ToolCall",
    "ToolCalls",
    "ToolSpec",
    "Sampling",
    "ReplyLost",
    "DrivingAgent",
    "EpisodeTool",
    "episode_tools",
    # For an outer trainer
    "OuterTrainer",
    "RunControl",
    "Episode",
    "TurnByTurn",
    "StepPipeline",
    "Controller",
    "Ledger",
    "CapReached",
    # For an inner trainer
    "InnerTrainer",
    "Training",
    "JobHost",
    "JobSpec",
    "Parameter",
    "Value",
    "Demonstration",
    "Rollout",
    "Grade",
    "ModelInfo",
    "JobError",
    "OutOfMemory",
    "MachineBroken",
    "NeedsUser",
    "KeptRollout",
    # For a job format or a sandbox
    "JobFormat",
    "Validation",
    "Problem",
    "InvalidJob",
    "Sandbox",
    "JobProcess",
    # For a backend
    "Backend",
    "Worker",
    "PaidWorker",
    "WorkerProcess",
    "Fleet",
    "Work",
    "Order",
    "Progress",
    "Result",
    "WorkerMessage",
    "result_of",
    "read_worker_messages",
    "WorkerLost",
    "Preempted",
    "NoStock",
    "GpuLadder",
    "Rung",
    # Helpers
    "FIRST_NAMES",
    "append_line",
    "as_text",
    "GuardedTool",
    "estimate_tokens",
    "Syntax",
    "syntax_for",
    "write_runtime",
    "task_files",
    "with_task_in",
    "files_beside_tools",
    "files_beside",
    "cache_folder",
    "chat_messages",
    "chat_tools",
    "check_answer",
    "closest",
    "suggest",
    "explain",
    "derive_seed",
    "evaluate",
    "final_answer",
    "item_score",
    "map_concurrently",
    "cancel",
    "options",
    "parse_toml",
    "ranked",
    "read_lines",
    "read_text",
    "require_empty",
    "roll_out",
    "same_answer",
    "say",
    "student",
    "terminal",
    "tools_and_checker",
    "watching",
    "write_bytes",
    "write_json",
    "write_text",
    "parse_python",
    # Earlier names
    "Overlap",
    "Report",
    "Setup",
    "Standing",
    "read_reports",
]
