"""The ways in which chat templates write tool calls, as transformers' response templates.

transformers does the parsing. A model that comes with a response template needs none of these.
"""

from typing import Any

ResponseTemplate = dict[str, Any]

# A closing tag inside one of the JSON's strings closes nothing.
_OUTSIDE_STRINGS = r'"(?:[^"\\]|\\.)*+"(*SKIP)(*FAIL)|'
_JSON = {"content": "json", "content_args": {"allow_non_json": True}}
_NAMED = {"function": {"name": "{name}", "arguments": "{content}"}}


def _format(**calls: Any) -> ResponseTemplate:
    words = {"content": "text", "content_args": {"strip": False}, "repeats": True, "join": ""}
    fields = {"tool_calls": calls | {"repeats": True}, "content": words}
    # No prompt is passed to the parser, so there is no start of a reply to find in one.
    return {"start_anchor_pattern": r"\Z", "fields": fields}


def _tags(pattern: str) -> dict[str, Any]:
    return {"content": "xml-inline", "content_args": {"tag_pattern": pattern}, "transform": _NAMED}


HERMES = _format(open="<tool_call>", close_pattern=f"{_OUTSIDE_STRINGS}</tool_call>", **_JSON)
"""Qwen2.5 and Qwen3. SmolLM2-1.7B puts a list of calls between the same tags."""

FORMATS = (
    HERMES,
    # Qwen3.5, Qwen3-Coder and Nemotron
    _format(
        open_pattern=r"<tool_call>\s*<function=(?P<name>[\w.-]+)>",
        close="</tool_call>",
        **_tags(r"<parameter=(?P<key>[^>]+)>\n?(?P<value>.*?)\n?</parameter>"),
    ),
    # GLM
    _format(
        open_pattern=r"<tool_call>(?P<name>[\w.-]+)",
        close="</tool_call>",
        **_tags(r"<arg_key>(?P<key>.+?)</arg_key>\s*<arg_value>(?P<value>.*?)</arg_value>"),
    ),
    # Llama 3
    _format(
        open_pattern=r'\A\s*(?:<\|python_tag\|>)?(?=\{\s*"name")', close_pattern=r"\Z", **_JSON
    ),
    # Mistral, with a list of calls or with a marker for each
    _format(open_pattern=r"\[TOOL_CALLS\]\s*(?=\[)", close_pattern=r"\Z", **_JSON),
    _format(
        open_pattern=r"\[TOOL_CALLS\](?P<name>[\w.-]+)(?:\[CALL_ID\]\w+)?\[ARGS\]",
        close_pattern=r"(?=\[TOOL_CALLS\])|\Z",
        transform=_NAMED,
        **_JSON,
    ),
    # LFM2
    _format(open="<|tool_call_start|>", close="<|tool_call_end|>", content="python-call-list"),
)
