"""How a conversation with tools becomes tokens for a model, and a model's text becomes calls.

Training, scoring and serving use this module, and an export ships a copy of it. A tokenizer is
one of transformers', which is never imported here.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from aitai.base.errors import AitaiError
from aitai.chat.call_line import is_call, json_or_text, read_call, write_call
from aitai.chat.completions import chat_tools
from aitai.chat.messages import Message, Request, ToolCall, ToolSpec

# A noncharacter. The text on either side of one is encoded apart, so no token spans it.
_CUT = "\ufdd0"


class Syntax(ABC):
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder.values()
        special = [token.content for token in added if token.special]
        # Such as <think> and <tool_call>, which only the model may write.
        tags = [token.content for token in added if token.content.startswith(("<", "["))]
        self._special, self._special_or_tag = _starts_of(special), _starts_of([*special, *tags])

    @abstractmethod
    def template_inputs(self, request: Request) -> dict[str, Any]:
        """The arguments of the tokenizer's `apply_chat_template` that a request comes to."""

    @abstractmethod
    def render(self, request: Request) -> str: ...

    @abstractmethod
    def ends_turn(self, text: str, tools: Sequence[ToolSpec]) -> bool:
        """Whether a reply is complete before its end-of-turn token."""

    @abstractmethod
    def parse(self, text: str, tools: Sequence[ToolSpec]) -> Message: ...

    @abstractmethod
    def sayable(self, messages: Sequence[Message], opening: Request) -> list[Message]:
        """A demonstration's messages, as a model could have said them in this syntax."""

    @abstractmethod
    def write(self, turn: Message, request: Request) -> str:
        """What a model must write in reply to a request, for `parse` to give this turn."""

    def prompt_tokens(self, request: Request) -> list[int]:
        """Text in a message that spells a control token, such as `<|im_end|>`, stays text."""
        messages = tuple(map(self._as_plain_text, request.messages))
        return self._encode(self.render(request.model_copy(update={"messages": messages})))

    def reply_tokens(self, turn: Message, request: Request, ends: set[int]) -> list[int]:
        """What a model must sample to give this turn, with an end token where it needs one."""
        text = self.write(self._as_plain_text(turn), request)
        tokens = self._encode(text)
        if self.ends_turn(text, request.tools):
            return tokens
        length = next((place for place, token in enumerate(tokens) if token in ends), len(tokens))
        return [*tokens[:length], self.tokenizer.eos_token_id]

    def _as_plain_text(self, message: Message) -> Message:
        control = self._special if message.role == "assistant" else self._special_or_tag

        def cut(text: str) -> str:
            return control.sub(rf"\g<0>{_CUT}", text)

        calls = tuple(
            call.model_copy(update={"arguments": cut(call.arguments)})
            for call in message.tool_calls
        )
        return message.model_copy(update={"content": cut(message.content), "tool_calls": calls})

    def _encode(self, text: str) -> list[int]:
        return [
            token
            for piece in text.split(_CUT)
            for token in self.tokenizer.encode(piece, add_special_tokens=False, verbose=False)
        ]

    def _template(self, request: Request, *, ask: bool = True) -> str:
        text: str = self.tokenizer.apply_chat_template(
            **self.template_inputs(request), add_generation_prompt=ask, tokenize=False
        )
        return text


def syntax_for(tokenizer: Any) -> Syntax:
    native = "<tool_call>" in str(tokenizer.chat_template)
    return NativeSyntax(tokenizer) if native else CompactSyntax(tokenizer)


