"""Writes docs/api.md from `aitai.__all__`, whose comments are the page's headings.

python scripts/api_reference.py > docs/api.md
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import is_dataclass
from itertools import pairwise
from types import ModuleType
from typing import Any

from pydantic import BaseModel

import aitai

INTRODUCTION = """\
# The Python API

```python
import aitai

settings = aitai.load_settings(families=["examples/tickets.csv"])
run = aitai.teach(settings, out="runs/tickets")
print(run.confirmations()[-1].post)  # The best model's score on sealed rows, with its interval.
```

Import every name from `aitai` itself: the modules behind it may move. Most users need only the
first section. [Writing a family](writing-a-family.md) and [writing a plugin](writing-a-plugin.md)
show the others at work. `scripts/api_reference.py` writes this page from the code."""

SHORT_SECTIONS = ("Helpers", "Earlier names")


def sections() -> Iterator[tuple[str, list[str]]]:
    listed = inspect.getsource(aitai).partition("__all__ = [")[2]
    for part in listed.split("    # ")[1:]:
        yield part.partition("\n")[0], re.findall(r'(?m)^    "(\w+)",', part)


def page() -> str:
    parts = [INTRODUCTION]
    for title, names in sections():
        parts.append(f"## {title}")
        if title in SHORT_SECTIONS:
            parts.append(_table("Name", [(name, _in_short(name)) for name in names]))
        else:
            parts += [_in_full(name, getattr(aitai, name)) for name in names]
    return "\n\n".join(parts)


def _in_short(name: str) -> str:
    value = getattr(aitai, name)
    if isinstance(value, ModuleType):
        return _summary(value)
    if not _is_ours(value):
        return ""
    return _summary(value) if value.__name__ == name else f"Now `{value.__name__}`."


def _in_full(name: str, value: Any) -> str:
    if value is aitai.hookimpl:
        return f"### `{name}`\n\nThe decorator for each of a plugin's [hooks](plugins.md)."
    value = inspect.unwrap(value)  # A cached function is shown as the function.
    if not _is_ours(value):
        shown = re.sub(r"\b(aitai\.[a-z_.]+|typing)\.", "", repr(value))
        return f"### `{name}`\n\n`{shown}`"
    definition = ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]
    parts = [f"### `{name}`"]
    if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
        parts.append(f"`{_signature(definition)}`")
    parts.append(inspect.cleandoc(value.__doc__ or "") if _has_docstring(definition) else "")
    if isinstance(definition, ast.ClassDef):
        is_data = issubclass(value, BaseModel) or is_dataclass(value)
        parts.append(_table("Field" if is_data else "Member", list(_members(definition))))
    return "\n\n".join(part for part in parts if part)


def _members(definition: ast.ClassDef) -> Iterator[tuple[str, str]]:
    for node, following in pairwise([*definition.body, None]):
        if isinstance(node, ast.AnnAssign) and not ast.unparse(node.target).startswith("_"):
            text = getattr(getattr(following, "value", None), "value", "")
            is_docstring = isinstance(following, ast.Expr) and isinstance(text, str)
            yield ast.unparse(node.target), _first_paragraph(text if is_docstring else "")
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name[0] != "_":
            marks = {ast.unparse(each) for each in node.decorator_list}
            name = node.name if marks & {"property", "cached_property"} else _signature(node)
            required = "**Required.** " if "abstractmethod" in marks else ""
            yield name, required + _first_paragraph(ast.get_docstring(node) or "")


def _signature(node: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    arguments = re.sub(r"^(self|cls)(, |$)", "", ast.unparse(node.args))
    returns = ast.unparse(node.returns) if node.returns else "None"
    start = "async " if isinstance(node, ast.AsyncFunctionDef) else ""
    return f"{start}{node.name}({arguments})" + ("" if returns == "None" else f" -> {returns}")


def _table(heading: str, rows: list[tuple[str, str]]) -> str:
    if not any(meaning for _, meaning in rows):
        return ", ".join(f"`{name}`" for name, _ in rows)
    cells = ((f"`{name}`", meaning.strip()) for name, meaning in rows)
    lines = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in cells)
    return "\n".join([f"| {heading} | Meaning |", "|---|---|", *lines])


def _is_ours(value: Any) -> bool:
    is_defined = inspect.isfunction(value) or inspect.isclass(value)
    return is_defined and value.__module__.startswith("aitai")


def _has_docstring(node: ast.stmt) -> bool:
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    return isinstance(node, kinds) and ast.get_docstring(node) is not None


def _summary(value: Any) -> str:
    return _first_paragraph(value.__doc__ or "")


def _first_paragraph(text: str) -> str:
    return " ".join(inspect.cleandoc(text).partition("\n\n")[0].split())


if __name__ == "__main__":
    print(page())
