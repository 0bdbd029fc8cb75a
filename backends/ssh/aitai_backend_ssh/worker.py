"""The controller's end of a worker on another machine."""

import asyncio
import io
import math
import shlex
import shutil
import tarfile
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol, TypeVar

import tenacity

from aitai import Order, PaidWorker, Progress, Result, WorkerLost, read_worker_messages
from aitai_backend_ssh.connection import SSH_FAILED, Disconnected, Host, last_words, started
from aitai_backend_ssh.machines import Machine, Machines, home_of
from aitai_backend_ssh.replica import over_there
from aitai_backend_ssh.settings import RemoteSettings

T = TypeVar("T")

# What a work's folder holds, in the order in which it comes back: the last vouches for the rest.
_OUTPUTS = ("weights", "curve.jsonl", "*.log", "trained.json")
_INPUTS = {"train": ("job", *_OUTPUTS), "score": ("weights",), "baseline": ()}
_NEW_OUTAGE_SECONDS = 60


class Provider(Protocol):
    """What a worker needs of its backend."""

    settings: RemoteSettings
    machines: Machines

    async def exists(self, machine: Machine) -> bool: ...

    async def release(self, name: str) -> None: ...


class RemoteWorker(PaidWorker):
    def __init__(self, provider: Provider, name: str, host: Host) -> None:
        self._provider, self._name, self._host = provider, name, host
        self._settings, self._machines = provider.settings, provider.machines
        self._usd_per_hour = self._machines.living[name].usd_per_hour
        self._log_bytes_fetched = 0

    @property
    def usd_per_hour(self) -> float:
        return self._usd_per_hour

    async def run(self, order: Order, on_progress: Callable[[Progress], None]) -> Result:
        machines, work = self._machines, order.work
        place = f"work/{work.id}"
        machines.begin_work(self._name, work)
        if machines.living[self._name].work != work.id:
            await self._transfer(lambda: self._send(order, place), on_progress)
            machines.update(self._name, work=work.id)
        there = {"folder": Path(place), "settings": over_there(order.settings)}
        result = await self._follow(order.model_copy(update=there), on_progress)
        if work.kind == "train":
            await self._transfer(lambda: self._fetch(place, order.folder), on_progress)
        if result.status != "scored":
            with suppress(WorkerLost):  # The result is worth more than the log.
                await self._transfer(self._fetch_log, on_progress)
        machines.end_work(self._name)
        return result

    async def stop(self) -> None:
        await self._provider.release(self._name)

    async def _transfer(
        self, move: Callable[[], Awaitable[None]], on_progress: Callable[[Progress], None]
    ) -> None:
        """The worker says nothing while files move, so its lease is renewed from here."""

        def renew() -> None:
            on_progress(Progress(stage="transferring"))

        async def keep_renewing() -> None:
            while True:
                await asyncio.sleep(min(1.0, self._settings.poll_seconds))
                renew()

        renew()
        renewing, minutes = asyncio.create_task(keep_renewing()), self._settings.transfer_minutes
        try:
            async with asyncio.timeout(minutes * 60):
                await self._through_drops(move, renew)
        except TimeoutError:
            raise WorkerLost(
                f"Moving files to or from {self._name} took more than transfer_minutes, "
                f"which is {minutes:g}."
            ) from None
        finally:
            renewing.cancel()

    async def _follow(self, order: Order, on_progress: Callable[[Progress], None]) -> Result:
        last = Progress(stage="starting")

        def report(progress: Progress) -> None:
            nonlocal last
            last = progress
            on_progress(progress)

        return await self._through_drops(
            lambda: self._attach(order, report), lambda: on_progress(last)
        )

    async def _through_drops(
        self, step: Callable[[], Awaitable[T]], renew: Callable[[], None]
    ) -> T:
        """The job goes on while the connection is down, so the lease is renewed for it."""
        outage_began = last_drop = -math.inf

        async def after_a_drop(_: tenacity.RetryCallState) -> None:
            nonlocal outage_began, last_drop
            if time.monotonic() - last_drop > _NEW_OUTAGE_SECONDS:
                outage_began = time.monotonic()
            renew()
            if not await self._provider.exists(self._machines.living[self._name]):
                raise WorkerLost(f"The machine {self._name} is gone.") from None
            last_drop = time.monotonic()

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Disconnected),
            after=after_a_drop,
            stop=lambda _: last_drop - outage_began > self._settings.reconnect_seconds,
            wait=tenacity.wait_exponential(max=self._settings.poll_seconds),
            reraise=True,
        )
        try:
            async for attempt in retrying:
                with attempt:
                    outcome = await step()
        except Disconnected as error:
            raise WorkerLost(f"The connection stayed down. {error}") from None
        return outcome

    def _in_home(self, script: str) -> str:
        return f"cd {home_of(self._name)} && {script}"

    async def _send(self, order: Order, place: str) -> None:
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
            for pattern in _INPUTS[order.work.kind]:
                for path in order.folder.glob(pattern):
                    tar.add(path, path.name)
        place = shlex.quote(place)
        script = f"rm -rf work && mkdir -p {place} && tar -xmof - -C {place}"
        await self._host.run(self._in_home(script), archive.getvalue(), seconds=None)

    async def _attach(self, order: Order, on_progress: Callable[[Progress], None]) -> Result:
        silence = self._settings.silence_minutes * 60
        keeper = f"exec ./env/bin/python -P -m aitai_backend_ssh.keeper attach . {silence}"
        script = self._in_home(f"{self._settings.exports} {keeper}")
        async with started(self._host.command(script)) as ssh:
            assert ssh.stdin and ssh.stdout and ssh.stderr
            ssh.stdin.write(order.model_dump_json().encode() + b"\n")
            if result := await read_worker_messages(ssh.stdout, on_progress):
                return result
            said = await ssh.stderr.read()
            message = f"{self._name}: {last_words(said) or 'its worker ended'}"
            if await ssh.wait() == SSH_FAILED:
                raise Disconnected(message)
        with suppress(WorkerLost):
            await self._fetch_log(seconds=60)
        raise WorkerLost(message)

    async def _fetch(self, place: str, folder: Path) -> None:
        # .result.json is always there, and tar refuses to pack nothing.
        present = f"$(ls -d {' '.join(_OUTPUTS)} .result.json 2>/dev/null)"
        script = f"cd {shlex.quote(place)} && tar -cf - {present}"
        archive = await self._host.run(self._in_home(script), seconds=None)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".fetched-") as draft:
            try:
                with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
                    tar.extractall(draft, filter="data")
            except tarfile.TarError as error:
                raise WorkerLost(f"What {self._name} sent back is damaged: {error}") from None
            shutil.rmtree(folder / "weights", ignore_errors=True)
            for pattern in _OUTPUTS:
                for path in sorted(Path(draft).glob(pattern)):
                    path.replace(folder / path.name)

    async def _fetch_log(self, seconds: float | None = None) -> None:
        """All that the worker has printed since the last time, since a root cause comes early."""
        script = f"tail -c +{self._log_bytes_fetched + 1} worker.log"
        news = await self._host.run(self._in_home(script), seconds=seconds)
        self._log_bytes_fetched += len(news)
        self._machines.keep_log(self._name, news)
