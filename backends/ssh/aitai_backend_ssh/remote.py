"""The life of a machine, from the request for it to its end, for any provider."""

import asyncio
import shutil
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import tenacity

import aitai
from aitai import AitaiError, Backend, CapReached, Fleet, NoStock, RunSettings, Worker, WorkerLost
from aitai_backend_ssh.checklist import Checklist
from aitai_backend_ssh.connection import Disconnected, Host, to_the_end
from aitai_backend_ssh.machines import Machine, Machines, Offer, home_of
from aitai_backend_ssh.preparation import Preparation
from aitai_backend_ssh.settings import RemoteSettings
from aitai_backend_ssh.track_record import TrackRecord
from aitai_backend_ssh.worker import RemoteWorker

WAIT_FOR_SILENCE = """mkdir -p "$HOME/.aitai" && touch "$HOME/.aitai/heartbeat"
while [ $(( $(date +%s) - $(stat -c %Y "$HOME/.aitai/heartbeat") )) -lt {seconds} ]
do sleep 1; done
"""
"""A shell script for a rented machine, which ends after `seconds` of the controller's silence."""

_BILL_SECONDS = 300
_STOP_SECONDS = 30


class TooDear(NoStock):
    """The machine costs more than its offer allows."""


class NotCreated(WorkerLost):
    """The provider failed to make a machine of this kind, although it may make another kind."""


