"""One model's attempt at one task. Training, the evaluation and the probe all play it this way."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Literal, TypeVar

from aitai.base import Frozen
from aitai.chat import Message, Policy, Request, ToolCall, tool_result, with_call_ids
from aitai.seeds import derive_seed

T = TypeVar("T")
R = TypeVar("R")

Stop = Literal["answered", "max_turns", "max_tokens"]


class Rollout(Frozen):
    messages: tuple[Message, ...]
    """What followed the prompt: the model's turns and the tools' results."""
    stop: Stop


async def roll_out(
    policy: Policy, opening: Request, call_tool: Callable[[ToolCall], str], max_turns: int
) -> Rollout:
    """Alternate between the policy and the tools, until a reply calls none or a cap is hit."""
    messages: list[Message] = []
    for turn in range(max_turns):
        so_far = {
            "messages": (*opening.messages, *messages),
            "seed": derive_seed(opening.seed, turn),
        }
        reply = await policy.reply(opening.model_copy(update=so_far))
        message = with_call_ids(reply.message, len(opening.messages) + len(messages))
        messages.append(message)
        if reply.cut_off or not message.tool_calls:
            stop: Stop = "max_tokens" if reply.cut_off else "answered"
            return Rollout(messages=tuple(messages), stop=stop)
        messages.extend(tool_result(call, call_tool(call)) for call in message.tool_calls)
    return Rollout(messages=tuple(messages), stop="max_turns")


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
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
