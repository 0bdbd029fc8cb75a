"""OpenAI's chat completions, to and from aitai's requests and replies."""

import secrets
import time
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from aitai import Message, Reply, Request, ToolCall, chat_messages

# Each is refused unless it has the value that changes nothing. Any other unknown key is ignored.
_NOT_OFFERED: dict[str, tuple[Any, ...]] = {
    "n": (1,),
    "top_p": (1,),
    "stop": ([],),
    "logprobs": (False,),
    "logit_bias": ({},),
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "tool_choice": ("auto",),
    "response_format": ({"type": "text"},),
}


class BadRequest(Exception):
    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class _Function(BaseModel):
    name: str
    arguments: str = "{}"


class _Call(BaseModel):
    id: str = ""
    function: _Function


class _Text(BaseModel):
    type: Literal["text"]
    text: str


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Text] | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None

    def as_message(self) -> Message:
        content = self.content or ""
        return Message(
            role="system" if self.role == "developer" else self.role,
            content=content if isinstance(content, str) else "".join(p.text for p in content),
            reasoning=self.reasoning_content or "",
            tool_calls=tuple(
                ToolCall(id=call.id, name=call.function.name, arguments=call.function.arguments)
                for call in self.tool_calls or ()
            ),
            tool_call_id=self.tool_call_id or "",
        )


class _StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    messages: list[_Message] = Field(min_length=1)
    tools: list[_Call] | None = None
    temperature: float | None = Field(default=None, ge=0, le=2)
    max_tokens: int | None = Field(default=None, ge=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    seed: int | None = None
    stream: bool | None = False
    stream_options: _StreamOptions | None = None

    def as_request(self, opening: Request) -> Request:
        """After the opening, unless it has a system message. The tools are always the task's."""
        for key, value in (self.model_extra or {}).items():
            if key in _NOT_OFFERED and value not in (None, *_NOT_OFFERED[key]):
                raise BadRequest(f"This server doesn't offer '{key}'. Leave it out.")
        known = [tool.name for tool in opening.tools]
        for tool in self.tools or ():
            if tool.function.name not in known:
                raise BadRequest(
                    f"The model wasn't trained with a tool '{tool.function.name}'. "
                    f"Its tools: {', '.join(known) or 'none'}."
                )
        messages = tuple(message.as_message() for message in self.messages)
        if messages[0].role != "system":
            messages = (*opening.messages, *messages)
        cap = self.max_completion_tokens or self.max_tokens or opening.sampling.max_tokens
        changes = {"temperature": self.temperature or 0.0, "max_tokens": cap}
        return Request(
            messages=messages,
            tools=opening.tools,
            sampling=opening.sampling.model_copy(update=changes),
            seed=secrets.randbits(32) if self.seed is None else self.seed,
        )


def completion(reply: Reply, model: str, prompt_tokens: int) -> dict[str, Any]:
    calls = tuple(
        call.model_copy(update={"id": f"call_{secrets.token_hex(8)}"})
        for call in reply.message.tool_calls
    )
    turn = reply.message.model_copy(update={"tool_calls": calls})
    [message] = chat_messages([turn], "reasoning_content")
    finish = "length" if reply.cut_off else "stop"
    if calls:
        message["content"], finish = turn.content or None, "tool_calls"
    return {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": reply.completion_tokens,
            "total_tokens": prompt_tokens + reply.completion_tokens,
        },
    }


def chunks(whole: dict[str, Any], *, with_usage: bool) -> Iterator[dict[str, Any]]:
    """A completion as the events of a stream."""
    head = {key: whole[key] for key in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"
    [choice] = whole["choices"]
    message = dict(choice["message"])
    calls = [{"index": n, **call} for n, call in enumerate(message.pop("tool_calls", ()))]
    for delta in (message, *({"tool_calls": [call]} for call in calls)):
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if with_usage:
        yield head | {"choices": [], "usage": whole["usage"]}
