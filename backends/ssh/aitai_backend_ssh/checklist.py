"""The checks of a new machine, each with its time."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from aitai import Frozen


class Check(Frozen):
    what: str
    passed: bool
    seconds: float

    def __str__(self) -> str:
        return f"  {'ok' if self.passed else 'FAILED':<6} {self.seconds:6.1f} s  {self.what}"


@dataclass(frozen=True)
class Checklist:
    note: Callable[[Check], None]

    @contextmanager
    def timed(self, what: str) -> Iterator[None]:
        """The check passes unless the block raises an error."""
        started = time.monotonic()
        try:
            yield
        except Exception:
            self.note(Check(what=what, passed=False, seconds=time.monotonic() - started))
            raise
        self.note(Check(what=what, passed=True, seconds=time.monotonic() - started))
