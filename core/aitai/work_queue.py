"""A queue of files. Work moves from queued/ to running/ to done/ by atomic rename."""

import time
from pathlib import Path

from aitai.base import Frozen
from aitai.files import write_json
from aitai.work import Result, Work

STATES = ("queued", "running", "done")


class Ticket(Frozen):
    name: str
    """Its file's name, which sorts in order of arrival."""
    work: Work
    result: Result | None = None


class WorkQueue:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._last = 0

    def put(self, work: Work) -> None:
        self._last = max(time.time_ns(), self._last + 1)
        self._write("queued", Ticket(name=f"{self._last}-{work.id}.json", work=work))

    def claim(self) -> Ticket | None:
        """The oldest ticket. If several claim at once, the rename gives it to just one."""
        for path in self._paths("queued"):
            try:
                claimed = self._move(path.name, "queued", "running")
            except FileNotFoundError:
                continue
            return Ticket.model_validate_json(claimed.read_bytes())
        return None

    def finish(self, ticket: Ticket, result: Result) -> None:
        self._write("running", ticket.model_copy(update={"result": result}))
        self._move(ticket.name, "running", "done")

    def retry(self, ticket: Ticket) -> None:
        """Put lost work back, in its old place in the order."""
        work = ticket.work.model_copy(update={"tries": ticket.work.tries + 1})
        self._write("running", ticket.model_copy(update={"work": work}))
        self._move(ticket.name, "running", "queued")

    def counts(self) -> dict[str, int]:
        return {state: len(self._paths(state)) for state in STATES}

    def _paths(self, state: str) -> list[Path]:
        return sorted((self._root / state).glob("[!.]*.json"))

    def _write(self, state: str, ticket: Ticket) -> None:
        write_json(self._root / state / ticket.name, ticket)

    def _move(self, name: str, old: str, new: str) -> Path:
        (self._root / new).mkdir(exist_ok=True)
        return (self._root / old / name).rename(self._root / new / name)
