"""The trainer's side of the door to a job's code."""

import os
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from aitai import (
    AitaiError,
    Grade,
    JobLimits,
    Message,
    Problem,
    Rollout,
    Sandbox,
    ToolCall,
    ToolSpec,
)
from aitai_verifiers_jobs.source import FILE
from aitai_verifiers_jobs.wire import MAX_LINE_BYTES, Call, JobFault, Response

T = TypeVar("T")

_START_SECONDS = 300
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class HostDied(JobFault):
    """The job's process is gone or stuck, so it can be asked nothing more."""


class Host:
    """A `JobHost`, with three more questions for the probe."""

    def __init__(self, process: subprocess.Popen[bytes], limits: JobLimits) -> None:
        if process.stdin is None or process.stdout is None:
            raise AitaiError("The sandbox gave the job's process no pipes.")
        self._process, self._limits = process, limits
        self._input, self._output = process.stdin, process.stdout

    def load(self, seed: int) -> list[Problem]:
        """Import the job. Returns what would make it differ under verifiers' own runner."""
        return self._ask(list[Problem], "load", seed=seed)

    def tools(self) -> tuple[ToolSpec, ...]:
        return self._ask(tuple[ToolSpec, ...], "tools")

    def load_tasks(self, limit: int) -> int:
        return self._ask(int, "load_tasks", limit=limit)

    def begin(self, task: int) -> tuple[int, tuple[Message, ...]]:
        return self._ask(tuple[int, tuple[Message, ...]], "begin", task=task)

    def call(self, handle: int, call: ToolCall) -> str:
        return self._ask(str, "call", handle=handle, call=call)

    def score(self, handle: int, rollout: Rollout) -> Grade:
        return self._ask(Grade, "score", handle=handle, rollout=rollout)

    def guesses(self, task: int) -> list[str]:
        """Short values in a task's data, one of which is often its answer."""
        return self._ask(list[str], "guesses", task=task)

    def tool_problems(self) -> list[Problem]:
        """Exceptions inside tools so far. The model saw each as an error text."""
        return self._ask(list[Problem], "tool_problems")

    def wait_until_ready(self) -> None:
        self._read("starting", _START_SECONDS)

    def _ask(self, kind: type[T], method: str, **arguments: Any) -> T:
        line = Call(method=method, arguments=arguments).model_dump_json().encode() + b"\n"
        doing = _DOING.get(method, "answering")
        try:
            while line:
                line = line[self._input.write(line) :]
        except BrokenPipeError:
            raise self._died(doing) from None
        try:
            response = Response.model_validate_json(self._read(doing, self._limits.call_seconds))
            if response.problems:
                raise (HostDied if response.fatal else JobFault)(*response.problems)
            value: T = _adapter(kind).validate_python(response.value)
        except ValidationError:
            fix = "Don't write to file descriptors that you didn't open."
            raise _dead(f"the job's process sent nonsense while {doing}", fix) from None
        return value

    def _read(self, doing: str, seconds: float) -> bytes:
        deadline = time.monotonic() + seconds
        line = bytearray()
        with selectors.DefaultSelector() as selector:
            selector.register(self._output, selectors.EVENT_READ)
            while not line.endswith(b"\n"):
                if not selector.select(deadline - time.monotonic()):
                    fix = "Look for a loop that never ends, or do less work there."
                    raise _dead(f"{doing} took more than {seconds:g} s", fix)
                chunk = os.read(self._output.fileno(), 2**16)
                if not chunk:
                    raise self._died(doing)
                line += chunk
                if len(line) > MAX_LINE_BYTES:
                    fix = "Keep prompts and tool results short."
                    raise _dead(f"{doing} gave more than {MAX_LINE_BYTES:,} bytes", fix)
        return bytes(line)

    def _died(self, doing: str) -> HostDied:
        try:
            code = self._process.wait(timeout=2)
            how = f"exited with code {code}" if code >= 0 else f"died ({signal.strsignal(-code)})"
        except subprocess.TimeoutExpired:
            how = "closed its output"
        fix = f"Don't end the process, and stay under {self._limits.memory_gb:g} GB of memory."
        return _dead(f"the job's process {how} while {doing}", fix)


_DOING = {
    "load": f"importing {FILE}",
    "load_tasks": "drawing tasks",
    "begin": "setting a task up",
    "call": "running a tool",
    "score": "scoring a rollout",
}


def _dead(message: str, fix: str) -> HostDied:
    return HostDied(Problem(file=FILE, message=message, fix=fix))


@contextmanager
def start(folder: Path, limits: JobLimits, sandbox: Sandbox, log: Path | None) -> Iterator[Host]:
    """A process on a copy of the job, so that the job can't change what a run has stored."""
    with tempfile.TemporaryDirectory(prefix="aitai-job-", ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        shutil.copytree(folder, scratch / "job", ignore_dangling_symlinks=True)
        log = log or scratch / "log"
        # -P keeps the job's files from shadowing the libraries that the host itself imports.
        command = [sys.executable, "-P", "-m", "aitai_verifiers_jobs.process"]
        with (
            log.open("ab") as file,
            sandbox.spawn(command, scratch / "job", limits, file) as process,
        ):
            host = Host(process, limits)
            try:
                host.wait_until_ready()
            except HostDied as error:
                # No job code has run yet, so this isn't the job's fault.
                last = log.read_text(errors="replace").strip().rpartition("\n")[2]
                cause = last or error.problems[0].message
                raise AitaiError(f"The process for job code doesn't start: {cause}") from None
            yield host
