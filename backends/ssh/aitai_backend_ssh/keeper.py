"""Keeps a worker alive on its machine, through dropped connections and a killed controller.

`python -m aitai_backend_ssh.keeper attach HOME SECONDS` takes one order, and prints its reports.
An order that the keeper already has is not started again. The keeper ends when HOME is removed, or
when the controller has not touched its heartbeat for SECONDS.
"""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import filelock

from aitai import (
    Order,
    Progress,
    Result,
    Worker,
    WorkerLost,
    WorkerMessage,
    WorkerProcess,
    result_of,
    write_json,
)

HEARTBEAT = "heartbeat"
_SOCKET = "keeper.socket"  # Relative, since a socket's path has to be short.
_RESULT = ".result.json"


class Keeper:
    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._current: tuple[Path, asyncio.Task[None]] | None = None
        self._progress = Progress(stage="starting")
        self._listeners: set[asyncio.StreamWriter] = set()

    async def serve(self, seconds: float) -> None:
        server = await asyncio.start_unix_server(self._attach, _SOCKET, limit=2**26)
        with contextlib.suppress(FileNotFoundError):
            while time.time() - Path(HEARTBEAT).stat().st_mtime < seconds:
                await asyncio.sleep(0.2)
        server.close()
        if self._current:
            self._current[1].cancel()
        if self._worker:
            await self._worker.stop()

    async def _attach(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            order = Order.model_validate_json(await reader.readline())
            order = order.model_copy(update={"folder": order.folder.absolute()})
            result = order.folder / _RESULT
            self._listeners.add(writer)
            try:
                while not result.exists():
                    if self._current is None or self._current[1].done():
                        self._current = order.folder, asyncio.create_task(self._carry_out(order))
                    await asyncio.shield(self._current[1])
            finally:
                self._listeners.discard(writer)
            _send(writer, WorkerMessage(result=Result.model_validate_json(result.read_bytes())))
            await writer.drain()

    async def _carry_out(self, order: Order) -> None:
        self._progress = Progress(stage="starting")
        order.folder.mkdir(parents=True, exist_ok=True)
        try:
            command = [sys.executable, "-P", "-m", "aitai.worker"]
            self._worker = self._worker or await WorkerProcess.start(command, Path("worker.log"))
            result = await self._worker.run(order, self._relay)
        except WorkerLost as error:
            self._worker = None
            running = order.work.kind == "train" and self._progress.stage != "starting"
            result = result_of(error, job_was_running=running, worker_died=True)
        write_json(order.folder / _RESULT, result)

    def _relay(self, progress: Progress) -> None:
        self._progress = progress
        for writer in self._listeners:
            _send(writer, WorkerMessage(progress=progress))


def _send(writer: asyncio.StreamWriter, report: WorkerMessage) -> None:
    if not writer.is_closing():
        writer.write(report.model_dump_json().encode() + b"\n")


def attach(seconds: str) -> None:
    order, started = sys.stdin.buffer.readline(), None
    with socket.socket(socket.AF_UNIX) as keeper:
        while keeper.connect_ex(_SOCKET):
            if started and started.poll():
                sys.exit("The worker's keeper doesn't start.")
            with Path("worker.log").open("ab") as log:
                started = started or subprocess.Popen(
                    [sys.executable, "-P", "-m", __spec__.name, "serve", ".", seconds],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            time.sleep(0.1)
        keeper.sendall(order)
        while chunk := keeper.recv(2**16):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()


def serve(seconds: str) -> None:
    """Does nothing if another keeper has this home."""
    with contextlib.suppress(filelock.Timeout), filelock.FileLock("keeper.lock", blocking=False):
        asyncio.run(Keeper().serve(float(seconds)))


if __name__ == "__main__":
    os.chdir(sys.argv[2])
    {"attach": attach, "serve": serve}[sys.argv[1]](sys.argv[3])
