"""Converts between aitai's messages and the trace that a verifiers rubric reads."""

from collections.abc import Sequence
from typing import Any

import verifiers.v1 as vf
from verifiers.v1.configs.agent import AgentConfig
from verifiers.v1.graph import MessageNode
from verifiers.v1.state import state_cls
from verifiers.v1.trace import AgentInfo, ModelCall, TraceTask
from verifiers.v1.types import content_text

from aitai import Message, Rollout, ToolCall

# Made once: left to its defaults, every trace would build these again.
_AGENT = AgentInfo(config=AgentConfig(runtime=vf.SubprocessConfig()))
_VERSION = vf.Trace.model_fields["verifiers"].get_default(call_default_factory=True)


def new_trace(task: Any) -> Any:
    about = TraceTask(type=type(task).__name__, data=task.data, key=task.key, hash=task.hash)
    return vf.Trace(task=about, state=state_cls(type(task))(), agent=_AGENT, verifiers=_VERSION)


def prompt_of(data: Any) -> tuple[Message, ...]:
    system = [Message(role="system", content=data.system_prompt)] if data.system_prompt else []
    if isinstance(data.prompt, str):
        return (*system, Message(role="user", content=data.prompt))
    return (*system, *map(_from_verifiers, data.prompt))


def record(trace: Any, prompt: Sequence[Message], rollout: Rollout) -> None:
    """Fill a trace in as verifiers' runner would have."""
    messages = list(rollout.messages)
    # The runner sees a tool's result only with the next request, which a cap on turns refuses.
    while messages and messages[-1].role == "tool":
        messages.pop()
    names = {call.id: call.name for m in (*prompt, *messages) for call in m.tool_calls}
    for index, message in enumerate((*prompt, *messages)):
        sampled = index >= len(prompt) and message.role == "assistant"
        converted = _to_verifiers(message, names)
        parent = index - 1 if index else None
        trace.nodes.append(MessageNode(parent=parent, message=converted, sampled=sampled))
        if sampled:
            reason = "tool_calls" if message.tool_calls else "stop"
            trace.calls.append(ModelCall(node=index, finish_reason=reason))
    if rollout.stop == "max_tokens":
        trace.calls[-1].finish_reason = "length"
    trace.stop("max_turns" if rollout.stop == "max_turns" else "agent_completed")


def rollout_of(trace: Any) -> Rollout:
    first = next((place for place, node in enumerate(trace.nodes) if node.sampled), None)
    nodes = trace.nodes[first:] if first is not None else []
    messages = tuple(_from_verifiers(node.message) for node in nodes)
    if not messages or messages[-1].role != "assistant" or messages[-1].tool_calls:
        return Rollout(messages=messages, stop="max_turns")
    return Rollout(messages=messages, stop="max_tokens" if trace.is_truncated else "answered")


def _from_verifiers(message: Any) -> Message:
    calls = getattr(message, "tool_calls", None) or ()
    return Message(
        role=message.role,
        content=content_text(message.content),
        reasoning=getattr(message, "reasoning_content", None) or "",
        tool_calls=tuple(ToolCall(id=c.id, name=c.name, arguments=c.arguments) for c in calls),
        tool_call_id=getattr(message, "tool_call_id", ""),
    )


def _to_verifiers(message: Message, names: dict[str, str]) -> Any:
    if message.role == "assistant":
        return vf.AssistantMessage(
            content=message.content or None,
            reasoning_content=message.reasoning or None,
            tool_calls=[vf.ToolCall(**call.model_dump()) for call in message.tool_calls] or None,
        )
    if message.role == "tool":
        call = message.tool_call_id
        return vf.ToolMessage(tool_call_id=call, content=message.content, name=names.get(call))
    kind = vf.SystemMessage if message.role == "system" else vf.UserMessage
    return kind(content=message.content)
