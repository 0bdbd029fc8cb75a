"""What backends that rent machines share: the GPU ladder, the estimate, and the last sweep."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from statistics import fmean
from typing import Annotated

from pydantic import Field

from aitai import Adjustable, AitaiError, Expense, Fleet, RunSettings, Setup, Worker
from aitai_backend_ssh.machines import Machine, Offer, Rental
from aitai_backend_ssh.remote import RemoteBackend, RemoteSettings

_BUSY_SHARE, _BUSY_WITH_OVERLAP = 0.7, 0.9
_START_MINUTES = 10
_SCORING_MINUTES = 3


class CloudSettings(RemoteSettings):
    image: str = ""
    """The container image. Default: prime-rl's own, at the pinned revision."""
    disk_gb: Annotated[int, Adjustable] = Field(default=80, ge=10)
    """For the image, the worker's libraries and the models."""
    minutes_per_job: Annotated[float, Adjustable] = Field(default=17.0, gt=0)
    """For the estimate and the reserve only."""


class CloudBackend(RemoteBackend):
    preset = "full"
    Settings = CloudSettings
    settings: CloudSettings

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
        uncapped = [rung.gpu for rung in Setup(run).gpu_ladder.rungs() if not rung.max_usd_per_hour]
        return super().missing(run) + [
            f"The rung {gpu} needs a max_usd_per_hour." for gpu in uncapped
        ]

    def estimate(self, run: RunSettings, episodes: int) -> list[Expense]:
        price = fmean(offer.usd_per_hour for offer in _offers(run))
        minutes = min(self.settings.minutes_per_job, run.job.max_seconds / 60)
        machines = max(1, min(run.pool.workers, episodes))
        scorings = len(run.families) * len(run.job.models) + _final_scorings(run)
        busy = episodes * minutes + scorings * _SCORING_MINUTES
        share = _BUSY_WITH_OVERLAP if run.overlap and run.steps > 1 else _BUSY_SHARE
        hours = (busy / (share if machines > 1 else 1) + machines * _START_MINUTES) / 60
        assumed = (
            f"every episode trains for {minutes:g} minutes, {scorings} more scorings take "
            f"{_SCORING_MINUTES} each, {machines} machine(s) take {_START_MINUTES} to start"
            + f" and are busy {share:.0%} of the time" * (machines > 1)
            + f", and they cost ${price:.2f} an hour, the mean of the ladder's ceilings"
        )
        return [
            Expense(
                what=f"{hours:,.1f} hours on {self.name}", usd=hours * price, assumptions=assumed
            )
        ]

    @asynccontextmanager
    async def session(self, fleet: Fleet) -> AsyncIterator[Sequence[tuple[Worker, str | None]]]:
        run = fleet.settings
        jobs = run.held_out.episodes * len(run.held_out.families) * bool(run.held_out.every)
        minutes = jobs * self.settings.minutes_per_job + _final_scorings(run) * _SCORING_MINUTES
        if minutes and fleet.folder.info.checkpoints is None:
            price = max(offer.usd_per_hour for offer in _offers(run))
            fleet.ledger.reserve = price * (minutes / 60 + self.first_job_hours(run))
        async with super().session(fleet) as adopted:
            yield adopted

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
    setup = Setup(run)
    return [
        Offer(
            gpu=rung.gpu,
            count=(count := min(rung.count, setup.inner_trainer.gpus)),
            usd_per_hour=(rung.max_usd_per_hour or 0) * count / rung.count,
        )
        for rung in setup.gpu_ladder.rungs()
    ]


def _final_scorings(run: RunSettings) -> int:
    confirms = bool(run.agent) and run.evaluation.confirm
    return confirms * len(run.families) * (len(run.job.models) + 1)
