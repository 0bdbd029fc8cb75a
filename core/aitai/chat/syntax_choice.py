"""Finds the syntax in which a model calls tools."""

from typing import Any

from aitai.chat.call_formats import FORMATS, HERMES
from aitai.chat.compact_syntax import CompactSyntax
from aitai.chat.native_syntax import NativeSyntax, SmolLM2Syntax
from aitai.chat.syntax import Syntax, ToolCalls


def syntax_for(tokenizer: Any, calls: ToolCalls = "auto") -> Syntax:
    """A model's own format is the first that reads back a call which its chat template wrote."""
    if calls == "smollm2" or (calls == "auto" and "SmolLM2-1.7B" in str(tokenizer.name_or_path)):
        return SmolLM2Syntax(tokenizer)
    own = getattr(tokenizer, "response_template", None)
    formats = {"auto": (own, *FORMATS), "hermes": (HERMES,), "compact": ()}[calls]
    for call_format in filter(None, formats):
        if (syntax := NativeSyntax(tokenizer, call_format)).fits_the_template():
            return syntax
    return CompactSyntax(tokenizer)
