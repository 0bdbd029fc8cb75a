"""How a conversation with tools becomes text for a model, and a model's text becomes calls."""

import json
import re
from collections.abc import Sequence
from typing import Any, Protocol

from pydantic_core import from_json

from aitai import AitaiError, Message, Request, ToolCall, ToolSpec, chat_tools


class Syntax(Protocol):
    def render(self, request: Request) -> str: ...

    def ends_turn(self, text: str, tools: Sequence[ToolSpec]) -> bool:
        """Whether a reply is complete before its end-of-turn token."""
        ...

    def parse(self, text: str, tools: Sequence[ToolSpec]) -> Message: ...

    def sayable(self, messages: Sequence[Message], opening: Request) -> list[Message]:
        """A demonstration's messages, as a model could have said them in this syntax."""
        ...

    def write(self, turn: Message, request: Request) -> str:
        """What a model must write in reply to a request, for `parse` to give this turn."""
        ...


def syntax_for(tokenizer: Any) -> Syntax:
    native = "<tool_call>" in str(tokenizer.chat_template)
    return NativeSyntax(tokenizer) if native else CompactSyntax(tokenizer)


class NativeSyntax:
    """The model's own template, where it writes calls as JSON in `<tool_call>` tags (Qwen3)."""

    _CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def render(self, request: Request) -> str:
        return self._template(request.messages, request.tools, request.sampling.thinking)

    def ends_turn(self, text: str, tools: Sequence[ToolSpec]) -> bool:
        return False

    def parse(self, text: str, tools: Sequence[ToolSpec]) -> Message:
        reasoning, _, text = text.rpartition("</think>")
        calls: list[ToolCall] = []

        def take(found: re.Match[str]) -> str:
            call = _json(found[1])
            if not isinstance(call, dict) or not isinstance(call.get("name"), str):
                return found[0]
            arguments = json.dumps(call.get("arguments", {}), ensure_ascii=False)
            calls.append(ToolCall(name=call["name"], arguments=arguments))
            return ""

        content = self._CALL.sub(take, text).strip()
        reasoning = reasoning.strip().removeprefix("<think>").strip()
        return Message(
            role="assistant", content=content, reasoning=reasoning, tool_calls=tuple(calls)
        )

    def sayable(self, messages: Sequence[Message], opening: Request) -> list[Message]:
        said = []
        for message in messages:
            if message.role == "assistant":
                reasoning = message.reasoning.strip() if opening.sampling.thinking else ""
                changes = {"content": message.content.strip(), "reasoning": reasoning}
                message = message.model_copy(update=changes)
            said.append(message)
        return said

    def write(self, turn: Message, request: Request) -> str:
        thinking = request.sampling.thinking
        whole = self._template([*request.messages, turn], request.tools, thinking, ask=False)
        # To turn thinking off, a template adds an empty thought to the prompt. It may leave that
        # out of a finished turn, which then follows the prompt as it is with thinking on.
        for mode in (thinking, True):
            prompt = self._template(request.messages, request.tools, mode)
            if whole.startswith(prompt):
                return whole.removeprefix(prompt)
        raise AitaiError(
            f"The chat template of '{self._tokenizer.name_or_path}' rewrites a prompt once it is "
            "answered, so the engine can't train on demonstrations. Set job.stages to rl."
        )

    def _template(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec],
        thinking: bool,
        *,
        ask: bool = True,
    ) -> str:
        text: str = self._tokenizer.apply_chat_template(
            [self._wire(message) for message in messages],
            tools=chat_tools(tools) or None,
            add_generation_prompt=ask,
            enable_thinking=thinking,
            tokenize=False,
        )
        return text

    @staticmethod
    def _wire(message: Message) -> dict[str, Any]:
        wire: dict[str, Any] = {"role": message.role, "content": message.content}
        if message.reasoning:
            wire["reasoning_content"] = message.reasoning
        if message.tool_calls:
            wire["tool_calls"] = [
                {"type": "function", "function": {"name": c.name, "arguments": _json(c.arguments)}}
                for c in message.tool_calls
            ]
        return wire


