"""Runs workers on this machine, and brings the presets that are sized for it."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from pydantic import Field

import aitai
from aitai import Backend, Diagnosis, Preset, RunSettings, Worker, WorkerProcess, hookimpl

_QUICK_MEMORY_GB = 6


class LocalBackend(Backend):
    """Workers are processes on this machine."""

    name = "local"
    default = True
    preset = "quick"

    class Settings(aitai.Settings):
        threads: int | None = Field(default=None, ge=1)
        """CPU threads for each worker. Default: an equal share of the cores."""

    settings: Settings

    async def start_worker(self, run: RunSettings, log: Path) -> Worker:
        env = dict(os.environ)
        if self.settings.threads or run.pool.workers > 1:
            # Workers that each took every core would all be several times slower.
            share = max(1, (os.cpu_count() or 1) // run.pool.workers)
            env["OMP_NUM_THREADS"] = str(self.settings.threads or share)
        # -P, so that a file in the user's folder can't stand in for a library.
        return await WorkerProcess.start([sys.executable, "-P", "-m", "aitai.worker"], log, env)

    def diagnose(self) -> list[Diagnosis]:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
        enough = memory >= _QUICK_MEMORY_GB
        return [
            Diagnosis(
                subject="this machine",
                status="ok" if enough else "warning",
                detail=f"{os.cpu_count()} cores, {memory:.0f} GB of memory",
                fix="" if enough else f"Preset quick can need {_QUICK_MEMORY_GB} GB.",
            )
        ]


@hookimpl
def register_backends(register: Callable[[type[Backend]], None]) -> None:
    register(LocalBackend)


@hookimpl
def register_presets(register: Callable[[Preset], None]) -> None:
    for path in Path(__file__).with_name("presets").glob("*.toml"):
        register(Preset.from_toml(path))
