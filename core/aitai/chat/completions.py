"""Messages and tools in the chat-completions format, which servers and chat templates share."""

import json
from collections.abc import Iterable
from typing import Any

from aitai.chat.messages import Message, ToolCall, ToolSpec


def chat_messages(messages: Iterable[Message], reasoning: str | None) -> list[dict[str, Any]]:
    """`reasoning` is the server's name for a turn's thinking. With None, that is left out."""
    return [
        {"role": message.role, "content": message.content}
        | ({reasoning: message.reasoning} if reasoning and message.reasoning else {})
        | ({"tool_call_id": message.tool_call_id} if message.role == "tool" else {})
        | ({"tool_calls": list(map(_call, message.tool_calls))} if message.tool_calls else {})
        for message in messages
    ]


def chat_tools(tools: Iterable[ToolSpec]) -> list[dict[str, Any]]:
    return [{"type": "function", "function": tool.model_dump()} for tool in tools]


def _call(call: ToolCall) -> dict[str, Any]:
    """Servers refuse arguments that aren't an object. The call's result says what was wrong."""
    try:
        arguments = call.arguments if isinstance(json.loads(call.arguments), dict) else "{}"
    except (ValueError, RecursionError):
        arguments = "{}"
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}
