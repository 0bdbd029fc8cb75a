"""Running coroutines side by side, so that none outlives its caller."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


async def map_concurrently(
    function: Callable[[T], Awaitable[R]], inputs: Iterable[T], limit: int | None = None
) -> list[R]:
    """Results in order, `limit` in flight at most. The first error cancels the rest."""
    values = list(inputs)
    slots = asyncio.Semaphore(limit or len(values) or 1)

    async def one(value: T) -> R:
        async with slots:
            return await function(value)

    tasks = [asyncio.create_task(one(value)) for value in values]
    try:
        return await asyncio.gather(*tasks)
    finally:
        await cancel(*tasks)


async def cancel(*tasks: asyncio.Future[Any]) -> None:
    """Cancel tasks. Returns once they have all ended, however they did."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
