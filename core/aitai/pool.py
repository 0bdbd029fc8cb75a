"""Feeds the queue's work to workers, which start when they are needed and stay warm."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Self

from aitai.errors import AitaiError, WorkerLost
from aitai.kinds import Backend, Worker
from aitai.lease import Lease
from aitai.run_folder import RunFolder
from aitai.settings import RunSettings
from aitai.work import Order, Progress, Result, Work

_STRIKES = 2


def settle(work: Work, last: Result) -> Result:
    """Who is to blame, after the last try. Or a job could be lost to escape a bad reward."""
    strikes = work.strikes + last.suspect
    if last.status != "lost" or strikes < _STRIKES:
        return last
    error = f"The job broke its worker {strikes} times. The last: {last.error}"
    return Result(status="crashed", error=error)


class Pool:
    def __init__(
        self,
        backend: Backend,
        folder: RunFolder,
        settings: RunSettings,
        on_progress: Callable[[str, Progress], None],
    ) -> None:
        self._backend, self._folder, self._settings = backend, folder, settings
        self._on_progress = on_progress
        self._queue = folder.queue
        self._results: dict[str, asyncio.Future[Result]] = {}
        self._serving: set[asyncio.Task[None]] = set()
        self._attempts: dict[str, asyncio.Task[Result]] = {}
        self._idle: list[Worker] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        tasks = [*self._serving, *self._attempts.values()]
        for task in tasks:
            if not task.cancelling():  # A second time would cut short the stopping of its worker.
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(worker.stop() for worker in self._idle))

    async def submit(self, work: Work) -> Result:
        """Queue some work and wait for its result. Lost work has been retried by then."""
        if earlier := self._queue.earlier_result(work.id):
            return earlier
        self._results[work.id] = asyncio.get_running_loop().create_future()
        self._queue.put(work)
        self._on_progress(work.id, Progress(stage="queued"))
        self._serving = {task for task in self._serving if not task.done()}
        if len(self._serving) < self._settings.pool.workers:
            self._serving.add(asyncio.create_task(self._serve()))
        try:
            return await self._results[work.id]
        except asyncio.CancelledError:
            # Nobody wants it any more, so no worker may go on with it.
            self._queue.withdraw_queued(work.id)
            if attempt := self._attempts.get(work.id):
                attempt.cancel()
                await asyncio.wait([attempt])
            raise
        finally:
            del self._results[work.id]

    async def _serve(self) -> None:
        """Take work until there is none."""
        try:
            while ticket := self._queue.claim():
                work = ticket.work
                attempt = self._attempts[work.id] = asyncio.create_task(self._attempt(work))
                await asyncio.wait([attempt])
                del self._attempts[work.id]
                if attempt.cancelled():
                    self._queue.retry(ticket)
                    self._queue.withdraw_queued(work.id)
                    continue
                result = attempt.result()
                if result.halt:
                    raise AitaiError(result.error)
                if result.retry and work.tries < self._settings.pool.retries:
                    self._on_progress(work.id, Progress(stage="retrying", note=result.error or ""))
                    self._queue.retry(ticket, suspect=result.suspect)
                    continue
                result = settle(work, result)
                self._queue.finish(ticket, result)
                self._on_progress(work.id, Progress(stage="done"))
                if (waiting := self._results.get(work.id)) and not waiting.done():
                    waiting.set_result(result)
        except Exception as error:
            # Nobody awaits this task, so those who wait on it must get the error, or hang.
            for waiting in self._results.values():
                if not waiting.done():
                    waiting.set_exception(error)

    async def _attempt(self, work: Work) -> Result:
        order = Order(work=work, folder=self._folder.root / work.folder, settings=self._settings)
        self._on_progress(work.id, Progress(stage="starting"))
        lease = Lease(order, partial(self._on_progress, work.id))
        try:
            if self._idle:
                worker = self._idle.pop()
            else:
                worker = await self._backend.start_worker(self._settings, self._folder.worker_log)
            try:
                result = await lease.hold(worker)
            except BaseException:
                await worker.stop()
                raise
        except WorkerLost as error:
            return Result(
                status="lost", error=str(error), retry=True, suspect=lease.job_was_running
            )
        self._idle.append(worker)
        return result