class RemoteBackend(Backend):
    """A subclass says what may be had, and makes and ends machines."""

    Settings: ClassVar[type[aitai.Settings]] = RemoteSettings
    settings: RemoteSettings
    folders = ("machines",)
    fleet: Fleet
    machines: Machines
    advice: ClassVar[str] = ""
    """What to check when a machine never comes up."""

    @abstractmethod
    def offers(self) -> Sequence[Offer]:
        """What to ask for, best first, each at the most that it may cost."""

    @abstractmethod
    async def create(self, machine: Machine) -> Machine:
        """Returns it with its `id` and its price. Raises `NoStock` only if nothing was made."""

    @abstractmethod
    async def address(self, machine: Machine) -> Host | None:
        """None while it has none yet. Raises `WorkerLost` if it never will."""

    @abstractmethod
    async def exists(self, machine: Machine) -> bool:
        """False only if it is known to be gone."""

    @abstractmethod
    async def destroy(self, machine: Machine) -> None:
        """Also for one whose `id` isn't known, and one that is already gone."""

    async def prepare(self, host: Host, checklist: Checklist) -> None:
        """Called after the first login, before anything is installed."""

    def missing(self, run: RunSettings) -> list[str]:
        return [] if shutil.which("ssh") else ["There is no ssh. Install OpenSSH's client."]

    @asynccontextmanager
    async def session(self, fleet: Fleet) -> AsyncIterator[Sequence[tuple[Worker, str | None]]]:
        self.fleet, self.machines = fleet, Machines(fleet)
        self._track_record = TrackRecord()
        self._releases: dict[str, asyncio.Task[None]] = {}
        tending = [asyncio.create_task(self._watch_the_bill()), asyncio.create_task(self._beat())]
        try:
            adopted = await aitai.map_concurrently(self._adopt, list(self.machines.living))
            yield [pair for pair in adopted if pair]
        finally:
            for task in tending:
                task.cancel()
            await to_the_end(self.clear_up())

    async def clear_up(self) -> None:
        await asyncio.gather(*map(self.release, list(self.machines.living)))

    async def start_worker(self, run: RunSettings, log: Path) -> Worker:
        refusals: dict[Offer, AitaiError] = {}

        def next_offer() -> Offer | None:
            return self._track_record.best(o for o in self.offers() if o not in refusals)

        while offer := next_offer():
            async with self._track_record.turn(offer):
                if offer != next_offer():
                    continue  # The machine whose trial this one waited for has failed.
                # A machine is worth starting only if its boot and one job fit under the cap.
                usd = offer.usd_per_hour * self.first_job_hours(run)
                try:
                    with self.fleet.ledger.hold(usd, "a new machine with its first job"):
                        return await self._start(offer)
                except (NoStock, NotCreated, CapReached) as error:
                    refusals[offer] = error
        raise self.why_no_machine(list(refusals.values()))

    def why_no_machine(self, refusals: Sequence[AitaiError]) -> AitaiError:
        """The error for when every offer was refused. Only `NoStock` makes the pool wait."""
        if refusals and all(isinstance(error, CapReached) for error in refusals):
            return refusals[0]
        message = " ".join(["No machine can be had.", *map(str, refusals)])
        broken = refusals and all(isinstance(error, NotCreated) for error in refusals)
        return WorkerLost(message) if broken else NoStock(message)

    def first_job_hours(self, run: RunSettings) -> float:
        return self.settings.boot_minutes / 60 + run.job.max_seconds / 3600

    async def release(self, name: str) -> None:
        if name not in self._releases:
            self._releases[name] = asyncio.create_task(self._release(name))
        await asyncio.shield(self._releases[name])

    def home_of(self, name: str) -> str:
        return home_of(name)

    @property
    def exports(self) -> str:
        return self.settings.exports

    @cached_property
    def _preparation(self) -> Preparation:
        return Preparation(self.fleet, self.settings, self.machines)

    async def _start(self, offer: Offer) -> Worker:
        preparation, machines = self._preparation, self.machines
        name = machines.open(offer).name
        try:
            await self._create(name)
            checklist = machines.checklist(name)
            with checklist.timed("it boots, and takes a login"):
                host = await self._reach(name)
            await self.prepare(host, checklist)
            with checklist.timed("the worker installs"):
                await preparation.install(name, host)
            await preparation.prove(name, host, checklist)
            machines.mark_ready(name)
        except BaseException as error:
            if isinstance(error, WorkerLost) and not isinstance(error, NoStock):
                self._track_record.failed(offer)
            if name in machines.living:
                await self.release(name)
            raise
        self._track_record.came_up(offer)
        return RemoteWorker(self, name, host)

    async def _create(self, name: str) -> None:
        machine = self.machines.living[name]
        try:
            made = await self.create(machine)
        except NoStock as error:
            self.machines.discard(name)
            kind = TooDear if isinstance(error, TooDear) else NoStock
            raise kind(f"{machine.label}: {error}") from None
        except NotCreated as error:
            raise NotCreated(f"{machine.label}: {error}") from None
        self.machines.update(name, id=made.id, usd_per_hour=made.usd_per_hour)

    async def _reach(self, name: str) -> Host:
        cause = "it got no address"

        @tenacity.retry(
            retry=tenacity.retry_if_exception_type(Disconnected),
            wait=tenacity.wait_fixed(self.settings.poll_seconds),
        )
        async def log_in() -> Host:
            nonlocal cause
            if not (host := await self.address(self.machines.living[name])):
                raise tenacity.TryAgain
            try:
                await host.run(f"mkdir -p {home_of(name)} && touch {home_of(name)}/heartbeat")
            except Disconnected as error:
                cause = str(error).rstrip(".")
                raise
            return host

        try:
            host = await asyncio.wait_for(log_in(), self.settings.boot_minutes * 60)
        except TimeoutError:
            waited = f"{self.settings.boot_minutes:g} minutes (backends.{self.name}.boot_minutes)"
            message = f"{name} wasn't up after {waited}: {cause}. {self.advice}"
            raise WorkerLost(message.strip()) from None
        self.machines.update(name, host=host)
        return host

    async def _adopt(self, name: str) -> tuple[Worker, str | None] | None:
        machine = self.machines.living[name]
        with suppress(WorkerLost):
            if machine.ready and machine.host and await self.exists(machine):
                home = home_of(name)
                same = f'[ "$(readlink {home}/env)" = {self._preparation.environment} ]'
                await machine.host.run(f"{same} && touch {home}/heartbeat", seconds=60)
                self.machines.adopt(name)
                return RemoteWorker(self, name, machine.host), machine.work
        if not await self.exists(machine):
            # It can't have lived longer than it took to notice the silence.
            self.machines.bill(name, _BILL_SECONDS + self.settings.silence_minutes * 60)
        await self.release(name)
        return None

    async def _release(self, name: str) -> None:
        try:
            await self._destroy_and_close(name)
        except AitaiError as error:
            self.fleet.warn(f"Warning: {name} may still be running: {error} Try `aitai pods stop`.")
            # With a heartbeat from long ago, the machine's own watchdog ends it now.
            await _set_heartbeat(self.machines.living[name], "-t 200001010000")

    async def _destroy_and_close(self, name: str) -> None:
        await self.destroy(self.machines.living[name])
        with suppress(OSError):
            self.machines.close(name)

    async def _destroy_again(self, name: str) -> None:
        with suppress(AitaiError):  # The user was warned the first time.
            await self._destroy_and_close(name)

    async def _watch_the_bill(self) -> None:
        machines, ledger = self.machines, self.fleet.ledger
        while True:
            await asyncio.sleep(min(1.0, self.settings.poll_seconds))
            for name, machine in machines.living.items():
                if machine.id and time.time() - machine.billed_until > _BILL_SECONDS:
                    with suppress(OSError):  # A full disk must not end the watch on the cap.
                        machines.bill(name)
            machines.accrue()
            stopping = machines.usd_per_hour * _STOP_SECONDS / 3600
            if stopping and ledger.spent + ledger.reserve + stopping > ledger.cap:
                self.fleet.halt(ledger.refusal(stopping, "stopping the machines"))

    async def _beat(self) -> None:
        """Keeps the wanted machines alive, and tries again to end those that wouldn't end."""
        while True:
            await asyncio.sleep(min(60, self.settings.silence_minutes * 60 / 5))
            wanted = []
            for name, machine in self.machines.living.items():
                if name not in self._releases:
                    wanted.append(machine)
                elif self._releases[name].done():
                    self._releases[name] = asyncio.create_task(self._destroy_again(name))
            await asyncio.gather(*map(_set_heartbeat, wanted))


async def _set_heartbeat(machine: Machine, when: str = "") -> None:
    """`when` is for `touch`, whose default is now."""
    with suppress(WorkerLost):
        if machine.host:
            beats = f'"$HOME/.aitai/heartbeat" {home_of(machine.name)}/heartbeat'
            await machine.host.run(f"touch -c {when} {beats}", seconds=30)
