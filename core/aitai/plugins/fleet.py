"""What a backend is given for the length of a run."""

from collections.abc import Callable
from dataclasses import dataclass

from aitai.settings import RunSettings
from aitai.store.ledger import Ledger
from aitai.store.run_folder import RunFolder


@dataclass(frozen=True)
class Fleet:
    folder: RunFolder
    settings: RunSettings
    ledger: Ledger
    warn: Callable[[str], None]
    halt: Callable[[BaseException], None]
    """Stops every worker, and gives this error to whatever waits for one."""
