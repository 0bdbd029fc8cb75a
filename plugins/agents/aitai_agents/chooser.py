"""The policy of an agent that chooses and doesn't write. Its picks become ordinary tool calls."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from aitai import Choice, Policy, Reply, Request, ToolCall, say

Pick = Callable[[Request, dict[str, float]], Awaitable[dict[str, str]]]
"""From the conversation and the baselines to an option for each choice that it wants to make."""

GIVING_UP = "The job is not valid, and I can't repair it."


@dataclass
class Chooser(Policy):
    """Reads the baselines, edits the job as picked, and submits it."""

    choices: Sequence[Choice]
    pick: Pick

    async def reply(self, request: Request) -> Reply:
        turn = sum(message.role == "assistant" for message in request.messages)
        if turn == 0:
            return say("", ToolCall.of("get_baseline_scores"))
        if turn > 1:
            return say(GIVING_UP)
        picks = await self.pick(request, json.loads(request.messages[-1].content))
        return editing(self.choices, picks, instead_of={}, then="submit_job")


def editing(
    choices: Sequence[Choice], picks: Mapping[str, str], instead_of: Mapping[str, str], then: str
) -> Reply:
    """A reply that gives the job these picks in place of earlier ones, and calls one more tool."""
    edits = [e for c in choices for e in c.edits(picks.get(c.name), instead_of.get(c.name))]
    return say(
        "\n".join(f"{name}: {option}" for name, option in picks.items()),
        *(ToolCall.of("edit_file", **edit.model_dump()) for edit in edits),
        ToolCall.of(then),
    )
