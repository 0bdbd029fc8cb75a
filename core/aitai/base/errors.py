"""Errors that a user can act on. The CLI prints them as a message, never as a traceback."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path


class AitaiError(Exception):
    """Something expected went wrong. The message names the cause and, where known, the fix."""

    exit_code = 1


class UsageError(AitaiError):
    """A bad argument, setting or input file."""

    exit_code = 2


class MissingPlugin(UsageError):
    """The settings name plugins that an extra would install. It has a line for each."""


class NeedsUser(AitaiError):
    """Raised in a worker when no work can succeed until the user has put something right."""


class JobError(AitaiError):
    """The job's own fault: an exception in its code, a cap that it passed, a NaN."""


class OutOfMemory(JobError):
    """The job needs more of a GPU's memory than there is. Training it again would not help."""


class WorkerLost(AitaiError):
    """A worker died or could not be reached. Our fault, so its work is tried again."""


class MachineBroken(WorkerLost):
    """Raised in a worker whose machine can't be trusted with more work. It is replaced."""


class Preempted(WorkerLost):
    """A scheduler took the worker's machine back. It is nobody's fault, and counts as no try."""


class NoStock(WorkerLost):
    """No machine can be had at present. The pool asks again for a while."""


class ReplyLost(AitaiError):
    """An agent's model couldn't answer one request, though it may others. The episode is lost."""

    def __init__(
        self,
        *message: object,
        prompt_tokens: int = 0,
        completion_tokens: int = 0,
        usd: float | None = None,
    ) -> None:
        """The counts and the price are for a request that was billed all the same."""
        super().__init__(*message)
        self.prompt_tokens, self.completion_tokens, self.usd = prompt_tokens, completion_tokens, usd


def explain(error: BaseException) -> str:
    """One line for any exception. An unexpected one gets its type and its place."""
    if isinstance(error, AitaiError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    place = (
        f" at {Path(*Path(frames[-1].filename).parts[-2:])}:{frames[-1].lineno}" if frames else ""
    )
    return f"{type(error).__name__}{place}: {str(error)[:300]}".removesuffix(": ")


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
