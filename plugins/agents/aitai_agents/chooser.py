"""The policy of an agent that chooses and doesn't write. Its picks become ordinary tool calls."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from aitai import Choice, Policy, Reply, Request, ToolCall, say

Pick = Callable[[Request, dict[str, float]], Awaitable[dict[str, str]]]
"""From the conversation and the baselines to an option for each choice that it wants to make."""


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
            return say("The job is not valid, and I can't repair it.")
        picks = await self.pick(request, json.loads(request.messages[-1].content))
        edits = [c.options[picks[c.name]] for c in self.choices if c.name in picks]
        return say(
            "\n".join(f"{name}: {option}" for name, option in picks.items()),
            *(ToolCall.of("edit_file", **edit.model_dump()) for edit in edits if edit),
            ToolCall.of("submit_job"),
        )
