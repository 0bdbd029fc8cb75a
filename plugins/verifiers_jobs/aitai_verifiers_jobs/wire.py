"""The lines that pass between a `JobHost` and its process: one request, then one response."""

from typing import Any, Literal

from pydantic import Field

from aitai import Frozen, JobError, Problem

MAX_LINE_BYTES = 8 * 2**20
MAX_REWARD = 1e9


class Call(Frozen):
    method: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class Response(Frozen):
    value: Any = None
    problems: tuple[Problem, ...] = ()
    fatal: bool = False
    """The process can answer nothing more."""


class Contents(Frozen):
    """What a job has to train on."""

    taskset: bool
    demonstrations: Literal["", "job_env.py", "data/demonstrations.jsonl"]
    """The file that they come from, if any."""


class JobFault(JobError):
    """A job's code failed, at places that can be named."""

    def __init__(self, *problems: Problem) -> None:
        first = problems[0]
        super().__init__(f"{first.place}: {first.message}")
        self.problems = problems
