"""How a conversation with tools becomes tokens for a model, and a model's text becomes calls.

Training, scoring and serving use this module, and an export ships a copy of it. A tokenizer is
one of transformers', which is never imported here.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Literal

from aitai.base.errors import AitaiError
from aitai.chat.messages import Message, Request, ToolCall, ToolSpec

ToolCalls = Literal["auto", "compact", "hermes", "smollm2"]
"""`hermes` is JSON in `<tool_call>` tags where a template writes that, and else `compact`."""

# A noncharacter. The text on either side of one is encoded apart, so no token spans it.
_CUT = "\ufdd0"
_MARK = "Kumquat"


class Syntax(ABC):
    name: ToolCalls = "auto"
    """What `syntax_for` needs to give it again, wherever the model's files then are."""
    ends_by_text = False
    """Whether `ends_turn` can ever be true."""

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

    @cached_property
    def end_of_turn(self) -> int:
        """The token that the template closes a reply with, which is not always the model's last."""
        chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": _MARK}]
        after = self._apply(conversation=chat).rpartition(_MARK)[2].strip()
        token = next(iter(self._encode(after)), None)
        added = self.tokenizer.added_tokens_decoder.get(token)
        return int(token if token and added and added.special else self.tokenizer.eos_token_id)

    def ends(self, configured: int | list[int] | None) -> set[int]:
        """Every token that ends a reply, given those of the model's generation config."""
        given = configured if isinstance(configured, list) else [configured]
        ends = [self.end_of_turn, self.tokenizer.eos_token_id, *given]
        return {token for token in ends if token is not None}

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
        tokens.append(self.end_of_turn)
        ends = ends | {self.end_of_turn}
        return tokens[: next(place for place, token in enumerate(tokens, 1) if token in ends)]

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
        return self._apply(**self.template_inputs(request), add_generation_prompt=ask)

    def _apply(self, **inputs: Any) -> str:
        try:
            text: str = self.tokenizer.apply_chat_template(**inputs, tokenize=False)
        except Exception as error:  # A template is a program, and can raise anything.
            name = self.tokenizer.name_or_path
            raise AitaiError(f"The chat template of '{name}' fails on this chat: {error}") from None
        return text

    def _with_roles_it_has(self, chat: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Where the template refuses or drops a system message, the user says it first."""
        if not chat or chat[0]["role"] != "system" or self._has_system_role:
            return chat
        return [chat[0] | {"role": "user"}, {"role": "assistant", "content": "OK."}, *chat[1:]]

    @cached_property
    def _has_system_role(self) -> bool:
        chat = [{"role": "system", "content": _MARK}, {"role": "user", "content": "Hi"}]
        more = [{"role": "assistant", "content": "Hello"}, {"role": "user", "content": "Bye"}]
        try:
            return all(_MARK in self._apply(conversation=each) for each in (chat, chat + more))
        except AitaiError:
            return False


def one_call_a_turn(messages: Sequence[Message]) -> list[Message]:
    """Each call becomes a turn of its own, with no words beside it, just before its result."""
    split: list[Message] = []
    calls: dict[str, ToolCall] = {}
    for message in messages:
        if message.tool_calls:
            calls = {call.id: call for call in message.tool_calls}
        elif message.role == "tool":
            split += [Message(role="assistant", tool_calls=(calls[message.tool_call_id],)), message]
        else:
            split.append(message)
    return split


def _starts_of(tokens: Iterable[str]) -> re.Pattern[str]:
    """Finds the first character of any of them."""
    choices = "|".join(re.escape(token) for token in set(tokens) if len(token) > 1)
    return re.compile(rf"(?={choices})." if choices else r"(?!)", re.DOTALL)
