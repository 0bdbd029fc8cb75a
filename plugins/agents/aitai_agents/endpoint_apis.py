"""The two ways to ask an endpoint for a turn: chat completions, and the Responses API.

Each keeps the replies of its episode as they came, and sends them back with every field. So what a
provider needs to see again, such as signed or encrypted thinking, needs no case of its own here.
"""

import json
import re
from typing import Any, NamedTuple, Protocol

import openai
from openai.types.responses.response_create_params import ResponseCreateParamsBase

from aitai import Message, Request, ToolCall, chat_messages, chat_tools
from aitai_agents.endpoint_settings import OPENAI, EndpointSettings

Json = dict[str, Any]

_THINKING_FIELDS = ("reasoning_content", "reasoning")
# Ways for a reply to end that the model had no part in.
_PROVIDER_FAILURES = ("error", "content_filter", "abort", "insufficient_system_resource")


class Turn(NamedTuple):
    message: Message
    cut_off: bool
    failure: str | None
    """What the provider said, if it failed although its status was 200."""


class Api(Protocol):
    async def send(
        self, client: openai.AsyncOpenAI, request: Request, max_tokens: int
    ) -> bytes: ...

    def read(self, request: Request, answer: Json) -> Turn:
        """Raises `LookupError`, `TypeError` or `AttributeError` if the answer holds no reply."""
        ...


def api_for(settings: EndpointSettings) -> Api:
    if settings.api == "auto":
        # A field that only chat completions know, such as `seed`, keeps to those.
        known = {"reasoning_effort", *ResponseCreateParamsBase.__annotations__}
        responses = settings.url.rstrip("/") == OPENAI and known.issuperset(settings.extra_body)
    else:
        responses = settings.api == "responses"
    return Responses(settings) if responses else ChatCompletions(settings)


class ChatCompletions:
    def __init__(self, settings: EndpointSettings) -> None:
        self._settings = settings
        self._said: dict[int, Json] = {}
        """Each reply as it came, by its place in the conversation."""

    async def send(self, client: openai.AsyncOpenAI, request: Request, max_tokens: int) -> bytes:
        settings = self._settings
        # OpenAI's newer models refuse the old name, and many other servers know only that one.
        limit = "max_tokens" if settings.base_url else "max_completion_tokens"
        messages = chat_messages(map(_with_legal_names, request.messages), None)
        body: Json = {
            "model": settings.model,
            "messages": [_restored(m, self._said.get(n, {})) for n, m in enumerate(messages)],
            "tools": chat_tools(request.tools),
            "temperature": openai.omit if settings.temperature is None else settings.temperature,
            limit: max_tokens,
        }
        completions = client.chat.completions.with_raw_response
        return (await completions.create(**body, extra_body=settings.extra_body)).content

    def read(self, request: Request, answer: Json) -> Turn:
        choice = answer["choices"][0]
        said = self._said[len(request.messages)] = choice["message"]
        thought, _, content = _text(said.get("content")).rpartition("</think>")
        thinking = next(filter(None, map(said.get, _THINKING_FIELDS)), None)
        message = Message(
            role="assistant",
            content=content.strip(),
            reasoning=_text(thinking) or thought.replace("<think>", "").strip(),
            tool_calls=tuple(
                _call(call.get("id"), call.get("function") or {})
                for call in said.get("tool_calls") or ()
            ),
        )
        ending, failure = choice.get("finish_reason"), choice.get("error") or answer.get("error")
        if ending in _PROVIDER_FAILURES:
            failure = failure or f"its finish_reason was {ending}"
        return Turn(message, ending == "length", _text(failure) or None)


class Responses:
    def __init__(self, settings: EndpointSettings) -> None:
        self._settings = settings
        self._output: dict[int, list[Json]] = {}
        """The items of each whole reply as they came, by its place in the conversation."""

    async def send(self, client: openai.AsyncOpenAI, request: Request, max_tokens: int) -> bytes:
        settings, extra = self._settings, dict(self._settings.extra_body)
        if effort := extra.pop("reasoning_effort", None):
            extra["reasoning"] = {"effort": effort, **extra.get("reasoning", {})}
        body: Json = {
            "model": settings.model,
            "input": [item for n, m in enumerate(request.messages) for item in self._items(n, m)],
            # A strict tool may have no optional argument.
            "tools": [
                {"type": "function", "strict": False, **t.model_dump()} for t in request.tools
            ],
            "temperature": openai.omit if settings.temperature is None else settings.temperature,
            "max_output_tokens": max(max_tokens, 16),  # The least that it takes.
            "store": False,
        }
        return (await client.responses.with_raw_response.create(**body, extra_body=extra)).content

    def _items(self, place: int, message: Message) -> list[Json]:
        if message.role == "tool":
            call = message.tool_call_id
            return [{"type": "function_call_output", "call_id": call, "output": message.content}]
        if place in self._output:
            return self._output[place]
        return [{"role": message.role, "content": message.content}] if message.content else []

    def read(self, request: Request, answer: Json) -> Turn:
        items = [_without_nulls(item) for item in answer["output"]]

        def text_of(kind: str, *fields: str) -> str:
            of_kind = [item for item in items if item["type"] == kind]
            return "\n".join(_text(item[f]) for item in of_kind for f in fields if item.get(f))

        calls = [_call(item["call_id"], item) for item in items if item["type"] == "function_call"]
        message = Message(
            role="assistant",
            content=text_of("message", "content").strip(),
            reasoning=text_of("reasoning", "summary", "content"),
            tool_calls=tuple(calls),
        )
        status = answer.get("status") or "completed"
        reason = (answer.get("incomplete_details") or {}).get("reason")
        cut_off, failure = reason == "max_output_tokens", None
        if status != "completed" and not cut_off:
            failure = _text(answer.get("error") or reason or status)
        # It refuses a call that has no result, and thinking that nothing follows.
        if not cut_off and items and items[-1]["type"] != "reasoning":
            self._output[len(request.messages)] = [_with_legal_name(item) for item in items]
        return Turn(message, cut_off, failure)


def _restored(ours: Json, said: Json) -> Json:
    """A message as the episode kept it, with the provider's own fields put back."""
    restored = {
        name: value for name, value in said.items() if value and name != "tool_calls"
    } | ours
    if "tool_calls" in ours and said.get("tool_calls"):
        pairs = zip(said["tool_calls"], ours["tool_calls"], strict=True)
        restored["tool_calls"] = [_without_nulls(theirs) | call for theirs, call in pairs]
    return restored


def _without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _call(id_: object, function: Json) -> ToolCall:
    name, arguments = function.get("name"), function.get("arguments")
    return ToolCall(id=_text(id_), name=_text(name), arguments=_text(arguments))


def _legal(name: str) -> str:
    """Servers refuse a history that holds a broken call. Its result says what was wrong."""
    return name if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) else "unreadable"


def _with_legal_name(item: Json) -> Json:
    if item["type"] == "function_call":
        return item | {"name": _legal(_text(item.get("name")))}
    return item


def _with_legal_names(message: Message) -> Message:
    calls = tuple(
        call.model_copy(update={"name": _legal(call.name)}) for call in message.tool_calls
    )
    return message.model_copy(update={"tool_calls": calls})


def _text(value: object) -> str:
    """Servers differ in what they send as text: it may be a list of parts, or an object."""
    if isinstance(value, list) and all(isinstance(part, dict) for part in value):
        return "".join(str(part.get("text", "")) for part in value)
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value)
