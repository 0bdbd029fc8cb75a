"""Reads a failed program's logs: keeps them whole, and finds the error that began it."""

import re
import sys
from pathlib import Path

from aitai import MachineBroken, OutOfMemory
from aitai_prime_rl.settings import PrimeSettings

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# By its name, or by its module in front, as in packaging.version.InvalidVersion.
_EXCEPTION = re.compile(r"\b(?:[A-Z]\w*(?:Error|Exception)|(?:[a-z_]\w*\.)+[A-Z][a-z]\w*): .*")
# What a parent process says when its child has failed, after the child's own error.
_CONSEQUENCE = re.compile(
    r"See root cause above|See stack trace|ChildFailedError|EngineDeadError|failed with exit code"
)
_OUT_OF_MEMORY = re.compile(r"OutOfMemoryError|CUDA out of memory")


def text_of(log: Path) -> str:
    return _COLOUR.sub("", log.read_text(errors="replace"))


def root_cause(log: Path) -> str:
    """The last exception that isn't another's consequence, or else the log's last words."""
    text = text_of(log)
    causes = [found for found in _EXCEPTION.findall(text) if not _CONSEQUENCE.search(found)]
    if causes:
        return str(causes[-1][:500])
    return " ".join(text.split())[-500:] or "it printed nothing"


def broken(what: str, log: Path, *more: Path) -> MachineBroken:
    """Copies every log into the worker's own, which outlasts the job and the machine."""
    for each in dict.fromkeys([log, *more]):
        print(f"--- {each.name}\n{text_of(each)}", file=sys.stderr, flush=True)
    return MachineBroken(f"{what}: {root_cause(log)} (The worker's log has all that it printed.)")


def ran_out_of_memory(log: Path) -> bool:
    return bool(_OUT_OF_MEMORY.search(text_of(log)))


def too_large(settings: PrimeSettings) -> OutOfMemory:
    budget = settings.gpu_memory_gb
    return OutOfMemory(f"Training needs more than {budget:g} GB of a GPU. Lower seq_len.")
