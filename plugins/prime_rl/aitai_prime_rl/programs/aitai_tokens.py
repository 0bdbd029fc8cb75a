"""Turns conversations into tokens and back, with the very renderer that prime-rl samples through.

Usage: aitai_tokens.py MODEL. It answers each JSON line on its input with one on its output.
"""

import json
import sys
from typing import Any

from renderers import Qwen3RendererConfig, create_renderer  # type: ignore[import-untyped]
from renderers.base import load_tokenizer  # type: ignore[import-untyped]

Json = dict[str, Any]


class Chat:
    def __init__(self, tokenizer: Any, thinking: bool) -> None:
        self._tokenizer = tokenizer
        self._renderer = create_renderer(tokenizer, Qwen3RendererConfig(enable_thinking=thinking))

    def stop_tokens(self) -> list[int]:
        return list(self._renderer.get_stop_token_ids())

    def prompt(
        self, messages: list[Json], tools: list[Json], last: list[list[int]] | None
    ) -> list[int]:
        """`last` is the prompt and the tokens of the latest turn that the model itself wrote.

        As in verifiers, those stay as they were sampled, where the renderer can go on from them.
        """
        if last:
            turn = max(n for n, message in enumerate(messages) if message["role"] == "assistant")
            new = messages[turn + 1 :]
            if extended := self._renderer.bridge_to_next_turn(last[0], last[1], new, tools=tools):
                return list(extended.token_ids)
        return list(self._renderer.render_ids(messages, tools=tools, add_generation_prompt=True))

    def parse(self, tokens: list[int], tools: list[Json]) -> Json:
        """As in verifiers, a call that has no readable name is left out."""
        parsed = self._renderer.parse_response(tokens, tools=tools)
        calls = [
            {"id": f"call_{number}", "name": str(call.name), "arguments": _text(call.arguments)}
            for number, call in enumerate(parsed.tool_calls)
            if call.name
        ]
        reasoning = parsed.reasoning_content or ""
        return {"content": parsed.content, "reasoning": reasoning, "tool_calls": calls}

    def turn(self, message: Json) -> list[int]:
        """What a model has to sample to say this message, through its end-of-turn token."""
        asked = [{"role": "user", "content": "?"}]
        opening = self._renderer.render_ids(asked, add_generation_prompt=True)
        whole = self._renderer.render_ids([*asked, {"reasoning_content": ""} | message])
        # Cut as text, since a token of the whole may reach across the end of the prompt.
        text = self._decode(whole).removeprefix(self._decode(opening)).removesuffix("\n")
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False))


def _text(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments or {})


def main(model: str) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    tokenizer = load_tokenizer(model)
    chats = {thinking: Chat(tokenizer, thinking) for thinking in (False, True)}
    for line in sys.stdin:
        request = json.loads(line)
        method = getattr(chats[request["thinking"]], request["method"])
        print(json.dumps(method(**request["arguments"])), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
