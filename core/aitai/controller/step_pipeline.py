"""Starts later steps while an earlier one's last jobs still run, so that no worker waits."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Generic, Self, TypeVar

from aitai.base.concurrency import cancel

T = TypeVar("T")


class StepPipeline(Generic[T]):
    """Holds the steps that are in flight. Leaving the context cancels them.

    Ask for each step's result after the update of the step before it. No step is then played with
    weights that are more than `ahead` updates old when it is learnt from.
    """

    def __init__(self, steps: range, ahead: int) -> None:
        self._steps, self._ahead = steps, ahead
        self._tasks: dict[int, asyncio.Task[T]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await cancel(*self._tasks.values())

    async def result(self, step: int, play: Callable[[int], Coroutine[Any, Any, T]]) -> T:
        """Starts `play` on each step that may now begin. An error in any of them is raised."""
        for each in range(step, step + self._ahead + 1):
            if each in self._steps and each not in self._tasks:
                self._tasks[each] = asyncio.create_task(play(each))
        while not self._tasks[step].done():
            for task in filter(asyncio.Task.done, self._tasks.values()):
                task.result()
            running = [task for task in self._tasks.values() if not task.done()]
            await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        return self._tasks.pop(step).result()
