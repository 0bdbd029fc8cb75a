"""What a checker may return, and the score that it stands for."""

import re
import reprlib
from typing import SupportsFloat

from aitai.base.errors import UsageError


def item_score(value: object, checker: str = "") -> float:
    """A bool, a number from 0 to 1, or what `re.match` returns, as a number from 0 to 1."""
    if value is None or isinstance(value, re.Match):
        return float(value is not None)
    if isinstance(value, SupportsFloat) and 0 <= float(value) <= 1:
        return float(value)
    raise UsageError(
        f"The checker {checker} returned {reprlib.repr(value)}. It must return True or False, "
        "a number from 0 to 1, or a regex match."
    )
