"""What backends that rent machines share: the GPU ladder, the estimate, and the last sweep."""

import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from statistics import fmean
from typing import Annotated, ClassVar

from packaging.version import Version
from pydantic import Field

from aitai import (
    Adjustable,
    AitaiError,
    Expense,
    Fleet,
    NoStock,
    RunPlugins,
    RunSettings,
    Worker,
    WorkerLost,
)
from aitai_backend_ssh.checklist import Checklist
from aitai_backend_ssh.connection import Host
from aitai_backend_ssh.machines import Machine, Offer, Rental
from aitai_backend_ssh.remote import RemoteBackend, TooDear
from aitai_backend_ssh.settings import RemoteSettings

IMAGE_VARIABLES = (
    "PATH",
    "LD_LIBRARY_PATH",
    "CUDA_HOME",
    "UCX_HOME",
    "HF_HUB_ETAG_TIMEOUT",
    "HF_HUB_DOWNLOAD_TIMEOUT",
)
"""What an image sets up for CUDA and Python, and a login lacks. No key of the cloud is among it."""

_BUSY_SHARE, _BUSY_WITH_OVERLAP = 0.7, 0.9
_START_MINUTES = 10
_SCORING_MINUTES = 3
_CUDA_OF_TORCH = "13.0"  # What the wheels that a replica installs are built for.


class CloudSettings(RemoteSettings):
    image: str = ""
    """The container image. Default: the inner trainer's, or else prime-rl's."""
    min_cuda: Annotated[str, Adjustable] = Field(default="", pattern=r"^(\d+\.\d+)?$")
    """The oldest CUDA that a host may have. Default: the inner trainer's, or else 13.0."""
    boot_minutes: Annotated[float, Adjustable] = Field(default=30.0, gt=0)
    """A machine that can't be logged in to by then is given up. It first pulls the image."""
    disk_gb: Annotated[int, Adjustable] = Field(default=80, ge=10)
    """For the image, the worker's libraries and the models."""
    minutes_per_job: Annotated[float, Adjustable] = Field(default=17.0, gt=0)
    """For the estimate and the reserve only."""


