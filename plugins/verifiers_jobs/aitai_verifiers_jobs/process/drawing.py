"""Draws a job's demonstrations, from its function or from its file, and places their faults."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from pydantic_core import from_json

from aitai import Demonstration, Problem, ToolSpec, UsageError, read_text
from aitai_verifiers_jobs.demonstrations import FILE, FUNCTION, Malformed, read
from aitai_verifiers_jobs.process.blame import job_folder, problem_at
from aitai_verifiers_jobs.wire import JobFault

MAX_FILE_BYTES = 50_000_000
_MAX_PROBLEMS = 10


def from_function(
    function: Callable[[], Any], tools: Sequence[ToolSpec], limit: int
) -> Iterator[Demonstration]:
    """The function may yield without end."""
    fix = f"Write def {FUNCTION}(), with no arguments and not async, and yield each one."
    if not inspect.isfunction(function) or inspect.iscoroutinefunction(function):
        raise JobFault(problem_at(function, f"{FUNCTION} is not a plain function", fix))
    values = function()
    if not isinstance(values, Iterable) or isinstance(values, str | Mapping):
        message = f"{FUNCTION}() returns {type(values).__name__}"
        raise JobFault(problem_at(function, message, fix))
    number = 0
    for number, value in enumerate(islice(values, limit), start=1):
        try:
            yield read(value, tools)
        except Malformed as fault:
            message = f"demonstration {number}: {fault}"
            raise JobFault(problem_at(function, message, fault.fix)) from None
    if not number:
        raise JobFault(problem_at(function, f"{FUNCTION}() yields nothing", fix))


def from_file(tools: Sequence[ToolSpec], limit: int) -> list[Demonstration]:
    """Every line is checked, including those past the limit."""
    found: list[Demonstration] = []
    problems: list[Problem] = []
    for number, line in enumerate(_text().split("\n"), start=1):
        if not line.strip():
            continue
        try:
            demonstration = read(_json(line), tools)
        except Malformed as fault:
            problems.append(Problem(file=FILE, line=number, message=str(fault), fix=fault.fix))
            if len(problems) == _MAX_PROBLEMS:
                break
            continue
        if len(found) < limit:
            found.append(demonstration)
    if problems:
        raise JobFault(*problems)
    if not found:
        fix = "Write a demonstration on each line."
        raise JobFault(Problem(file=FILE, message="the file is empty", fix=fix))
    return found


def _text() -> str:
    path = job_folder() / FILE
    if not path.is_file():
        message = "the supervised stage has no demonstrations"
        fix = f"Write them in this file, or yield them from def {FUNCTION}() in job_env.py."
        raise JobFault(Problem(file=FILE, message=message, fix=fix))
    try:
        return read_text(path, MAX_FILE_BYTES)
    except UsageError as error:
        message = str(error).replace(str(path), "the file")
        fix = f"Save at most {MAX_FILE_BYTES:,} bytes of UTF-8."
        raise JobFault(Problem(file=FILE, message=message, fix=fix)) from None


def _json(line: str) -> object:
    try:
        return from_json(line)
    except ValueError as error:
        cause = str(error).replace("line 1 ", "")
        fix = "Write each demonstration as JSON on one line, with no comma after it."
        raise Malformed(f"the line is not JSON: {cause}", fix) from None
