"""Copies a family's tools and checker out of their module, and leaves its generator behind."""

import ast
import inspect
import symtable
import sys
from collections.abc import Callable, Iterator
from typing import Any

from aitai.base.errors import AitaiError
from aitai.families.family import Family


def tools_and_checker(family: Family, *, checker: bool = True) -> str:
    """A module with those functions and what they use, as the family's author wrote them."""
    functions = list(dict.fromkeys([*family.tools, *[family.check] * checker]))
    shipped = [f for f in functions if f.__module__.partition(".")[0] == "aitai"]
    own = [f for f in functions if f not in shipped]
    parts = [f'"""The tools {"and the checker " * checker}of {family.name}."""']
    imports = [f"from aitai import {f.__name__}" for f in shipped]
    body: list[str] = []
    if own:
        own_imports, body = _excerpt(family, own)
        imports = own_imports + imports
    return "\n\n\n".join(["\n\n".join([*parts, "\n".join(imports)]).strip(), *body]) + "\n"


def _excerpt(family: Family, functions: list[Callable[..., Any]]) -> tuple[list[str], list[str]]:
    module = sys.modules[functions[0].__module__]
    for function in functions:
        if getattr(module, function.__name__, None) is not function:
            raise _refusal(family, f"{function.__name__} is not at the top of {module.__name__}")
    text = inspect.getsource(module)
    statements = ast.parse(text).body

    needed = {function.__name__ for function in functions}
    kept: list[ast.stmt] = []
    while new := [s for s in statements if s not in kept and needed & set(_changed(s))]:
        kept += new
        needed |= {name for statement in new for name in _globals_used(statement)}
    if any(vars(module).get(name) is inspect.unwrap(family.generate) for name in needed):
        raise _refusal(family, "they use the generator, which a job must not get")

    imports: list[str] = []
    body: list[str] = []
    lines = text.split("\n")
    package = module.__name__.partition(".")[0]
    for statement in statements:
        if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
            imports.append(ast.unparse(statement))
        elif statement in kept and isinstance(statement, ast.Import | ast.ImportFrom):
            statement.names = [alias for alias in statement.names if _bound(alias) in needed]
            line = ast.unparse(statement)
            if line.split()[1].partition(".")[0] in ("", package):
                raise _refusal(family, f"they need the family's own package ({line})")
            imports.append(line)
        elif statement in kept:
            first = min(
                node.lineno for node in [statement, *getattr(statement, "decorator_list", [])]
            )
            body.append("\n".join(lines[first - 1 : statement.end_lineno]))
    return imports, body


def _changed(node: ast.AST) -> Iterator[str]:
    """The module-level names that a statement defines or alters."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield _bound(node)
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
        yield _root(node)
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        if isinstance(node.value.func, ast.Attribute):  # TABLE.update(...)
            yield _root(node.value.func)
    elif isinstance(node, ast.If) and "__name__" in ast.unparse(node.test):
        return
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _changed(child)


def _globals_used(statement: ast.stmt) -> set[str]:
    """By Python's own scoping, so that a local name never drags in a global of the same name."""
    tables = [symtable.symtable(ast.unparse(statement), "family", "exec")]
    names: set[str] = set()
    for table in tables:
        tables += table.get_children()
        names |= {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    return names


def _root(node: ast.AST) -> str:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _refusal(family: Family, reason: str) -> AitaiError:
    return AitaiError(
        f"The tools and checker of {family.name} can't be copied into a starter job: {reason}. "
        "Define them at the top level of one module that holds all that they use."
    )
