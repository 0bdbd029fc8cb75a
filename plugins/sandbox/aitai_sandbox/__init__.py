"""Caps the process that runs a job's code."""

import contextlib
import os
import signal
import site
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

from aitai import Diagnosis, JobLimits, Sandbox, hookimpl

MAX_FILE_BYTES = 64 * 2**20

# All of the user's environment that job code gets, so it never sees a key.
_PASSED_ON = ("PATH", "PYTHONPATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "OPENBLAS_CORETYPE")


class ResourceCaps(Sandbox):
    """A process group with capped memory and file size and a bare environment."""

    name = "rlimit"
    default = True

    @contextlib.contextmanager
    def spawn(
        self, command: Sequence[str], folder: Path, limits: JobLimits, log: IO[bytes] | int
    ) -> Iterator[subprocess.Popen[bytes]]:
        launcher = [sys.executable, "-I", "-S", str(Path(__file__).with_name("launch.py"))]
        caps = [int(limits.memory_gb * 2**30), MAX_FILE_BYTES, os.getpid()]
        process = subprocess.Popen(
            [*launcher, *map(str, caps), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
            cwd=folder,
            env=_environment(folder),
            start_new_session=True,
        )
        with process:
            try:
                yield process
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)

    def diagnose(self) -> list[Diagnosis]:
        caps = "time, memory and file size" if sys.platform == "linux" else "time and file size"
        return [
            Diagnosis(
                subject="sandbox",
                status="warning",
                detail=f"job code has caps on {caps}, but can reach your files and the network",
                fix="Run only jobs that you trust. The built-in agents run only shipped code.",
            )
        ]


def _environment(folder: Path) -> dict[str, str]:
    return {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | {
        "HOME": str(folder),
        "TMPDIR": str(folder),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        # A thread per core would use up the memory cap on a large machine, and slow the trainer.
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }


@hookimpl
def register_sandboxes(register: Callable[[type[Sandbox]], None]) -> None:
    register(ResourceCaps)
