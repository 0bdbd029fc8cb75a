"""The life of a machine, from the request for it to its end, for any provider."""

import asyncio
import shlex
import shutil
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar, TypeVar

from pydantic import Field

import aitai
from aitai import (
    Adjustable,
    AitaiError,
    Backend,
    Fleet,
    NoStock,
    RunSettings,
    Setup,
    Worker,
    WorkerLost,
)
from aitai_backend_ssh import replica
from aitai_backend_ssh.connection import Disconnected, Host, last_words, run_program
from aitai_backend_ssh.install import UNFIT
from aitai_backend_ssh.machines import Machine, Machines, Offer
from aitai_backend_ssh.proof import Claim, Verdict
from aitai_backend_ssh.worker import RemoteWorker

T = TypeVar("T")

WAIT_FOR_SILENCE = """mkdir -p "$HOME/.aitai" && touch "$HOME/.aitai/heartbeat"
while [ $(( $(date +%s) - $(stat -c %Y "$HOME/.aitai/heartbeat") )) -lt {seconds} ]
do sleep 1; done
"""
"""A shell script for a rented machine, which ends after `seconds` of the controller's silence."""

_BILL_SECONDS = 300
_STOP_SECONDS = 30


class RemoteSettings(aitai.Settings):
    python: Annotated[str, Adjustable] = "python3"
    """A Python of 3.11 to 3.13 there. The worker gets an environment of its own from it."""
    env: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], str] = Field(default_factory=dict)
    """Variables for the worker, such as HF_HOME. They are stored in run.json, so give no secret."""
    boot_minutes: Annotated[float, Adjustable] = Field(default=15.0, gt=0)
    """A machine that can't be logged in to by then is given up."""
    reconnect_seconds: Annotated[float, Adjustable] = Field(default=300.0, ge=0)
    """How long a dropped connection is tried again, while its job goes on."""
    silence_minutes: Annotated[float, Adjustable] = Field(default=20.0, gt=0)
    """After this long with no word from the controller, a worker or a rented machine ends."""
    poll_seconds: Annotated[float, Adjustable] = Field(default=5.0, gt=0)
    """Between two looks at a machine that isn't answering yet."""


