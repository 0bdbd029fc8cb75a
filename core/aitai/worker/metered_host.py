"""Stands between any trainer and a job, to keep its time and note what it trains on."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from aitai.base.errors import JobError
from aitai.chat.messages import Message, ToolCall, ToolSpec
from aitai.chat.rollout import Rollout
from aitai.jobs.job import Demonstration, Grade, JobHost
from aitai.worker.seen_items import SeenItems


class MeteredHost:
    """A `JobHost` that refuses to go on once the job's time is up, even within a step."""

    _host: JobHost
    _started: float

    def __init__(self, max_seconds: float) -> None:
        self._max_seconds = max_seconds
        self._paused_at: float | None = None
        self.seen = SeenItems()
        self._open: dict[int, tuple[int, tuple[Message, ...]]] = {}
        """The task and the prompt of each rollout that is under way."""

    def around(self, host: JobHost) -> Self:
        """Starts the clock."""
        self._host, self._started = host, time.monotonic()
        return self

    @property
    def seconds(self) -> float:
        return (self._paused_at or time.monotonic()) - self._started

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._paused_at = time.monotonic()
        try:
            yield
        finally:
            self._started += time.monotonic() - self._paused_at
            self._paused_at = None

    def check_time(self) -> None:
        if self.seconds > self._max_seconds:
            raise JobError(f"Training took more than its cap of {self._max_seconds:g} s.")

    def tools(self) -> tuple[ToolSpec, ...]:
        return self._host.tools()

    def demonstrations(self, limit: int) -> tuple[Demonstration, ...]:
        self.check_time()
        found = self._host.demonstrations(limit)
        for number, each in enumerate(found):
            self.seen.note(("demonstration", number), (*each.prompt, *each.messages))
        return found

    def load_tasks(self, limit: int) -> int:
        return self._host.load_tasks(limit)

    def begin(self, task: int) -> tuple[int, tuple[Message, ...]]:
        self.check_time()
        handle, prompt = self._host.begin(task)
        self._open[handle] = task, prompt
        return handle, prompt

    def call(self, handle: int, call: ToolCall) -> str:
        self.check_time()
        return self._host.call(handle, call)

    def score(self, handle: int, rollout: Rollout) -> Grade:
        self.check_time()
        if handle in self._open:
            task, prompt = self._open.pop(handle)
            self.seen.note(task, (*prompt, *rollout.messages))
        return self._host.score(handle, rollout)
