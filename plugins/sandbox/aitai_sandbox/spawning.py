"""The trainer's side: starts a warden, and turns its report into blame."""

import contextlib
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import IO, Any

from aitai import JobError, JobProcess, WorkerLost
from aitai_sandbox.plan import Ending, Plan, bare_environment

_END_SECONDS = 60


class _Link:
    """The socket to one warden."""

    def __init__(self, control: socket.socket) -> None:
        self._control, self._received = control, b""

    def send(self, plan: Plan) -> None:
        self._control.sendall(plan.model_dump_json().encode() + b"\n")

    def ending(self, timeout: float | None) -> Ending:
        self._control.settimeout(timeout)
        with contextlib.suppress(ConnectionError):
            while not self._received.endswith(b"\n") and (chunk := self._control.recv(4096)):
                self._received += chunk
        if not self._received:
            return Ending(code=-9, killed=True)
        return Ending.model_validate_json(self._received)

    @contextlib.contextmanager
    def running(self, plan: Plan) -> Iterator[None]:
        """The warden knows better than the body why a process stopped answering."""
        try:
            with contextlib.suppress(ConnectionError):
                self.send(plan)
            yield
        except BaseException as error:
            ending = self._end()
            if isinstance(error, JobError):
                _blame(ending)
            raise
        _blame(self._end())

    def _end(self) -> Ending:
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)
        try:
            return self.ending(_END_SECONDS)
        except TimeoutError:
            raise WorkerLost("The job's process doesn't end.") from None


def _blame(ending: Ending) -> None:
    if ending.breach:
        raise JobError(f"the job's code {ending.breach}") from None
    if ending.killed:
        raise WorkerLost("The job's process was killed, perhaps for lack of memory.") from None


def _forks(plan: Plan) -> bool:
    """The other mechanisms start a program, so they can't take over a process that is warm."""
    return sys.platform == "linux" and plan.mechanism in ("landlock", "broker", "rlimit")


def import_early(plan: Plan) -> None:
    """Has the nursery import the plan's module, and run nothing."""
    if _forks(plan):
        ours, theirs = socket.socketpair()
        with ours, theirs, contextlib.suppress(ConnectionError):
            _NURSERY.hand_over([theirs.fileno()])
            _Link(ours).send(plan)


def of_module(plan: Plan, log: IO[bytes] | int) -> AbstractContextManager[JobProcess]:
    if _forks(plan):
        return _warm(plan, log)
    command = (sys.executable, "-P", "-m", plan.module)
    return cold(plan.model_copy(update={"command": command, "module": ""}), log)


@contextlib.contextmanager
def cold(plan: Plan, log: IO[bytes] | int) -> Iterator[subprocess.Popen[bytes]]:
    ours, theirs = socket.socketpair()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ours, _start("warden", theirs, stderr=log, **pipes) as process, _Link(ours).running(plan):
        yield process


class _Forked:
    """A `JobProcess` that is no child of ours."""

    def __init__(self, stdin: IO[bytes], stdout: IO[bytes], link: _Link) -> None:
        self.stdin, self.stdout, self._link = stdin, stdout, link

    def wait(self, timeout: float | None = None) -> int:
        try:
            return self._link.ending(timeout).code
        except TimeoutError:
            raise subprocess.TimeoutExpired("the job's process", timeout or 0) from None


@contextlib.contextmanager
def _warm(plan: Plan, log: IO[bytes] | int) -> Iterator[JobProcess]:
    ours, theirs = socket.socketpair()
    (its_input, feed), (drain, its_output) = os.pipe(), os.pipe()
    if not isinstance(log, int):
        log = log.fileno()
    its_log = os.dup(log) if log >= 0 else os.open(os.devnull, os.O_WRONLY)
    with ours, os.fdopen(feed, "wb", 0) as stdin, os.fdopen(drain, "rb", 0) as stdout:
        descriptors = [its_input, its_output, its_log, theirs.detach()]
        try:
            _NURSERY.hand_over(descriptors)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        link = _Link(ours)
        with link.running(plan):
            yield _Forked(stdin, stdout, link)


class _Nursery:
    """Started on first use, and again if it has died. It ends when this process does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[socket.socket, subprocess.Popen[bytes]] | None = None

    def hand_over(self, descriptors: list[int]) -> None:
        with self._lock:
            if self._running:
                with contextlib.suppress(ConnectionError):
                    socket.send_fds(self._running[0], [b"."], descriptors)
                    return
                self._running[0].close()
                self._running[1].wait()
            ours, theirs = socket.socketpair()
            silent = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            self._running = ours, _start("nursery", theirs, **silent)
            socket.send_fds(ours, [b"."], descriptors)


_NURSERY = _Nursery()


def _start(program: str, channel: socket.socket, **streams: Any) -> subprocess.Popen[bytes]:
    with channel:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", f"aitai_sandbox.{program}", str(channel.fileno())],
            pass_fds=[channel.fileno()],
            bufsize=0,
            cwd="/",
            env=bare_environment(),
            start_new_session=True,
            **streams,
        )
