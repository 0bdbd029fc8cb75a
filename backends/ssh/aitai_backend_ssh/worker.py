"""The controller's end of a worker on another machine."""

import asyncio
import io
import shlex
import shutil
import tarfile
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from aitai import Order, Progress, Result, WorkerLost, read_reports
from aitai_backend_ssh.connection import SSH_FAILED, Disconnected, Host, last_words, started
from aitai_backend_ssh.replica import over_there

if TYPE_CHECKING:
    from aitai_backend_ssh.remote import RemoteBackend

T = TypeVar("T")

# What a work's folder holds, in the order in which it comes back: the last vouches for the rest.
_OUTPUTS = ("weights", "curve.jsonl", "job.log", "trained.json")


class RemoteWorker:
    def __init__(self, backend: "RemoteBackend", name: str, host: Host) -> None:
        self._backend, self._name, self._host = backend, name, host
        self.usd_per_hour = backend.machines.living[name].usd_per_hour
        self._last = Progress(stage="starting")

    async def run(self, order: Order, on_progress: Callable[[Progress], None]) -> Result:
        machines, work = self._backend.machines, order.work
        place = f"work/{work.id}"
        self._last = Progress(stage="starting")

        def report(progress: Progress) -> None:
            self._last = progress
            on_progress(progress)

        async def patiently(step: Callable[[], Awaitable[T]]) -> T:
            return await self._through_drops(step, lambda: on_progress(self._last))

        machines.turn_to(self._name, "work", work.id if work.kind == "train" else None)
        if machines.living[self._name].work != work.id:
            await patiently(lambda: self._send(order, place))
            machines.update(self._name, work=work.id)
        there = order.model_copy(
            update={"folder": Path(place), "settings": over_there(order.settings)}
        )
        result = await patiently(lambda: self._follow(there, report))
        if work.kind == "train":
            await patiently(lambda: self._fetch(place, order.folder))
        if result.status == "lost":
            await patiently(self._fetch_log)
        machines.update(self._name, work=None)
        machines.turn_to(self._name, "idle")
        return result

    async def stop(self) -> None:
        await self._backend.release(self._name)

    async def _through_drops(
        self, step: Callable[[], Awaitable[T]], renew: Callable[[], None]
    ) -> T:
        """The job goes on while the connection is down, so the lease is renewed for it."""
        clock, settings = asyncio.get_running_loop().time, self._backend.settings
        first, last = clock(), -float("inf")
        while True:
            try:
                return await step()
            except Disconnected as error:
                # A drop long after the one before is a new outage.
                first, last = first if clock() - last < 60 else clock(), clock()
                renew()
                if not await self._backend.exists(self._backend.machines.living[self._name]):
                    raise WorkerLost(f"The machine {self._name} is gone.") from None
                if last - first > settings.reconnect_seconds:
                    raise WorkerLost(f"The connection stayed down. {error}") from None
                await asyncio.sleep(min(1 + last - first, settings.poll_seconds))

    def _in_home(self, script: str) -> str:
        return f"cd {self._backend.home_of(self._name)} && {script}"

    async def _send(self, order: Order, place: str) -> None:
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
            names = {"train": ("job", *_OUTPUTS), "score": ("weights",), "baseline": ()}
            for name in names[order.work.kind]:
                if (order.folder / name).exists():
                    tar.add(order.folder / name, name)
        place = shlex.quote(place)
        script = f"rm -rf work && mkdir -p {place} && tar -xmof - -C {place}"
        await self._host.run(self._in_home(script), archive.getvalue())

    async def _follow(self, order: Order, on_progress: Callable[[Progress], None]) -> Result:
        silence = self._backend.settings.silence_minutes * 60
        keeper = f"exec ./env/bin/python -P -m aitai_backend_ssh.keeper attach . {silence}"
        script = self._in_home(f"{self._backend.exports} {keeper}")
        async with started(self._host.command(script)) as ssh:
            assert ssh.stdin and ssh.stdout and ssh.stderr
            ssh.stdin.write(order.model_dump_json().encode() + b"\n")
            if result := await read_reports(ssh.stdout, on_progress):
                return result
            said = last_words(await ssh.stderr.read())
            failure = Disconnected if await ssh.wait() == SSH_FAILED else WorkerLost
            raise failure(f"{self._name}: {said or 'its worker ended'}")

    async def _fetch(self, place: str, folder: Path) -> None:
        present = f"$(ls -d {' '.join(_OUTPUTS)} .result.json 2>/dev/null)"
        script = f"cd {shlex.quote(place)} && tar -cf - {present}"
        archive = await self._host.run(self._in_home(script))
        with tempfile.TemporaryDirectory(dir=folder, prefix=".fetched-") as draft:
            try:
                with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
                    tar.extractall(draft, filter="data")
            except tarfile.TarError as error:
                raise WorkerLost(f"What {self._name} sent back is damaged: {error}") from None
            shutil.rmtree(folder / "weights", ignore_errors=True)
            for path in filter(Path.exists, (Path(draft, name) for name in _OUTPUTS)):
                path.replace(folder / path.name)

    async def _fetch_log(self) -> None:
        ending = await self._host.run(self._in_home("tail -c 20000 worker.log"))
        with self._backend.fleet.folder.worker_log.open("ab") as log:
            log.write(f"--- {self._name}\n".encode() + ending)
