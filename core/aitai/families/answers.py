"""Finding a model's final answer, and comparing it with the right one."""

import re
from decimal import Decimal
from typing import Any

ANSWER_RULE = "End with 'Answer:' and the answer."

_MARKER = re.compile(r"\banswer\b[*_ ]*:[*_ ]*(.*)", re.IGNORECASE | re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+|\d{1,3}(,\d{3})+)(\.\d+)?")


def final_answer(reply: str) -> str | None:
    """All that follows the first `Answer:`, or None.

    Taking all of it is what makes a hedge wrong: a second answer stays in the text.
    """
    found = _MARKER.search(reply)
    return (found[1].strip() or None) if found else None


def same_answer(answer: str, expected: str) -> bool:
    """Equal, apart from case, spacing, quotes, a full stop and how a number is written."""
    return _plain(answer) == _plain(expected)


def check_answer(world: Any, answer: str, expected: str) -> bool:
    """The checker of a family that doesn't bring its own."""
    return same_answer(answer, expected)


def _plain(text: str) -> str | Decimal:
    spaced = " ".join(text.casefold().split())
    bare = spaced.lstrip(" \"'`*").rstrip(" \"'`*.") or spaced
    return Decimal(bare.replace(",", "")) if _NUMBER.fullmatch(bare) else bare
