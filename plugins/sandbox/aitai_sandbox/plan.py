"""What a warden is told, and what it reports: one JSON line each way."""

import os
import site
from pathlib import Path
from typing import Literal

from aitai import Frozen, JobLimits

Mechanism = Literal["landlock", "bubblewrap", "broker", "seatbelt", "rlimit"]

# All of the user's environment that job code gets, so it never sees a key.
_PASSED_ON = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "OPENBLAS_CORETYPE")


class View(Frozen):
    """What job code may read, beside its own folder."""

    roots: tuple[Path, ...]
    hidden: tuple[Path, ...]
    """Exceptions beneath the roots, with links resolved."""

    def shows(self, path: Path) -> bool:
        path = path.resolve()
        beneath = any(path.is_relative_to(root.resolve()) for root in self.roots)
        return beneath and not any(path.is_relative_to(each) for each in self.hidden)


class Plan(Frozen):
    mechanism: Mechanism
    command: tuple[str, ...] = ()
    module: str = ""
    """Run as `__main__` with no new interpreter, if there is no command."""
    folder: Path
    limits: JobLimits
    view: View


class Ending(Frozen):
    code: int
    breach: str | None = None
    """The cap that the process passed."""
    killed: bool = False
    """Something other than its warden sent it SIGKILL."""


def bare_environment() -> dict[str, str]:
    passed = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    if path := os.environ.get("PYTHONPATH"):
        # A relative entry would come to mean the job's folder.
        entries = (str(Path(entry).absolute()) for entry in path.split(os.pathsep))
        passed["PYTHONPATH"] = os.pathsep.join(entries)
    return passed | {
        "HOME": "/nonexistent",
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        # A thread or an arena for each core would use up the caps on a large machine.
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "MALLOC_ARENA_MAX": "2",
    }
