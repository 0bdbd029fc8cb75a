"""How many tokens demonstrations take: by a model's own tokenizer, or else by an estimate."""

import json
import threading
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from aitai import (
    AitaiError,
    Demonstration,
    InnerTrainer,
    JobLimits,
    Message,
    Request,
    Syntax,
    ToolSpec,
    estimate_tokens,
    shared_tokens,
    syntax_for,
)

# Jobs are validated on several threads, and transformers breaks if two import it at once.
_LOADING = threading.Lock()


class Size(NamedTuple):
    prompt: list[int]
    """Its tokens. In an estimate, equal messages have equal stand-ins."""
    length: int
    longest_reply: int


def syntax_of(trainer: InnerTrainer, model: str) -> Syntax | None:
    """None if the model's tokenizer can't be had here."""
    if "/" not in model and not Path(model).is_dir():
        return None
    try:
        with _LOADING:
            found = trainer.tokenizer(model)
        return syntax_for(found[0], trainer.tool_calls) if found else None
    except AitaiError:
        return None


def counted(shown: Demonstration, opening: Request, syntax: Syntax) -> Size:
    """As the trainer counts it. `opening` has the tools and the sampling."""
    tools = opening.tools if shown.tools is None else shown.tools
    first = last = opening.model_copy(update={"messages": shown.prompt, "tools": tools})
    said, replies = syntax.sayable(shown.messages, first), []
    for place, turn in enumerate(said):
        if turn.role == "assistant":
            last = first.model_copy(update={"messages": (*first.messages, *said[:place])})
            replies.append(len(syntax.reply_tokens(turn, last, syntax.ends(None))))
    prompt = syntax.prompt_tokens(first)
    before_last = syntax.prompt_tokens(last) if len(replies) > 1 else prompt
    return Size(prompt, len(before_last) + replies[-1], max(replies))


def estimated(shown: Demonstration, tools: Sequence[ToolSpec]) -> Size:
    listed = " ".join(f"{tool.signature}: {tool.description}" for tool in tools)
    if shown.tools:  # A model may be shown their whole schemas, which can be long.
        listed = json.dumps([tool.model_dump() for tool in shown.tools], ensure_ascii=False)
    prompt = [
        token
        for message in (Message(role="system", content=listed), *shown.prompt)
        for token in [hash(message)] * estimate_tokens([message])
    ]
    replies = (estimate_tokens([turn]) for turn in shown.messages if turn.role == "assistant")
    return Size(prompt, len(prompt) + estimate_tokens(shown.messages), max(replies, default=0))


def batch_costs(sizes: Sequence[Size], batch_size: int, limits: JobLimits) -> Iterator[int]:
    """What each batch counts toward the cap, without end, as the demonstrations repeat."""
    stream = cycle(sizes)
    while batch := list(islice(stream, batch_size)):
        prompts = [size.prompt for size in batch] if limits.shared_opening == "once" else []
        yield sum(size.length for size in batch) - shared_tokens(prompts)
