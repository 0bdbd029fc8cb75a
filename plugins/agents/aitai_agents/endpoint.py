"""A model behind an OpenAI-compatible chat endpoint, as the policy of one episode."""

import json
import os
import re
from typing import Any

import openai

from aitai import (
    AitaiError,
    Message,
    Reply,
    ReplyLost,
    Request,
    ToolCall,
    chat_messages,
    chat_tools,
)
from aitai_agents.coder import EndpointSettings

_THINKING_FIELDS = ("reasoning_content", "reasoning")
_CONTEXT_FULL = re.compile(
    r"context[ _](length|size|window)|maximum (model|context) len|max_model_len|prompt is too long",
    re.IGNORECASE,
)
_BAD_CALL = re.compile(r"(failed|unable) to parse|tool_use_failed|expected .*format", re.IGNORECASE)
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_FEWEST_TOKENS = 256
_TEMPLATE_TOKENS = 1000


class Endpoint:
    def __init__(self, settings: EndpointSettings) -> None:
        self._settings = settings
        self._key = os.environ.get(settings.key_variable, "").strip()
        self._thinking_field: str | None = None
        self._known: tuple[int, int] | None = None
        """The last request's size in bytes, and in tokens as the endpoint counted them."""

    def most_usd(self, request: Request) -> float:
        """A token is at least a byte, so what has not been counted yet is taken at that."""
        size, tokens = self._known or (0, 0)
        prompt = tokens + _size(request) - size + _TEMPLATE_TOKENS
        return self._settings.usd(prompt, request.sampling.max_tokens) or 0.0

    async def reply(self, request: Request) -> Reply:
        max_tokens = request.sampling.max_tokens
        while True:
            try:
                return self._read(request, await self._send(request, max_tokens))
            except openai.APIStatusError as error:
                if error.status_code in (400, 413, 422, 500) and _CONTEXT_FULL.search(str(error)):
                    # Some servers count the room for the reply, so less of it may still fit.
                    if (max_tokens := max_tokens // 2) >= _FEWEST_TOKENS:
                        continue
                    if len(request.messages) <= 2:
                        said = self._failure(error)
                        raise AitaiError(f"The brief doesn't fit the context. {said}") from None
                    return Reply(message=Message(role="assistant"), cut_off=True)
                if error.status_code in (400, 500) and _BAD_CALL.search(str(error)):
                    return self._unreadable_call(request, max_tokens)
                raise self._failure(error) from None
            except openai.OpenAIError as error:
                cause = self._without_key(f"{error} {error.__cause__ or ''}")
                raise AitaiError(f"{self._settings.url} doesn't answer: {cause}") from None

    async def _send(self, request: Request, max_tokens: int) -> dict[str, Any]:
        settings = self._settings
        # OpenAI's newer models refuse the old name, and many other servers know only that one.
        limit = "max_tokens" if settings.base_url else "max_completion_tokens"
        body: dict[str, Any] = {
            "model": settings.model,
            "messages": chat_messages(
                map(_with_legal_names, request.messages), self._thinking_field
            ),
            "tools": chat_tools(request.tools),
            "temperature": openai.omit if settings.temperature is None else settings.temperature,
            limit: max_tokens,
        }
        async with openai.AsyncOpenAI(
            base_url=settings.url,
            api_key=self._key or "none",
            max_retries=settings.retries,
            timeout=settings.timeout_seconds,
        ) as client:
            completions = client.chat.completions.with_raw_response
            response = await completions.create(**body, extra_body=settings.extra_body)
        try:
            answer: dict[str, Any] = json.loads(response.content)
            _ = answer["choices"][0]["message"].items()
        except (ValueError, LookupError, TypeError, AttributeError):
            text = self._without_key(response.text)
            if not text.startswith("{"):
                raise AitaiError(f"{settings.url} is no chat endpoint. It sent: {text}") from None
            raise ReplyLost(f"{settings.url} sent no reply, but: {text}") from None
        return answer

    def _read(self, request: Request, answer: dict[str, Any]) -> Reply:
        choice = answer["choices"][0]
        said = choice["message"]
        field = next((name for name in _THINKING_FIELDS if said.get(name)), None)
        self._thinking_field = field or self._thinking_field
        thought, _, content = _text(said.get("content")).rpartition("</think>")
        functions = [(c.get("id"), c.get("function") or {}) for c in said.get("tool_calls") or ()]
        message = Message(
            role="assistant",
            content=content.strip(),
            reasoning=_text(said[field]) if field else thought.replace("<think>", "").strip(),
            tool_calls=tuple(
                ToolCall(
                    id=_text(id_), name=_text(f.get("name")), arguments=_text(f.get("arguments"))
                )
                for id_, f in functions
            ),
        )
        # Where a server gives no count, a generous guess keeps the caps working.
        usage = answer.get("usage") or {}
        prompt = int(usage.get("prompt_tokens") or _size(request) // 3)
        completion = int(usage.get("completion_tokens") or len(message.model_dump_json()) // 3)
        self._known = _size(request), prompt
        return Reply(
            message=message,
            cut_off=choice.get("finish_reason") == "length",
            prompt_tokens=prompt,
            completion_tokens=completion,
            usd=self._settings.usd(prompt, completion),
        )

    def _unreadable_call(self, request: Request, max_tokens: int) -> Reply:
        """The server's parser gave up on what the model wrote, and counted nothing."""
        prompt = _size(request) // 3
        return Reply(
            message=Message(role="assistant", tool_calls=(ToolCall(name="", arguments=""),)),
            prompt_tokens=prompt,
            completion_tokens=max_tokens,
            usd=self._settings.usd(prompt, max_tokens),
        )

    def _failure(self, error: openai.APIStatusError) -> AitaiError:
        """One request's failure loses its episode. What would fail them all stops the run."""
        said = f"{self._settings.url} answered {error.status_code}: "
        said += self._without_key(error.response.text)
        if error.status_code in (401, 403):
            key = self._settings.key_variable
            return AitaiError(f"{said} " + (f"Check {key}." if key else "Set its api_key_env."))
        if error.status_code == 404:
            return AitaiError(f"{said} Check agents.coder.model, and that base_url ends in /v1.")
        # The first request is the same in every episode, and holds nothing that the model wrote.
        particular = self._known is not None and error.status_code in (400, 413, 422, 500)
        return ReplyLost(said) if particular else AitaiError(said)

    def _without_key(self, text: str) -> str:
        text = text.replace(self._key, "[the key]") if self._key else text
        return " ".join(text.split())[:300]


def _with_legal_names(message: Message) -> Message:
    """Servers refuse a history that holds a broken call. Its result says what was wrong."""
    calls = tuple(
        call if _NAME.fullmatch(call.name) else call.model_copy(update={"name": "unreadable"})
        for call in message.tool_calls
    )
    return message.model_copy(update={"tool_calls": calls})


def _text(value: object) -> str:
    """Servers differ in what they send as text. Half a surrogate pair could not be stored."""
    if isinstance(value, list) and all(isinstance(part, dict) for part in value):
        value = "".join(str(part.get("text", "")) for part in value)
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
    return text.encode(errors="replace").decode()


def _size(request: Request) -> int:
    return len(request.model_dump_json(include={"messages", "tools"}).encode())
