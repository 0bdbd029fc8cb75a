"""Errors that a user can act on. The CLI prints them as a message, never as a traceback."""

import difflib
from collections.abc import Iterable


class AitaiError(Exception):
    """Something expected went wrong. The message names the cause and, where known, the fix."""

    exit_code = 1


class UsageError(AitaiError):
    """A bad argument, setting or input file."""

    exit_code = 2


class JobError(AitaiError):
    """The job's own fault: an exception in its code, a cap that it passed, a NaN."""


class WorkerLost(AitaiError):
    """A worker died or could not be reached. Our fault, so its work is tried again."""


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known name that `word` is most likely a typo of."""
    by_lower = {name.lower(): name for name in known}
    found = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return by_lower[found[0]] if found else None


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that helps someone who typed `word` where one of `known` belongs."""
    names = sorted(known)
    if guess := closest(word, names):
        return f"Did you mean '{guess}'?"
    return f"Choose from: {', '.join(names)}." if names else "There is none to choose from."
