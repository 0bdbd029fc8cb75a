"""What a backend is given for the length of a run."""

from collections.abc import Callable
from dataclasses import dataclass

from aitai.money import Ledger
from aitai.run_folder import RunFolder
from aitai.settings import RunSettings


@dataclass(frozen=True)
class Fleet:
    folder: RunFolder
    settings: RunSettings
    ledger: Ledger
    warn: Callable[[str], None]
    halt: Callable[[BaseException], None]
    """Stops every worker, and gives this error to whatever waits for one."""
