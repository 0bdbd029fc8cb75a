"""Runs workers on this machine, and brings the presets that are sized for it."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

import aitai
from aitai import (
    Backend,
    Diagnosis,
    Order,
    Preset,
    Progress,
    Result,
    RunPlugins,
    RunSettings,
    Worker,
    WorkerProcess,
    hookimpl,
)
from aitai_backend_local.gpus import GpuShares, visible_gpus

_QUICK_MEMORY_GB = 6
# -P, so that a file in the user's folder can't stand in for a library.
_WORKER = (sys.executable, "-P", "-m", "aitai.worker")


@dataclass(eq=False)
class _GpuWorker:
    """A worker whose GPUs are free for the next one once it has stopped."""

    process: Worker
    shares: GpuShares
    share: str

    async def run(self, order: Order, on_progress: Callable[[Progress], None]) -> Result:
        return await self.process.run(order, on_progress)

    async def stop(self) -> None:
        try:
            await self.process.stop()
        finally:
            self.shares.give_back(self.share)


class LocalBackend(Backend):
    """Workers are processes on this machine, each with its own GPU if there are several."""

    name = "local"
    default = True
    preset = "quick"

    class Settings(aitai.Settings):
        threads: int | None = Field(default=None, ge=1)
        """CPU threads for each worker. Default: an equal share of the cores."""

    settings: Settings
    _gpus: GpuShares | None = None

    async def start_worker(self, run: RunSettings, log: Path) -> Worker:
        env = dict(os.environ)
        if self.settings.threads or run.pool.workers > 1:
            # Workers that each took every core would all be several times slower.
            cores = max(1, (os.cpu_count() or 1) // run.pool.workers)
            env["OMP_NUM_THREADS"] = str(self.settings.threads or cores)
        if run.pool.workers > 1 and self._gpus is None:
            self._gpus = GpuShares(visible_gpus(), RunPlugins(run).inner_trainer.gpus)
        if not (self._gpus and (share := self._gpus.take())):
            return await WorkerProcess.start(_WORKER, log, env)
        if "CUDA_VISIBLE_DEVICES" not in env:
            env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # So that CUDA numbers them as nvidia-smi did.
        env["CUDA_VISIBLE_DEVICES"] = share
        try:
            return _GpuWorker(await WorkerProcess.start(_WORKER, log, env), self._gpus, share)
        except BaseException:
            self._gpus.give_back(share)
            raise

    def diagnose(self) -> list[Diagnosis]:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
        enough = memory >= _QUICK_MEMORY_GB
        detail = f"{os.cpu_count()} cores, {memory:.0f} GB of memory"
        if (gpus := len(visible_gpus())) > 1:
            detail += f", {gpus} GPUs, which pool.workers deals out"
        return [
            Diagnosis(
                subject="this machine",
                status="ok" if enough else "warning",
                detail=detail,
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
