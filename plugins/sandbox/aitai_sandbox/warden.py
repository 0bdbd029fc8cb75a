"""The parent of a job's process. It passes its output on, checks its caps, and ends it.

It does so when its socket to the trainer closes, so also when the trainer is killed.
"""

import contextlib
import ctypes
import os
import select
import signal
import socket
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import NoReturn

import psutil

from aitai_sandbox import broker, mechanisms
from aitai_sandbox.plan import Ending, Plan

MAX_THREADS = 64
MAX_NEW_FILES = 2_000
_MAX_PATH = 1024
_CHECK_SECONDS = 0.1
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


class Warden:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._limits = plan, plan.limits
        self._files, self._bytes = _measure(plan.folder)
        self._printed = 0
        self._code: int | None = None
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # What leaves its parent stays within reach.
        self._output, printing = os.pipe()
        parent = os.getpid()
        ours, theirs = socket.socketpair()
        self._pid = os.fork()
        if not self._pid:
            _become_job(plan, printing, theirs, parent)
        theirs.close()
        if plan.mechanism == "broker":
            threading.Thread(target=broker.Broker(plan).serve, args=[ours], daemon=True).start()
        else:
            ours.close()
        for descriptor in (printing, 0, 1):
            os.close(descriptor)
        os.set_blocking(self._output, False)

    def keep(self, control: socket.socket) -> Ending:
        breach, checked, trainer = None, time.monotonic(), control.fileno()
        try:
            while not breach and not self._exited():
                ready = select.select([trainer, self._output], [], [], _CHECK_SECONDS)[0]
                if ready == [self._output] and not self._pass_output_on():
                    time.sleep(0.005)  # It is closed: the process is ending, or says no more.
                if trainer in ready or time.monotonic() > checked + _CHECK_SECONDS:
                    breach, checked = self._breach(), time.monotonic()
                if trainer in ready:
                    break
            killed = self._code == -signal.SIGKILL
        finally:
            self._end_all()
        while self._pass_output_on():
            pass
        return Ending(code=self._code or 0, breach=breach or self._breach(), killed=killed)

    def _exited(self) -> bool:
        if self._code is None and (found := os.waitpid(self._pid, os.WNOHANG))[0]:
            self._code = os.waitstatus_to_exitcode(found[1])
        return self._code is not None

    def _pass_output_on(self) -> bool:
        try:
            chunk = os.read(self._output, 2**16)
        except BlockingIOError:
            return False
        room = max(0, int(self._limits.output_mb * 2**20) - self._printed)
        with contextlib.suppress(OSError):  # A log that can't be written is no fault of the job.
            os.write(2, chunk[:room])
        self._printed += len(chunk)
        return bool(chunk)

    def _processes(self) -> list[psutil.Process]:
        if self._plan.mechanism not in ("landlock", "broker"):
            return psutil.Process().children(recursive=True)
        # It can start no other, and looking for them is slow on a busy machine.
        return [psutil.Process(self._pid)] if self._code is None else []

    def _breach(self) -> str | None:
        limits = self._limits
        if self._printed > limits.output_mb * 2**20:
            return f"printed more than {limits.output_mb:g} MB"
        threads = memory = unnamed = 0
        for process in self._processes():
            with contextlib.suppress(psutil.Error):
                threads += process.num_threads()
                memory += process.memory_info().rss
                unnamed += _deleted_but_open(process.pid)
        if threads > MAX_THREADS:
            return f"ran more than {MAX_THREADS} threads or processes"
        if memory > limits.memory_gb * 2**30:
            return f"used more than {limits.memory_gb:g} GB of memory"
        try:
            files, size = _measure(self._plan.folder, self._files + MAX_NEW_FILES)
        except OSError:
            return "made a folder that is nested too deeply or can't be read"
        if files > self._files + MAX_NEW_FILES:
            return f"made more than {MAX_NEW_FILES:,} files"
        if size + unnamed - self._bytes > limits.disk_mb * 2**20:
            return f"wrote more than {limits.disk_mb:g} MB to disk"
        return None

    def _end_all(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGKILL)
        while processes := self._processes():
            for process in processes:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            with contextlib.suppress(ChildProcessError):
                pid, status = os.wait()
                if pid == self._pid:
                    self._code = os.waitstatus_to_exitcode(status)


def _become_job(plan: Plan, output: int, channel: socket.socket, parent: int) -> NoReturn:
    code = 1
    try:
        os.setsid()
        os.dup2(output, 2)
        os.dup2(channel.detach(), broker.CHANNEL)
        os.closerange(broker.CHANNEL + 1, 2**16)
        if plan.mechanism != "broker":
            os.close(broker.CHANNEL)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() == parent:
            mechanisms.enter(plan)
            code = 0
    except SystemExit as end:
        code = end.code if isinstance(end.code, int) else int(end.code is not None)
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _measure(folder: Path, most: float = float("inf")) -> tuple[int, int]:
    """The entries beneath a folder, and their bytes. It stops counting past `most`."""
    files, size, folders = 0, 0, [str(folder)]
    while folders and files <= most:
        if len(folders[-1]) > len(str(folder)) + _MAX_PATH:
            raise OSError("too deep")
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            for entry in list(os.scandir(folders.pop())):
                with contextlib.suppress(FileNotFoundError):
                    files, size = files + 1, size + entry.stat(follow_symlinks=False).st_size
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
    return files, size


def _deleted_but_open(pid: int) -> int:
    sizes = {}
    with contextlib.suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                if not (status := descriptor.stat()).st_nlink:
                    sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def serve(control: socket.socket, plan: Plan) -> int:
    ending = Warden(plan).keep(control)
    with contextlib.suppress(OSError):
        control.sendall(ending.model_dump_json().encode() + b"\n")
    return ending.code


def read_plan(control: socket.socket) -> Plan:
    with control.makefile("rb") as file:
        return Plan.model_validate_json(file.readline())


if __name__ == "__main__":
    channel = socket.socket(fileno=int(sys.argv[1]))
    exit_code = serve(channel, read_plan(channel))
    if exit_code < 0:  # Ends as the job's process did, since it stands for it in a `Popen`.
        with contextlib.suppress(OSError):
            signal.signal(-exit_code, signal.SIG_DFL)
        os.kill(os.getpid(), -exit_code)
    os._exit(exit_code)
