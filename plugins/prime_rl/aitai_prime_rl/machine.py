"""The GPUs and the programs of the machine that this worker is on."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import tenacity

from aitai import AitaiError, MachineBroken
from aitai_prime_rl.settings import REVISION, VLLM, PrimeSettings

PROGRAMS = Path(__file__).with_name("programs")
POLL_SECONDS = 0.2
_OWNER = "AITAI_WORKER_PID"
_FREE_SECONDS = 60
_SLACK_GB = 1.0
_PORTS = range(20_000, 32_000)  # Below those that Linux hands to outgoing connections.

# Reads the files and imports nothing of them, since importing them needs a GPU.
_DIGESTS = """
import hashlib, importlib.metadata, importlib.util, json, pathlib
def digest(package, inside=""):
    spec = importlib.util.find_spec(package)
    roots = [pathlib.Path(p, inside) for p in spec.submodule_search_locations] if spec else []
    files = {p.relative_to(r).as_posix(): hashlib.sha256(p.read_bytes()).hexdigest()
             for r in roots for p in r.rglob("*.py")}
    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()[:16]
vllm = next((d.version for d in importlib.metadata.distributions(name="vllm")), "missing")
print(json.dumps([digest("prime_rl"), digest("verifiers", "v1"), vllm.partition("+")[0]]))
"""


class Gpu(NamedTuple):
    total_gb: float
    used_gb: float


def gpus() -> list[Gpu]:
    """This worker's own, where a machine's are divided among several."""
    query = ["nvidia-smi", "--query-gpu=memory.total,memory.used", "--format=csv,noheader,nounits"]
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        if not visible:
            return []
        query.append(f"--id={visible}")
    try:
        lines = subprocess.check_output(query, text=True, timeout=60).splitlines()
        return [Gpu(*(float(mib) / 1024 for mib in line.split(","))) for line in lines]
    except (OSError, subprocess.SubprocessError, ValueError, TypeError) as error:
        raise MachineBroken(f"nvidia-smi doesn't list its GPUs: {error}") from None


def share_of_gpu(settings: PrimeSettings) -> float:
    """vLLM's `gpu_memory_utilization` for the same number of bytes on any GPU."""
    if not (found := gpus()):
        raise MachineBroken("This worker has no GPU. Check CUDA_VISIBLE_DEVICES.")
    return round(min(0.95, settings.gpu_memory_gb / found[0].total_gb), 3)


def prove(settings: PrimeSettings, count: int) -> None:
    def digests(python: Path | str) -> list[str]:
        found: list[str] = json.loads(subprocess.check_output([python, "-I", "-c", _DIGESTS]))
        return found

    try:
        prime_rl, verifiers, vllm = digests(settings.environment / "bin/python")
    except (OSError, subprocess.SubprocessError):
        raise AitaiError(
            f"{settings.environment} is no Python environment. Check the image."
        ) from None
    if prime_rl != settings.source_digest:
        raise AitaiError(
            f"Its prime-rl is not revision {REVISION}: the source's digest is {prime_rl}, and "
            f"inner_trainers.prime_rl.source_digest is {settings.source_digest}."
        )
    if verifiers != digests(sys.executable)[1]:
        raise AitaiError(
            "Its prime-rl has another revision of verifiers than jobs are validated with."
        )
    if vllm != VLLM:
        raise AitaiError(f"Its vLLM is {vllm}, and not {VLLM}.")
    found = gpus()[:count]
    if len(found) < count or any(gpu.total_gb < settings.gpu_memory_gb for gpu in found):
        sizes = ", ".join(f"{gpu.total_gb:.0f} GB" for gpu in found) or "none"
        raise MachineBroken(
            f"It needs {count} GPUs of {settings.gpu_memory_gb:g} GB, and has {sizes}."
        )
    if any(gpu.total_gb - gpu.used_gb < settings.gpu_memory_gb for gpu in found):
        raise MachineBroken("Something else is using its GPUs' memory.")


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(OSError),
    stop=tenacity.stop_after_attempt(50),
    reraise=True,
)
def free_ports(count: int) -> int:
    """The first of that many in a row."""
    first = random.SystemRandom().choice(_PORTS)
    for port in range(first, first + count):
        socket.create_server(("127.0.0.1", port)).close()
    return first


@contextlib.contextmanager
def running(
    settings: PrimeSettings, command: Sequence[str], log: Path, env: Mapping[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    """A program of prime-rl's environment. Afterwards none of its processes or memory is left."""
    _sweep()  # For a worker that was killed in the middle of a job.
    programs, before = settings.environment / "bin", gpus()
    ours = {
        "PATH": f"{programs}{os.pathsep}{os.environ.get('PATH', '')}",
        "PYTHONPATH": "",
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # As nvidia-smi counts them.
        "VLLM_NO_USAGE_STATS": "1",
        _OWNER: str(os.getpid()),
        "SPT_NOENV": "1",  # Or a process that sets its title would overwrite that mark.
    }
    with log.open("ab") as file:
        process = subprocess.Popen(
            [str(programs / command[0]), *command[1:]],
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            cwd=log.parent,
            env={**os.environ, **ours, **env},
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        _sweep()

        def is_freed() -> bool:
            pairs = zip(gpus(), before, strict=False)
            return all(now.used_gb <= then.used_gb + _SLACK_GB for now, then in pairs)

        if not _within(min(_FREE_SECONDS, settings.start_seconds), is_freed):
            raise MachineBroken("A GPU's memory was not freed after the last program ended.")


def comes_up(
    process: subprocess.Popen[bytes], is_up: Callable[[], bool], settings: PrimeSettings
) -> bool:
    """Waits until a program is up, has ended, or has had its time."""
    _within(settings.start_seconds, lambda: process.poll() is not None or is_up())
    return is_up()


def _within(seconds: float, happens: Callable[[], bool]) -> bool:
    return tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda happened: not happened),
        stop=tenacity.stop_after_delay(seconds),
        wait=tenacity.wait_fixed(POLL_SECONDS),
        retry_error_callback=lambda _: False,
    )(happens)


def _sweep() -> None:
    """Ends what this worker, or one that is gone, has started. torchrun leaves its group."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, ValueError):
            owner = int(process.environ().get(_OWNER, ""))
            if owner == os.getpid() or not psutil.pid_exists(owner):
                process.kill()


def read_metrics(path: Path) -> list[dict[str, Any]]:
    """The whole lines of a file that programs are still writing."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]
