"""Conversations as tokens, for the supervised stage and for the scorer.

The renderer runs in prime-rl's environment, so it is the one that RL samples through, whatever
version of it the worker has.
"""

import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from aitai import Message, ToolSpec, chat_messages, chat_tools
from aitai_prime_rl import failures, machine
from aitai_prime_rl.settings import PrimeSettings


class Turn(NamedTuple):
    """One reply of the model, as tokens."""

    prompt: list[int]
    tokens: list[int]


class Renderer:
    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self._process, self._log = process, log

    def stop_tokens(self) -> list[int]:
        return list(self._ask("stop_tokens"))

    def prompt(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec],
        last: Turn | None,
        *,
        thinking: bool,
    ) -> list[int]:
        """`last` is the model's latest turn. A worked example's turns are not the model's."""
        wire = chat_messages(messages, "reasoning_content")
        return list(
            self._ask("prompt", thinking, messages=wire, tools=chat_tools(tools), last=last)
        )

    def parse(self, tokens: list[int], tools: Sequence[ToolSpec], *, thinking: bool) -> Message:
        said = self._ask("parse", thinking, tokens=tokens, tools=chat_tools(tools))
        return Message(role="assistant", **said)

    def turn(self, message: Message, *, thinking: bool) -> list[int]:
        """What a model has to sample to say this message."""
        [wire] = chat_messages([message], "reasoning_content" if thinking else None)
        return list(self._ask("turn", thinking, message=wire))

    def _ask(self, method: str, thinking: bool = False, **arguments: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        request = {"method": method, "thinking": thinking, "arguments": arguments}
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        if not (answer := self._process.stdout.readline()):
            raise failures.broken("prime-rl's renderer failed", self._log)
        return json.loads(answer)


@contextmanager
def renderer(model: Path, settings: PrimeSettings, log: Path) -> Iterator[Renderer]:
    python, program = settings.environment / "bin/python", machine.PROGRAMS / "aitai_tokens.py"
    with log.open("ab") as file:
        process = subprocess.Popen(
            [python, "-E", program, model],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=file,
        )
    try:
        yield Renderer(process, log)
    finally:
        process.kill()
        process.communicate()