class CompactSyntax:
    """For models with no tool template. Calls and results are lines of one assistant message:

        get(Zoe, boss) -> Max
        get(Max, city) -> Lima
        Answer: Lima

    The model writes a line up to its closing bracket, and the rest of it is the tool's result.
    A line that isn't a call is the final reply.
    """

    _CALL = re.compile(r"\s*(\w+)\((.*)\)\s*")
    _BARE = re.compile(r"[\w+\-*/.#@]([\w+\-*/.#@: ]*\w)?")
    _ARGUMENT = re.compile(r'\s*(?:"(?:[^"\\]|\\.)*"|\[[^\]]*\])\s*(?=,|$)|[^,]*')

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def render(self, request: Request) -> str:
        chat: list[dict[str, str]] = []
        lines = ""
        calls: dict[str, ToolCall] = {}
        for message in request.messages:
            if message.role == "tool":
                call = calls.get(message.tool_call_id)
                written = self._write(call, request.tools) if call else ""
                lines += f"{written} -> {message.content}\n"
            elif message.tool_calls:
                calls = {call.id: call for call in message.tool_calls}
                lines += f"{message.content}\n" if message.content else ""
            elif message.role == "assistant":
                chat.append({"role": "assistant", "content": lines + message.content})
                lines = ""
            else:
                chat += [{"role": "assistant", "content": lines}] if lines else []
                chat.append({"role": message.role, "content": message.content})
                lines = ""
        if request.tools:
            listing = [f"{tool.signature}: {tool.description}" for tool in request.tools]
            system = [chat.pop(0)["content"]] if chat and chat[0]["role"] == "system" else []
            chat.insert(0, {"role": "system", "content": "\n".join([*system, "Tools:", *listing])})
        text: str = self._tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, tokenize=False
        )
        return text + lines

    def ends_turn(self, text: str, tools: Sequence[ToolSpec]) -> bool:
        return bool(tools) and ("\n" in text.lstrip() or self._match(text) is not None)

    def parse(self, text: str, tools: Sequence[ToolSpec]) -> Message:
        found = self._match(text) if tools else None
        if found is None:
            return Message(role="assistant", content=text.strip())
        schemas = next((tool.arguments for tool in tools if tool.name == found[1]), {})
        values = self._split(found[2], len(schemas))
        arguments: dict[str, Any] = {}
        for position, value in zip(schemas, values, strict=False):
            key, equals, rest = (part.strip() for part in value.partition("="))
            name, value = (key, rest) if equals and key in schemas else (position, value)
            arguments[name] = self._read(value, schemas[name])
        return Message(role="assistant", tool_calls=(ToolCall.of(found[1], **arguments),))

    def sayable(self, messages: Sequence[Message], opening: Request) -> list[Message]:
        """With tools, a turn is one line: a single call with no words beside it, or the reply."""
        said: list[Message] = []
        calls: dict[str, ToolCall] = {}
        for message in messages:
            if message.tool_calls:
                calls = {call.id: call for call in message.tool_calls}
            elif message.role == "tool":
                call = calls[message.tool_call_id]
                said += [Message(role="assistant", tool_calls=(call,)), message]
            elif message.role == "assistant":
                content = message.content.strip()
                if opening.tools:
                    content = " ".join(line for line in content.split("\n") if line.strip())
                said.append(Message(role="assistant", content=content))
            else:
                said.append(message)
        return said

    def write(self, turn: Message, request: Request) -> str:
        return self._write(turn.tool_calls[0], request.tools) if turn.tool_calls else turn.content

    def _match(self, text: str) -> re.Match[str] | None:
        found = self._CALL.fullmatch(text)
        if found is None:
            return None
        unquoted = re.sub(r'"(?:[^"\\]|\\.)*"', "", found[2])
        closed = '"' not in unquoted and unquoted.count("(") <= unquoted.count(")")
        return found if closed else None

    def _split(self, text: str, most: int) -> list[str]:
        """Split at commas outside quotes and lists. The last argument takes whatever is left."""
        values: list[str] = []
        while text.strip():
            found = self._ARGUMENT.match(text) if len(values) < most - 1 else None
            value = found[0] if found else text
            values.append(value.strip())
            text = text[len(value) + 1 :]
        return values

    @staticmethod
    def _read(value: str, schema: dict[str, Any]) -> Any:
        parsed = _json(value)
        if isinstance(parsed, str) and value[:1] == value[-1:] == "'":
            return value[1:-1]
        return parsed if isinstance(parsed, str) or schema.get("type") != "string" else value

    @classmethod
    def _write(cls, call: ToolCall, tools: Sequence[ToolSpec]) -> str:
        arguments = _json(call.arguments)
        if not isinstance(arguments, dict):
            return f"{call.name}({call.arguments})"
        order = next((list(tool.arguments) for tool in tools if tool.name == call.name), [])
        names = [name for name in dict.fromkeys([*order, *arguments]) if name in arguments]
        values: list[str] = []
        for place, name in enumerate(names):
            value = arguments[name]
            bare = isinstance(value, str) and cls._BARE.fullmatch(value)
            text = value if bare else json.dumps(value, ensure_ascii=False)
            values.append(text if order[place : place + 1] == [name] else f"{name}={text}")
        return f"{call.name}({', '.join(values)})"


def _json(text: str) -> Any:
    """The value that `text` spells, or else the text itself."""
    try:
        # Stricter than json.loads, which lets NaN and half a surrogate pair through.
        return from_json(text, allow_inf_nan=False)
    except ValueError:
        return text