class NativeSyntax(Syntax):
    """The model's own template, where it writes calls as JSON in `<tool_call>` tags (Qwen3)."""

    # A closing tag inside one of the JSON's strings closes nothing.
    _CALL = re.compile(r'<tool_call>((?:"(?:[^"\\]|\\.)*+"|[^"])*?)</tool_call>', re.DOTALL)

    def template_inputs(self, request: Request) -> dict[str, Any]:
        return {
            "conversation": [self._wire(message) for message in request.messages],
            "tools": chat_tools(request.tools) or None,
            "enable_thinking": request.sampling.thinking,
        }

    def render(self, request: Request) -> str:
        return self._template(request)

    def ends_turn(self, text: str, tools: Sequence[ToolSpec]) -> bool:
        return False

    def parse(self, text: str, tools: Sequence[ToolSpec]) -> Message:
        reasoning = ""
        if not text.lstrip().startswith("<tool_call>"):
            reasoning, _, text = text.rpartition("</think>")
        calls: list[ToolCall] = []

        def take(found: re.Match[str]) -> str:
            call = json_or_text(found[1])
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
        answered = request.model_copy(update={"messages": (*request.messages, turn)})
        whole = self._template(answered, ask=False)
        # To turn thinking off, a template adds an empty thought to the prompt. It may leave that
        # out of a finished turn, which then follows the prompt as it is with thinking on.
        thinking = request.sampling.model_copy(update={"thinking": True})
        for asked in (request, request.model_copy(update={"sampling": thinking})):
            if whole.startswith(prompt := self._template(asked)):
                return whole.removeprefix(prompt)
        raise AitaiError(
            f"The chat template of '{self.tokenizer.name_or_path}' rewrites a prompt once it is "
            "answered, so the engine can't train on demonstrations. Set job.stages to rl."
        )

    @staticmethod
    def _wire(message: Message) -> dict[str, Any]:
        wire: dict[str, Any] = {"role": message.role, "content": message.content}
        if message.reasoning:
            wire["reasoning_content"] = message.reasoning
        if message.tool_calls:
            wire["tool_calls"] = [
                {
                    "type": "function",
                    "function": {"name": call.name, "arguments": json_or_text(call.arguments)},
                }
                for call in message.tool_calls
            ]
        return wire


class CompactSyntax(Syntax):
    """For models with no tool template. Calls and results are lines of one assistant message:

        get(Zoe, boss) -> Max
        get(Max, city) -> Lima
        Answer: Lima

    The model writes a line up to its closing bracket, and the rest of it is the tool's result.
    A line that isn't a call is the final reply. After `Answer:`, more lines may follow.
    """

    _ANSWER = re.compile(r"(?i)\banswer:")

    def template_inputs(self, request: Request) -> dict[str, Any]:
        return {"conversation": self._chat(request)[0]}

    def render(self, request: Request) -> str:
        return self._template(request) + self._chat(request)[1]

    def ends_turn(self, text: str, tools: Sequence[ToolSpec]) -> bool:
        if not tools:
            return False
        line, line_end, _ = text.lstrip().partition("\n")
        return is_call(text) or (bool(line_end) and not self._ANSWER.search(line))

    def parse(self, text: str, tools: Sequence[ToolSpec]) -> Message:
        if tools and (call := read_call(text, tools)):
            return Message(role="assistant", tool_calls=(call,))
        return Message(role="assistant", content=text.strip())

    def sayable(self, messages: Sequence[Message], opening: Request) -> list[Message]:
        """With tools, a turn is a single call with no words beside it, or the reply."""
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
                    content = self._one_line_until_the_answer(content)
                said.append(Message(role="assistant", content=content))
            else:
                said.append(message)
        return said

    def write(self, turn: Message, request: Request) -> str:
        return write_call(turn.tool_calls[0], request.tools) if turn.tool_calls else turn.content

    def _one_line_until_the_answer(self, reply: str) -> str:
        found = self._ANSWER.search(reply)
        end = found.end() if found else len(reply)
        return " ".join(line for line in reply[:end].split("\n") if line.strip()) + reply[end:]

    @staticmethod
    def _chat(request: Request) -> tuple[list[dict[str, str]], str]:
        """The whole messages, and the lines of an assistant's message that is still open."""
        chat: list[dict[str, str]] = []
        lines = ""
        calls: dict[str, ToolCall] = {}
        for message in request.messages:
            if message.role == "tool":
                call = calls.get(message.tool_call_id)
                written = write_call(call, request.tools) if call else ""
                lines += f"{written} -> {message.content}\n"
            elif message.tool_calls:
                calls = {call.id: call for call in message.tool_calls}
                if message.content:
                    lines += f"{message.content}\n"
            elif message.role == "assistant":
                chat.append({"role": "assistant", "content": lines + message.content})
                lines = ""
            else:
                if lines:
                    chat.append({"role": "assistant", "content": lines})
                chat.append({"role": message.role, "content": message.content})
                lines = ""
        if request.tools:
            listing = [f"{tool.signature}: {tool.description}" for tool in request.tools]
            system = [chat.pop(0)["content"]] if chat and chat[0]["role"] == "system" else []
            chat.insert(0, {"role": "system", "content": "\n".join([*system, "Tools:", *listing])})
        return chat, lines


def _starts_of(tokens: Iterable[str]) -> re.Pattern[str]:
    """Finds the first character of any of them."""
    choices = "|".join(re.escape(token) for token in set(tokens) if len(token) > 1)
    return re.compile(rf"(?={choices})." if choices else r"(?!)", re.DOTALL)
