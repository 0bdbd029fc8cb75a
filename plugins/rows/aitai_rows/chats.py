"""Conversations as columns: the last reply is the answer, and what led to it is the prompt."""

import json
from dataclasses import replace
from typing import Any

from aitai_rows import names
from aitai_rows.table import Row, Table

_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}


def flatten(table: Table) -> Table:
    """A table of chats gets `system`, `prompt` and `answer` in their place. Others are kept."""
    sources = _chat_columns(table)
    if not sources:
        return table
    kept = {name: written for name, written in table.columns.items() if name not in sources}
    flat = replace(table, columns=kept, rows=[])
    flat.notes = [*table.notes, f"the chats in {table.quoted(sources)}, as prompts and answers"]
    for row in table.rows:
        try:
            made = _cells([turn for source in sources for turn in _turns(row, source)])
        except ValueError as error:
            raise table.fault(row.number, f"in {table.quoted(sources)}, {error}.") from None
        others = [(column, text) for column, text in row.cells.items() if column not in sources]
        flat.add(row.number, [*others, *((flat.column(name), text) for name, text in made)])
    return flat


def _chat_columns(table: Table) -> list[str]:
    """`messages`, or a `prompt` and a `completion` that are both lists of messages."""
    if not table.rows or "answer" in table.columns:
        return []
    first = table.rows[0].cells
    for columns in (*([name] for name in names.CHATS), ["prompt", "completion"]):
        if all(first.get(column, "").startswith("[") for column in columns):
            text = first[columns[0]]
            if '"role"' in text or '"from"' in text:
                return columns
    return []


def _turns(row: Row, column: str) -> list[tuple[str, str]]:
    try:
        messages = json.loads(row.cells.get(column, ""), parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        messages = None
    if not isinstance(messages, list) or not all(isinstance(m, dict) for m in messages):
        raise ValueError('there is no list like [{"role": "user", "content": "..."}, ...]')
    return [_turn(message) for message in messages]


def _turn(message: dict[str, Any]) -> tuple[str, str]:
    written = str(message.get("role", message.get("from"))).strip().lower()
    role = _ROLES.get(written, written)
    if role == "tool" or message.get("tool_calls"):
        raise ValueError("a message uses a tool, and a task with tools needs a Python file")
    if role not in ("system", "user", "assistant"):
        raise ValueError(f"the role {written!r} is not system, user or assistant")
    content = message.get("content", message.get("value")) or ""
    parts = content if isinstance(content, list) else [{"text": content}]
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts):
        raise ValueError(f"the {role}'s message holds something other than text")
    return role, "\n".join(part["text"] for part in parts).strip()


def _cells(turns: list[tuple[str, str]]) -> list[tuple[str, str]]:
    system = "\n".join(text for role, text in turns if role == "system")
    spoken = [(role, text) for role, text in turns if role != "system"]
    if len(spoken) < 2 or spoken[-1][0] != "assistant":
        raise ValueError("the chat doesn't end with the assistant's reply to a user")
    *before, (_, answer) = spoken
    if len(before) == 1:
        prompt = before[0][1]
    else:
        prompt = "\n".join(f"{role.capitalize()}: {text}" for role, text in before)
    cells = [("prompt", prompt), ("answer", answer)]
    return [(names.SYSTEM, system), *cells] if system else cells
