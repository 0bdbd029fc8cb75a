"""Where output goes. Text is never read as markup, and control characters never get through."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click
from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PIPE_WIDTH = 160


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Whoever was reading has had enough, as `head` does. The command goes on unheard."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def console(*, stderr: bool = False) -> Console:
    # Bound now, so that progress still shows while a library's own output is redirected.
    made = _Console(
        file=sys.stderr if stderr else sys.stdout, markup=False, highlight=False, emoji=False
    )
    if not made.is_terminal:
        made.width = max(made.width, _PIPE_WIDTH)
    return made


def text(value: object, style: str = "") -> Text:
    return Text(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(value)), style=style)


def echo(value: object = "", style: str = "", *, stderr: bool = False) -> None:
    """One line, never wrapped, so that a path or a command in it can be copied."""
    console(stderr=stderr).print(text(value, style), soft_wrap=True)


def draw(renderable: RenderableType) -> None:
    console().print(renderable)


def echo_json(value: Any) -> None:
    click.echo(json.dumps(to_jsonable_python(value), indent=2))


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """A header that ends in `>` marks a column of numbers."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        numbers = header.endswith(">")
        justify: Any = "right" if numbers else "left"
        made.add_column(header.rstrip(">"), justify=justify, no_wrap=numbers, overflow="fold")
    for row in rows:
        made.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    return made
