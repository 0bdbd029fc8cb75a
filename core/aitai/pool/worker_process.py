"""The controller's end of the pipes to a worker, for backends to build on."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from aitai.base.errors import WorkerLost
from aitai.base.files import full_disk
from aitai.jobs.work import Order, Progress, Result, WorkerMessage

_STOP_SECONDS = 5


async def read_worker_messages(
    lines: AsyncIterable[bytes], on_progress: Callable[[Progress], None]
) -> Result | None:
    """Follow a worker's output up to an order's result. None if it ends before that."""
    async for line in lines:
        try:
            report = WorkerMessage.model_validate_json(line)
        except ValidationError:
            continue  # A login banner, a print while Python started, or half a line.
        if report.result:
            return report.result
        if report.progress:
            on_progress(report.progress)
    return None


class WorkerProcess:
    """A `Worker` behind any command that ends up running `python -m aitai.worker`."""

    def __init__(self, process: asyncio.subprocess.Process, log: Path) -> None:
        if process.stdin is None or process.stdout is None:
            raise ValueError("a worker's process needs pipes for its input and output")
        self._process, self._log = process, log
        self._input, self._output = process.stdin, process.stdout

    @classmethod
    async def start(
        cls, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None
    ) -> Self:
        try:
            with log.open("ab") as file:
                process = await asyncio.create_subprocess_exec(
                    *command,
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=file,
                    env=env,
                    limit=2**26,
                    # Out of the terminal's reach: on Ctrl-C the controller stops it.
                    start_new_session=True,
                )
        except OSError as error:
            if full_disk(error):
                raise
            raise WorkerLost(f"The worker doesn't start: {error}") from None
        return cls(process, log)

    async def run(self, order: Order, on_progress: Callable[[Progress], None]) -> Result:
        with contextlib.suppress(ConnectionError):
            self._input.write(order.model_dump_json().encode() + b"\n")
            await self._input.drain()
        if result := await read_worker_messages(self._output, on_progress):
            return result
        code = await self._process.wait()
        if code == -signal.SIGKILL:
            raise WorkerLost("The worker was killed, perhaps for lack of memory.")
        last = self._log.read_text(errors="replace").strip().rpartition("\n")[2][:300]
        raise WorkerLost(f"The worker exited with code {code}. Its log ends: {last or '(empty)'}")

    async def stop(self) -> None:
        self._input.close()
        with contextlib.suppress(ProcessLookupError):
            self._process.terminate()
            try:
                await asyncio.wait_for(self._process.wait(), _STOP_SECONDS)
            except TimeoutError:
                self._process.kill()
        await self._process.wait()