class RemoteBackend(Backend):
    """A subclass says what may be had, and makes and ends machines."""

    Settings: ClassVar[type[aitai.Settings]] = RemoteSettings
    settings: RemoteSettings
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

    def missing(self, run: RunSettings) -> list[str]:
        return [] if shutil.which("ssh") else ["There is no ssh. Install OpenSSH's client."]

    @asynccontextmanager
    async def session(self, fleet: Fleet) -> AsyncIterator[Sequence[tuple[Worker, str | None]]]:
        self.fleet, self.machines = fleet, Machines(fleet)
        self._releases: dict[str, asyncio.Task[None]] = {}
        tending = [asyncio.create_task(self._watch_the_bill()), asyncio.create_task(self._beat())]
        try:
            adopted = await aitai.map_concurrently(self._adopt, list(self.machines.living))
            yield [pair for pair in adopted if pair]
        finally:
            for task in tending:
                task.cancel()
            await _to_the_end(self.clear_up())

    async def clear_up(self) -> None:
        await asyncio.gather(*map(self.release, list(self.machines.living)))

    async def start_worker(self, run: RunSettings, log: Path) -> Worker:
        refusals: list[AitaiError] = []
        for offer in self.offers():
            # A machine is worth starting only if its boot and one job fit under the cap.
            usd = offer.usd_per_hour * self.first_job_hours(run)
            try:
                with self.fleet.ledger.hold(usd, "a new machine with its first job"):
                    return await self._start(offer)
            except (NoStock, aitai.CapReached) as error:
                refusals.append(error)
        if refusals and all(isinstance(error, aitai.CapReached) for error in refusals):
            raise refusals[0]
        raise NoStock(f"No machine can be had. {' '.join(map(str, refusals))}".strip())

    def first_job_hours(self, run: RunSettings) -> float:
        return self.settings.boot_minutes / 60 + run.job.max_seconds / 3600

    async def release(self, name: str) -> None:
        if name not in self._releases:
            self._releases[name] = asyncio.create_task(self._release(name))
        await asyncio.shield(self._releases[name])

    def home_of(self, name: str) -> str:
        return f'"$HOME/.aitai/machines/{name}"'

    @property
    def exports(self) -> str:
        pairs = self.settings.env.items()
        return "".join(f"export {name}={shlex.quote(value)} && " for name, value in pairs)

    @cached_property
    def _replica(self) -> replica.Replica:
        return replica.pack(self.fleet.settings)

    @property
    def _environment(self) -> str:
        return f'"$HOME/.aitai/environments/{self._replica.digest}"'

    async def _start(self, offer: Offer) -> Worker:
        _ = self._replica  # If it can't be packed, nothing has been rented for it.
        machines = self.machines
        name = machines.open(offer).name
        try:
            try:
                made = await self.create(machines.living[name])
            except NoStock as error:
                machines.discard(name)
                raise NoStock(f"{offer.label}: {error}") from None
            machines.update(name, id=made.id, usd_per_hour=made.usd_per_hour)
            host = await self._reach(name)
            await self._replicate(name, host)
            machines.turn_to(name, "idle")
            machines.update(name, ready=True)
            return RemoteWorker(self, name, host)
        except BaseException:
            if name in machines.living:
                await self.release(name)
            raise

    async def _reach(self, name: str) -> Host:
        cause = "it got no address"
        with suppress(TimeoutError):
            async with asyncio.timeout(self.settings.boot_minutes * 60):
                while True:
                    try:
                        if host := await self.address(self.machines.living[name]):
                            home = self.home_of(name)
                            await host.run(f"mkdir -p {home} && touch {home}/heartbeat")
                            self.machines.update(name, host=host)
                            return host
                    except Disconnected as error:
                        cause = str(error)
                    await asyncio.sleep(self.settings.poll_seconds)
        waited = f"{self.settings.boot_minutes:g} minutes"
        raise WorkerLost(f"{name} wasn't up after {waited}: {cause}. {self.advice}".strip())

    async def _replicate(self, name: str, host: Host) -> None:
        packed, settings = self._replica, self.fleet.settings
        enter, python = f"cd {self.home_of(name)} && {self.exports}", self.settings.python
        script = (
            f"{enter} mkdir -p replica && tar -xzmof - -C replica && {shlex.quote(python)} "
            f"replica/install.py {self._environment} && ln -s {self._environment} env"
        )
        code, _, said = await run_program(host.command(script), packed.archive, seconds=3600)
        if code:
            failure = AitaiError if code in (UNFIT, 127) else WorkerLost
            raise failure(f"The worker doesn't install on {name}: {last_words(said, 6)}")
        confined = bool(settings.agent) and Setup(settings).agent.writes_code
        claim = Claim(
            settings=replica.over_there(settings), versions=packed.versions, confined=confined
        )
        script = f"{enter} env/bin/python -P -m aitai_backend_ssh.proof"
        answer = await host.run(script, claim.model_dump_json().encode(), seconds=3600)
        verdict = Verdict.model_validate_json(answer.splitlines()[-1])
        if verdict.fault:
            failure = AitaiError if verdict.everywhere else WorkerLost
            raise failure(f"The machine {name} is not fit for this run. {verdict.fault}")

    async def _adopt(self, name: str) -> tuple[Worker, str | None] | None:
        machine = self.machines.living[name]
        with suppress(WorkerLost):
            if machine.ready and machine.host and await self.exists(machine):
                home = self.home_of(name)
                same = f'[ "$(readlink {home}/env)" = {self._environment} ]'
                await machine.host.run(f"{same} && touch {home}/heartbeat", seconds=60)
                self.fleet.warn(
                    f"Adopted {name}" + (f", with {machine.work}." if machine.work else ".")
                )
                self.machines.turn_to(name, "idle")
                return RemoteWorker(self, name, machine.host), machine.work
        if not await self.exists(machine):
            # It can't have lived longer than it took to notice the silence.
            self.machines.bill(name, _BILL_SECONDS + self.settings.silence_minutes * 60)
        await self.release(name)
        return None

    async def _release(self, name: str) -> None:
        try:
            await self.destroy(self.machines.living[name])
        except AitaiError as error:
            self.fleet.warn(f"Warning: {name} may still be running: {error} Try `aitai pods stop`.")
            return
        with suppress(OSError):
            self.machines.close(name)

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
        async def touch(machine: Machine) -> None:
            with suppress(WorkerLost):
                if machine.host:
                    beats = f'"$HOME/.aitai/heartbeat" {self.home_of(machine.name)}/heartbeat'
                    await machine.host.run(f"touch -c {beats}", seconds=30)

        while True:
            await asyncio.sleep(min(60, self.settings.silence_minutes * 60 / 5))
            await asyncio.gather(*map(touch, list(self.machines.living.values())))


async def _to_the_end(work: Awaitable[T]) -> T:
    """Machines cost money, so no cancellation cuts their clean-up short."""
    task = asyncio.ensure_future(work)
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.shield(task)
    return task.result()
