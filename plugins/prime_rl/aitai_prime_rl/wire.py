"""Messages and tools as an OpenAI-compatible server takes them."""

import json
from collections.abc import Iterable
from typing import Any

from aitai import Message, ToolCall, ToolSpec


def messages(given: Iterable[Message]) -> list[dict[str, Any]]:
    return [
        {"role": message.role, "content": message.content}
        | ({"reasoning": message.reasoning} if message.reasoning else {})
        | ({"tool_call_id": message.tool_call_id} if message.role == "tool" else {})
        | ({"tool_calls": list(map(_call, message.tool_calls))} if message.tool_calls else {})
        for message in given
    ]


def tools(given: Iterable[ToolSpec]) -> list[dict[str, Any]]:
    return [{"type": "function", "function": tool.model_dump()} for tool in given]


def _call(call: ToolCall) -> dict[str, Any]:
    """vLLM refuses a history with arguments that aren't an object."""
    try:
        arguments = call.arguments if isinstance(json.loads(call.arguments), dict) else "{}"
    except (ValueError, RecursionError):
        arguments = "{}"
    return {
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": arguments},
    }