class CloudBackend(RemoteBackend):
    preset = "full"
    Settings = CloudSettings
    settings: CloudSettings
    proves_first = True
    default_image: ClassVar[str] = ""
    """For an inner trainer that names no image."""

    @abstractmethod
    async def rentals(self) -> list[Rental]:
        """Every machine on the account that aitai made, for any run."""

    @abstractmethod
    async def end(self, rental: Rental) -> None:
        """Terminate it. One that is already gone is no error."""

    def offers(self) -> Sequence[Offer]:
        return _offers(self.fleet.settings)

    async def destroy(self, machine: Machine) -> None:
        if machine.id:
            await self.end(Rental(name=machine.name, id=machine.id, status=""))
            return
        for rental in await self.rentals():
            if rental.name == machine.name:
                await self.end(rental)

    def missing(self, run: RunSettings) -> list[str]:
        uncapped = [
            rung.gpu for rung in RunPlugins(run).gpu_ladder.rungs() if not rung.max_usd_per_hour
        ]
        return super().missing(run) + [
            f"The rung {gpu} needs a max_usd_per_hour." for gpu in uncapped
        ]

    def hourly_price(self, offers: Sequence[Offer]) -> tuple[float, str]:
        """What a machine is expected to cost, for the estimate, and where that figure is from."""
        return fmean(offer.usd_per_hour for offer in offers), "the mean of the ladder's ceilings"

    def estimate(self, run: RunSettings, episodes: int) -> list[Expense]:
        price, source = self.hourly_price(_offers(run))
        minutes = min(self.settings.minutes_per_job, run.job.max_seconds / 60)
        machines = max(1, min(run.pool.workers, episodes))
        scorings = len(run.families) * len(run.job.models) + _final_scorings(run)
        scorings += episodes * run.episode.pilots  # Pilots share their episode's training.
        assumed = [
            f"every episode trains for {minutes:g} minutes",
            f"{scorings:,} more scoring(s) take {_SCORING_MINUTES} each",
            f"a machine takes {_START_MINUTES} to start",
        ]
        rented = episodes * minutes + scorings * _SCORING_MINUTES
        if machines > 1:
            share = _BUSY_WITH_OVERLAP if run.overlap and run.steps > 1 else _BUSY_SHARE
            rented /= share
            assumed.append(f"{machines} machines are busy {share:.0%} of the time")
        assumed.append(f"and an hour costs ${price:.2f}, {source}")
        hours = (rented + machines * _START_MINUTES) / 60
        what = f"{hours:,.1f} hours on {self.name}"
        return [Expense(what=what, usd=hours * price, assumptions=", ".join(assumed))]

    @asynccontextmanager
    async def session(self, fleet: Fleet) -> AsyncIterator[Sequence[tuple[Worker, str | None]]]:
        run = fleet.settings
        jobs = run.held_out.episodes * len(run.held_out.families) if run.held_out.every else 0
        minutes = jobs * self.settings.minutes_per_job + _final_scorings(run) * _SCORING_MINUTES
        if minutes and fleet.folder.info.checkpoints is None:
            price = max(offer.usd_per_hour for offer in _offers(run))
            fleet.ledger.reserve = price * (minutes / 60 + self.first_job_hours(run))
        async with super().session(fleet) as adopted:
            yield adopted

    def why_no_machine(self, refusals: Sequence[AitaiError]) -> AitaiError:
        error = super().why_no_machine(refusals)
        too_dear = [refusal for refusal in refusals if isinstance(refusal, TooDear)]
        if not too_dear:
            return error
        ladder = RunPlugins(self.fleet.settings).gpu_ladder.name
        message = f"{error} To pay more, raise max_usd_per_hour in gpu_ladders.{ladder}.rungs."
        # Stock comes and goes within minutes, and prices don't, so they aren't waited for.
        hopeless = len(too_dear) == len(refusals) and not self.machines.living
        return AitaiError(message) if hopeless else NoStock(message)

    async def prepare(self, host: Host, checklist: Checklist) -> None:
        """Not every cloud can be asked for a CUDA. With an old one, torch would use the CPU."""
        said = await host.run("nvidia-smi 2> /dev/null || true")
        if found := re.search(r"CUDA Version: *(\d+\.\d+)", said.decode(errors="replace")):
            with checklist.timed(f"its driver has CUDA {self.least_cuda} or later"):
                if Version(found[1]) < Version(self.least_cuda):
                    raise WorkerLost(
                        f"Its driver has CUDA {found[1]}, and backends.{self.name}.min_cuda "
                        f"is {self.least_cuda}."
                    )

    @property
    def least_cuda(self) -> str:
        trainer = RunPlugins(self.fleet.settings).inner_trainer
        return self.settings.min_cuda or trainer.least_cuda or _CUDA_OF_TORCH

    @property
    def image(self) -> str:
        trainer = RunPlugins(self.fleet.settings).inner_trainer
        return self.settings.image or trainer.image or self.default_image

    async def clear_up(self) -> None:
        """A request that timed out may have made a machine after all, even a while later."""
        await super().clear_up()
        try:
            for rental in await self.rentals() if self.machines.asked else ():
                if self.machines.belongs(rental.name):
                    await self.end(rental)
        except AitaiError as error:
            self.fleet.warn(f"Warning: couldn't look for leftovers: {error} Try `aitai pods list`.")


def _offers(run: RunSettings) -> list[Offer]:
    plugins = RunPlugins(run)
    return [
        Offer(
            gpu=rung.gpu,
            count=(count := min(rung.count, plugins.inner_trainer.gpus)),
            usd_per_hour=(rung.max_usd_per_hour or 0) * count / rung.count,
        )
        for rung in plugins.gpu_ladder.rungs()
    ]


def _final_scorings(run: RunSettings) -> int:
    """For each family, its best model and each base model, on the sealed set."""
    if not (run.agent and run.evaluation.confirm):
        return 0
    return len(run.families) * (len(run.job.models) + 1)
