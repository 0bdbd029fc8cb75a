"""Slurm's way of writing a length of time."""

import math
import re

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_UNITS = {
    r"\d+": (_MINUTE,),
    r"\d+:\d+": (_MINUTE, 1),
    r"\d+:\d+:\d+": (_HOUR, _MINUTE, 1),
    r"\d+-\d+(:\d+){0,2}": (_DAY, _HOUR, _MINUTE, 1),
}


def seconds_of(text: str) -> float | None:
    """None if it is no duration."""
    if text.upper() in ("UNLIMITED", "INFINITE"):
        return math.inf
    for pattern, units in _UNITS.items():
        if re.fullmatch(pattern, text):
            numbers = map(int, re.split("[-:]", text))
            return sum(number * unit for number, unit in zip(numbers, units, strict=False))
    return None
