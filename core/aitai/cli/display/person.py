"""A person at the terminal as a `Policy`."""

import csv
import json
import re
import sys

from aitai.base.errors import AitaiError, suggest
from aitai.chat.messages import Reply, Request, ToolCall, ToolSpec, say
from aitai.cli.display import output
from aitai.families.answers import final_answer


class Person:
    async def reply(self, request: Request) -> Reply:
        if request.messages[-1].role == "tool":
            output.echo(request.messages[-1].content, "cyan")
        while True:
            try:
                line = input("> ").strip()
            except EOFError:
                raise AitaiError("The input ended before an answer.") from None
            if not sys.stdin.isatty():
                output.echo(line)
            if final_answer(line) and line.lower().startswith("answer"):
                return say(line)
            try:
                return say("", _call(line, {tool.name: tool for tool in request.tools}))
            except ValueError as error:
                output.echo(f"{error} To finish, type Answer: and your answer.", "yellow")


def _call(line: str, tools: dict[str, ToolSpec]) -> ToolCall:
    """Reads `get(Zoe, boss)`, or `get Zoe boss`."""
    found = re.fullmatch(r"(\w+)\s*(?:\((.*)\)|(.*))", line)
    if found is None or found[1] not in tools:
        raise ValueError(f"That is no tool. {suggest(found[1] if found else '', tools)}")
    tool, text = tools[found[1]], found[2] or found[3] or ""
    separator = "," if found[2] or "," in text else " "
    values = [
        v.strip(" '") for v in next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    ]
    if not len(tool.parameters.get("required", ())) <= len(values) <= len(tool.arguments):
        raise ValueError(f"Call it as {tool.signature}.")
    arguments = {}
    for (name, schema), value in zip(tool.arguments.items(), values, strict=False):
        structured = schema.get("type") in ("array", "object")
        arguments[name] = json.loads(value) if structured else value
    return ToolCall.of(tool.name, **arguments)
