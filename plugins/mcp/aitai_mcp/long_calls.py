"""Lets a tool call run to its end, however long its client is willing to wait."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from aitai import ToolCall, cancel

_SECONDS_BETWEEN_REPORTS = 2.0

Answer = Callable[[ToolCall], Coroutine[Any, Any, str]]
Report = Callable[[float, str], Awaitable[None]]
"""Tells a client how long it has waited, and what is going on."""


class LongCalls:
    """The same call again joins the one that is under way. No result is dropped unread."""

    def __init__(self, answer: Answer, activity: Callable[[], str], wait_seconds: float) -> None:
        self._answer, self._activity, self._wait_seconds = answer, activity, wait_seconds
        self._unread: dict[ToolCall, asyncio.Task[str]] = {}
        self._waiting = Counter[ToolCall]()

    async def results(self, call: ToolCall, report: Report) -> list[str]:
        """The call's own result, then those of calls that the client stopped waiting for."""
        if call not in self._unread:
            self._unread[call] = asyncio.create_task(self._answer(call))
        task = self._unread[call]
        self._waiting[call] += 1
        try:
            await self._wait_for(task, report)
        finally:
            self._waiting -= Counter([call])
        if not task.done():
            doing = f" ({activity})" if (activity := self._activity()) else ""
            return [f"Still working{doing}. Make the same call again to wait for its result."]
        self._unread.pop(call, None)
        return [_result_of(task), *self._left_behind()]

    async def cancel(self) -> None:
        await cancel(*self._unread.values())

    async def _wait_for(self, task: asyncio.Task[str], report: Report) -> None:
        started, waited = time.monotonic(), 0.0
        while not task.done() and waited < self._wait_seconds:
            if waited:
                await report(waited, self._activity())
            # Unlike `await task`, this leaves the task running if the request is cancelled.
            pause = min(_SECONDS_BETWEEN_REPORTS, self._wait_seconds - waited)
            await asyncio.wait([task], timeout=pause)
            waited = time.monotonic() - started

    def _left_behind(self) -> list[str]:
        calls = [c for c, task in self._unread.items() if task.done() and not self._waiting[c]]
        return [
            f"Your earlier call of {call.name} has finished: {_result_of(self._unread.pop(call))}"
            for call in calls
        ]


def _result_of(task: asyncio.Task[str]) -> str:
    return "error: the run has stopped" if task.cancelled() else task.result()
