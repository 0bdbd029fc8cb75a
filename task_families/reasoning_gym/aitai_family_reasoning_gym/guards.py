"""Keeps reasoning-gym's code from doing harm.

Some scorers run an answer as Python. A model wrote it, so only what is plain data gets there.
One generator can run without end, and two print.
"""

import ast
import re
import warnings
from typing import Any

from reasoning_gym.code.contrib.bfit.Compiler import Optimizer
from reasoning_gym.cognition import rectangle_count
from reasoning_gym.cognition.number_sequences import PatternRule

GIVEN_TO_EVAL = ("binary_matrix", "n_queens", "spiral_matrix", "string_insertion")
GIVEN_TO_SYMPY = (
    "countdown",
    "intermediate_integration",
    "polynomial_multiplication",
    "puzzle24",
    "simple_integration",
)

_DATA = (
    ast.Expression,
    ast.List,
    ast.Tuple,
    ast.Constant,
    ast.Name,
    ast.Load,
    ast.UnaryOp,
    ast.USub,
)
_SUMS = (*_DATA, ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.UAdd, ast.Call)
_FUNCTIONS = {"sin", "cos", "tan", "asin", "acos", "atan", "exp", "log", "ln", "sqrt", "Abs"}
_LARGEST_POWER = 100
_LARGEST_TERM = 10**6
_next_term = PatternRule.apply


def is_harmless(task: str, answer: str) -> bool:
    if task in GIVEN_TO_EVAL:
        nodes = _nodes(answer)
        return nodes is None or all(isinstance(node, _DATA) for node in nodes)
    if task in GIVEN_TO_SYMPY:
        nodes = _nodes(answer) if re.fullmatch(r"[A-Za-z0-9 +\-*/().]+", answer) else None
        return nodes is not None and all(map(_is_arithmetic, nodes))
    return True


def _nodes(text: str) -> list[ast.AST] | None:
    """None for what isn't Python, and so can't run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(text.lstrip(" \t"), mode="eval")))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _is_arithmetic(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return len(node.id) == 1 or node.id in _FUNCTIONS
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id in _FUNCTIONS
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float) and abs(node.value) < 1e30
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
        return _degree(node) <= _LARGEST_POWER
    return isinstance(node, _SUMS)


def _degree(node: ast.AST) -> float:
    """A bound on the power that a part comes to. A tower of them would never be worked out."""
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow)):
        return max(map(_degree, ast.iter_child_nodes(node)), default=1)
    exponent = list(ast.walk(node.right))
    if any(isinstance(each, ast.Pow | ast.Call) for each in exponent):
        return float("inf")
    size = 1.0
    for value in (each.value for each in exponent if isinstance(each, ast.Constant)):
        size *= max(abs(value), 1 / abs(value)) if isinstance(value, int | float) and value else 1
    return _degree(node.left) * size


def _bounded_term(rule: Any, sequence: list[int], position: int) -> int:
    """number_sequence squares its terms until memory runs out, before it rejects any above 1,000.

    It takes an overflow as a reason to draw again, so this changes none of its items.
    """
    if abs(sequence[position]) > _LARGEST_TERM:
        raise OverflowError
    return int(_next_term(rule, sequence, position))


PatternRule.apply = _bounded_term
# Items are made on several threads at once, so redirecting stdout could lose it for good.
Optimizer.print = rectangle_count.print = lambda *_, **__: None
