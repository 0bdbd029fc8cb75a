"""The scripted policies that the probe plays through a job's tools and rubric."""

import random
import re
from collections.abc import Iterator, Sequence
from typing import Any

from aitai import Message, Reply, Request, ToolCall, ToolSpec, say


class Script:
    """A policy that plays fixed turns. A tool's spec stands for a call with made-up arguments."""

    def __init__(self, *turns: Reply | ToolSpec) -> None:
        self.turns = turns
        self._next = iter(turns)

    async def reply(self, request: Request) -> Reply:
        turn = next(self._next)
        if isinstance(turn, Reply):
            return turn
        prompt = next((m.content for m in reversed(request.messages) if m.role == "user"), "")
        words = re.findall(r"\w+", prompt) or ["x"]
        rng = random.Random(request.seed)
        arguments = {name: _made_up(s, words, rng) for name, s in turn.arguments.items()}
        return say("", ToolCall.of(turn.name, **arguments))


def mistaken(tools: Sequence[ToolSpec], guesses: Sequence[str]) -> Iterator[Script]:
    """What a small model does: nothing, ramble, guess, call tools, and never stop calling them."""
    yield Script(say(""))
    yield Script(say("I am not sure.\n" * 20).model_copy(update={"cut_off": True}))
    for guess in ("unknown", *guesses[:4]):
        yield Script(say(guess))
        yield Script(say(f"Answer: {guess}"))
    for tool in tools:
        yield Script(tool, tool, say("Answer: 0"))
        yield Script(say("", ToolCall(name=tool.name, arguments="{}")), tool)


def following(messages: Sequence[Message]) -> Script:
    """Plays the assistant's turns of a solution."""
    return Script(*(Reply(message=each) for each in messages if each.role == "assistant"))


def _made_up(schema: dict[str, Any], words: Sequence[str], rng: random.Random) -> Any:
    if schema.get("enum"):
        return rng.choice(schema["enum"])
    number = rng.choice([int(word) for word in words if re.fullmatch("[0-9]{1,9}", word)] or [1])
    by_type = {"integer": number, "number": number, "boolean": True, "array": [], "object": {}}
    return by_type.get(str(schema.get("type")), rng.choice(words))
