"""Feeds the queue's work to workers, which start when they are needed and stay warm."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Self

from aitai.base.errors import AitaiError, NoStock, WorkerLost
from aitai.jobs.work import Order, Progress, Result, Work
from aitai.plugins.fleet import Fleet
from aitai.plugins.interfaces import Backend, Worker
from aitai.pool.lease import Lease
from aitai.settings import RunSettings
from aitai.store.ledger import CapReached, Ledger
from aitai.store.run_folder import RunFolder
from aitai.store.work_queue import Ticket

_STRIKES = 2
_ADOPTED_SECONDS = 300


def settle(work: Work, last: Result) -> Result:
    """Who is to blame, after the last try. Or a job could be lost to escape a bad reward."""
    strikes = work.strikes + last.suspect
    if last.status != "lost" or strikes < _STRIKES:
        return last
    error = f"The job broke its worker {strikes} times. The last: {last.error}"
    return Result(status="crashed", error=error)


class Pool:
    """A worker is started first and claims work afterwards, so no job waits on a slow boot."""

    def __init__(
        self,
        backend: Backend,
        folder: RunFolder,
        settings: RunSettings,
        on_progress: Callable[[str, Progress], None],
        ledger: Ledger | None = None,
        warn: Callable[[str], None] = lambda message: None,
    ) -> None:
        self._backend, self._folder, self._settings = backend, folder, settings
        self._on_progress, self._warn = on_progress, warn
        self._ledger = ledger or Ledger(folder, settings.max_usd)
        self._queue = folder.queue
        self._results: dict[str, asyncio.Future[Result]] = {}
        self._lives: set[asyncio.Task[None]] = set()
        """One for each worker, from before it starts until after it has stopped."""
        self._running: dict[str, asyncio.Task[None] | None] = {}
        self._workers: set[Worker] = set()
        self._promised: set[str] = set()
        """Work that an adopted worker already has."""
        self._arrival = asyncio.Event()
        self._starting = self._failed_starts = 0
        self._warned_of_stock = False
        self._exits = AsyncExitStack()

    async def __aenter__(self) -> Self:
        fleet = Fleet(self._folder, self._settings, self._ledger, self._warn, self._fail)
        for worker, work in await self._exits.enter_async_context(self._backend.session(fleet)):
            self._promised |= {work} if work else set()
            self._spawn(worker, work)
        return self

    async def __aexit__(self, *_: object) -> None:
        async with self._exits:
            self._results.clear()
            await asyncio.gather(*self._stop_all(), return_exceptions=True)

    async def submit(self, work: Work) -> Result:
        """Queue some work and wait for its result. Lost work has been retried by then."""
        if earlier := self._queue.earlier_result(work.id):
            return earlier
        waiting: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._results[work.id] = waiting
        try:
            self._queue.put(work)
            self._on_progress(work.id, Progress(stage="queued"))
            self._announce()
            return await waiting
        except BaseException:
            # Nobody wants it any more, so no worker may go on with it.
            waiting.cancel()
            with suppress(OSError):
                self._queue.withdraw_queued(work.id)
            if life := self._running.get(work.id):
                await asyncio.wait([_cancel_once(life)])
            raise
        finally:
            self._results.pop(work.id, None)

    @property
    def _wanted(self) -> int:
        return sum(not waiting.done() for waiting in self._results.values())

    def _announce(self) -> None:
        self._arrival.set()
        self._arrival = asyncio.Event()
        if len(self._lives) < self._settings.pool.workers:
            for _ in range(min(self._settings.pool.workers, self._wanted) - len(self._lives)):
                self._spawn()

    def _spawn(self, worker: Worker | None = None, promised: str | None = None) -> None:
        def ended(life: asyncio.Task[None]) -> None:
            self._lives.discard(life)
            if not life.cancelled() and (error := life.exception()):
                self._fail(error)
            self._announce()

        life = asyncio.create_task(self._live(worker, promised))
        life.add_done_callback(ended)
        self._lives.add(life)

    def _fail(self, error: BaseException) -> None:
        """Nobody awaits a worker's task, so those who wait on the pool must get its error."""
        for waiting in self._results.values():
            if not waiting.done():
                waiting.set_exception(error)
        self._stop_all()

    def _stop_all(self) -> list[asyncio.Task[None]]:
        return [_cancel_once(life) for life in self._lives]

    async def _live(self, worker: Worker | None, promised: str | None) -> None:
        if not (worker := worker or await self._start()):
            return
        self._workers.add(worker)
        try:
            while ticket := await self._next(promised):
                promised = None
                if not await self._serve(worker, ticket):
                    break
        finally:
            self._workers.discard(worker)
            await worker.stop()

    async def _start(self) -> Worker | None:
        """None if the other workers have left nothing to do, or if this start failed."""
        pool, waited = self._settings.pool, 0.0
        while self._wanted > len(self._workers):
            try:
                worker = await self._ask_backend()
            except (NoStock, CapReached) as error:
                waited = 0 if self._workers else waited + pool.stock_retry_seconds
                if not (self._workers or self._starting):
                    if isinstance(error, CapReached) or waited > pool.stock_seconds:
                        raise
                    if not self._warned_of_stock:
                        self._warn(f"{error} Waiting for up to {pool.stock_seconds:g} s.")
                    self._warned_of_stock = True
                await asyncio.sleep(pool.stock_retry_seconds)
            except WorkerLost as error:
                self._failed_starts += 1
                if self._failed_starts >= (pool.retries + 1) * len(self._lives):
                    raise AitaiError(f"Workers keep failing to start. The last: {error}") from None
                self._warn(f"A worker failed to start: {error}")
            else:
                self._failed_starts, self._warned_of_stock = 0, False
                return worker
        return None

    async def _ask_backend(self) -> Worker:
        self._starting += 1
        try:
            return await self._backend.start_worker(self._settings, self._folder.worker_log)
        finally:
            self._starting -= 1

    async def _next(self, promised: str | None) -> Ticket | None:
        """None once the worker has been idle for too long."""

        def is_mine(name: str) -> bool:
            return name == promised if promised else name not in self._promised

        try:
            async with asyncio.timeout(
                _ADOPTED_SECONDS if promised else self._settings.pool.idle_seconds
            ):
                while not (ticket := self._queue.claim(is_mine)):
                    await self._arrival.wait()
                return ticket
        except TimeoutError:
            return None
        finally:
            self._promised.discard(promised or "")

    async def _serve(self, worker: Worker, ticket: Ticket) -> bool:
        """Whether the worker can take more work."""
        work = ticket.work
        self._running[work.id] = asyncio.current_task()
        try:
            # The most that this work can cost, so that the cap cuts no job short.
            usd = getattr(worker, "usd_per_hour", 0) * self._settings.job.max_seconds / 3600
            if not self._ledger.fits(usd) and len(self._workers) > 1:
                self._queue.release(ticket)
                return False
            with self._ledger.hold(usd, "the next job"):
                result = await self._attempt(worker, work)
            if result.halt:
                raise AitaiError(result.error)
        except BaseException:
            with suppress(OSError):
                self._queue.release(ticket)
                # Its worker is cancelled or the pool has failed, so nobody waits for it.
                self._queue.withdraw_queued(work.id)
            raise
        finally:
            del self._running[work.id]
        if result.retry and work.tries < self._settings.pool.retries:
            self._on_progress(work.id, Progress(stage="retrying", note=result.error or ""))
            self._queue.retry(ticket, suspect=result.suspect)
            self._announce()
        else:
            result = settle(work, result)
            self._queue.finish(ticket, result)
            self._on_progress(work.id, Progress(stage="done"))
            if (waiting := self._results.get(work.id)) and not waiting.done():
                waiting.set_result(result)
        return not result.broken

    async def _attempt(self, worker: Worker, work: Work) -> Result:
        order = Order(work=work, folder=self._folder.root / work.folder, settings=self._settings)
        self._on_progress(work.id, Progress(stage="starting"))
        lease = Lease(order, partial(self._on_progress, work.id))
        try:
            return await lease.hold(worker)
        except WorkerLost as error:
            suspect = lease.job_was_running
            return Result(status="lost", error=str(error), retry=True, suspect=suspect, broken=True)


def _cancel_once(life: asyncio.Task[None]) -> asyncio.Task[None]:
    if not life.cancelling():  # A second time would cut short the stopping of its worker.
        life.cancel()
    return life
