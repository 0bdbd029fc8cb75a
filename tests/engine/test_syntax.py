import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aitai import Message, Request, Sampling, ToolCall
from aitai.chat.syntax import CompactSyntax, NativeSyntax, syntax_for
from aitai.chat.toolbox import Toolbox
from support import tiny


def get(world, person: str, field: str):
    """Look up."""


def pay(world, amount: int, tags: list[str], note: str = ""):
    """Pay."""


TOOLS = Toolbox([get, pay]).specs
CALL = ToolCall(id="1", name="get", arguments='{"person": "Zoe", "field": "boss"}')
CONVERSATION = (
    Message(role="system", content="Help."),
    Message(role="user", content="Who?"),
    Message(role="assistant", tool_calls=(CALL,)),
    Message(role="tool", content="Max", tool_call_id="1"),
)


@pytest.fixture(scope="module")
def compact():
    return syntax_for(tiny.tokenizer(tiny.PLAIN_TEMPLATE))


@pytest.fixture(scope="module")
def native():
    return syntax_for(tiny.tokenizer(tiny.TOOL_TEMPLATE))


def test_a_models_own_tool_template_is_used_where_it_has_one(compact, native):
    assert isinstance(compact, CompactSyntax)
    assert isinstance(native, NativeSyntax)


def test_compact_calls_and_results_continue_one_message(compact):
    assert compact.render(Request(messages=CONVERSATION, tools=TOOLS[:1])) == (
        "<|start|>system\nHelp.\nTools:\nget(person, field): Look up.<|end|>\n"
        "<|start|>user\nWho?<|end|>\n<|start|>assistant\nget(Zoe, boss) -> Max\n"
    )


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("get(Zoe, boss)", {"person": "Zoe", "field": "boss"}),
        (" get(\"Zoe, Jr\",'boss')\n", {"person": "Zoe, Jr", "field": "boss"}),
        ("get(field=boss, person=Zoe)", {"person": "Zoe", "field": "boss"}),
        ("get(12, a, b)", {"person": "12", "field": "a, b"}),
        ("get()", {}),
        (r'get("\ud800", NaN)', {"person": r'"\ud800"', "field": "NaN"}),
        ('pay(12, ["a", "b"])', {"amount": 12, "tags": ["a", "b"]}),
    ],
)
def test_compact_calls_are_read_as_models_write_them(compact, text, arguments):
    assert compact.ends_turn(text, TOOLS)
    [call] = compact.parse(text, TOOLS).tool_calls
    assert json.loads(call.arguments) == arguments


@pytest.mark.parametrize("text", ["get(Zoe", 'get("a)', "get(f(x)", "Answer: 3"])
def test_an_unfinished_line_does_not_end_the_turn(compact, text):
    assert not compact.ends_turn(text, TOOLS)
    assert compact.parse(text, TOOLS) == Message(role="assistant", content=text)


@given(person=st.text(), field=st.text())
def test_any_call_reads_back_as_it_was_written(compact, person, field):
    call = ToolCall.of("get", person=person, field=field)
    turns = (Message(role="assistant", tool_calls=(call,)), Message(role="tool", content="ok"))
    text = compact.render(Request(messages=(CONVERSATION[1], *turns), tools=TOOLS))
    line = text.partition("<|start|>assistant\n")[2].removesuffix(" -> ok\n")
    assert compact.parse(line, TOOLS).tool_calls == (call,)


@given(st.text(alphabet='get(pay), "\\[]=1\n<tool_call>{}:'))
def test_no_text_makes_a_parser_raise(compact, native, text):
    for syntax in (compact, native):
        assert syntax.parse(f"pay({text})", TOOLS).role == "assistant"
        assert syntax.parse(f"<tool_call>{text}</tool_call>", TOOLS).role == "assistant"


@pytest.mark.parametrize("thinking", [True, False])
def test_the_native_template_gets_tools_calls_and_the_thinking_mode(native, thinking):
    text = native.render(
        Request(messages=CONVERSATION, tools=TOOLS, sampling=Sampling(thinking=thinking))
    )
    assert '"description": "Look up."' in text
    assert f'<tool_call>{{"name": "get", "arguments": {CALL.arguments}}}</tool_call>' in text
    assert text.endswith("<think></think>") != thinking


def test_native_replies_split_into_thinking_text_and_calls(native):
    one = f'<tool_call>\n{{"name": "get", "arguments": {CALL.arguments}}}\n</tool_call>'
    message = native.parse(f"<think>{one}</think>Sure.{one}{one}<tool_call>oops</tool_call>", TOOLS)
    assert message.reasoning == one
    assert message.content == "Sure.<tool_call>oops</tool_call>"
    assert [call.arguments for call in message.tool_calls] == [CALL.arguments] * 2
