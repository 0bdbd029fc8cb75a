"""A run's record of its machines. Each is written before the machine is asked for."""

import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from aitai import (
    AitaiError,
    Charge,
    Fleet,
    Frozen,
    RunFolder,
    Work,
    cache_folder,
    derive_seed,
    write_json,
)
from aitai_backend_ssh.checklist import Checklist
from aitai_backend_ssh.connection import Host

_NAME = re.compile(r"aitai-[a-z0-9-]+-(?P<run>[0-9a-f]{8})-\d+")


class Offer(Frozen):
    """A kind of machine that may be had."""

    gpu: str
    count: int = 1
    usd_per_hour: float = 0.0
    host: Host | None = None
    """None until it can be logged in to."""

    @property
    def label(self) -> str:
        return f"{self.count} x {self.gpu}"


class Machine(Offer):
    """`machines/<name>.json` in the run folder."""

    name: str
    id: str | None = None
    """The provider's. None while it isn't known whether the machine was made."""
    billed_until: float
    ready: bool = False
    work: str | None = None
    """The id of the work that it has."""
    gone: bool = False


class Rental(Frozen):
    """A machine of aitai's, as its provider lists it."""

    name: str
    id: str
    status: str
    gpu: str = ""
    usd_per_hour: float | None = None

    @property
    def run(self) -> Path | None:
        """The folder of its run, if that was started by this user on this computer."""
        found = _NAME.fullmatch(self.name)
        note = _private(found["run"]) / "run" if found else None
        return Path(note.read_text()) if note and note.exists() else None


def is_ours(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def home_of(name: str) -> str:
    """The folder on a machine that holds its work, for a shell."""
    return f'"$HOME/.aitai/machines/{name}"'


def _private(run: str) -> Path:
    return cache_folder() / "runs" / run


class Machines:
    """Each is charged for as it goes: for `boot` until it is ready, then for `work` or `idle`."""

    def __init__(self, fleet: Fleet) -> None:
        folder: RunFolder = fleet.folder
        self._root, self._ledger = folder.root / "machines", fleet.ledger
        self._log, self._say = folder.worker_log, fleet.warn
        run = f"{derive_seed(folder.info.started.isoformat()):016x}"[-8:]
        slug = re.sub("[^a-z0-9]+", "-", folder.root.name.lower())[:24].strip("-") or "run"
        self._prefix, self._suffix = f"aitai-{slug}", f"-{run}-"
        self.private = _private(run)
        """For what must not be in the run folder, which people share: the run's key."""
        self.private.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.private / "run").write_text(str(folder.root))
        records = [Machine.model_validate_json(p.read_bytes()) for p in self._root.glob("*.json")]
        self._count = max((int(each.name.rpartition("-")[2]) for each in records), default=0)
        self.living = {machine.name: machine for machine in records if not machine.gone}
        self._working_on: dict[str, Work] = {}
        self._any_was_ready = False

    @property
    def asked(self) -> bool:
        """Whether the run has ever asked for a machine."""
        return self._count > 0

    def belongs(self, name: str) -> bool:
        return is_ours(name) and self._suffix in name

    def key(self) -> Path:
        """The run's private key, made on first use. Its public half is beside it."""
        path = self.private / "key"
        if not path.exists():
            command = [
                "ssh-keygen",
                "-q",
                "-t",
                "ed25519",
                "-N",
                "",
                "-C",
                "aitai",
                "-f",
                str(path),
            ]
            if subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode:
                raise AitaiError(f"ssh-keygen couldn't write {path}.")
        return path

    def open(self, offer: Offer) -> Machine:
        self._count += 1
        name = f"{self._prefix}{self._suffix}{self._count}"
        machine = Machine(**dict(offer), name=name, billed_until=time.time())
        self.living[name] = machine
        return self.update(name)

    def update(self, name: str, **changes: object) -> Machine:
        machine = self.living[name] = self.living[name].model_copy(update=changes)
        write_json(self._root / f"{name}.json", machine)
        return machine

    def discard(self, name: str) -> None:
        """For one that was never made."""
        del self.living[name]
        (self._root / f"{name}.json").unlink(missing_ok=True)
        self.accrue()

    def close(self, name: str) -> None:
        try:
            self.bill(name)
            self.update(name, gone=True, work=None)
        finally:
            del self.living[name]
            self.accrue()

    def checklist(self, name: str) -> Checklist:
        """It is printed, unless another machine has already passed."""
        if self._any_was_ready:
            return Checklist(lambda check: None)
        self._say(f"Checking {name} ({self.living[name].label}):")
        return Checklist(lambda check: self._say(str(check)))

    def mark_ready(self, name: str) -> None:
        self.bill(name)
        self.update(name, ready=True)
        self._any_was_ready = True

    def adopt(self, name: str) -> None:
        """For one that outlived an earlier controller."""
        work = self.living[name].work
        self._say(f"Adopted {name}, with {work}." if work else f"Adopted {name}.")
        self.mark_ready(name)

    def begin_work(self, name: str, work: Work) -> None:
        self.bill(name)
        self._working_on[name] = work

    def end_work(self, name: str) -> None:
        self.update(name, work=None)
        self.bill(name)
        del self._working_on[name]

    def keep_log(self, name: str, text: bytes) -> None:
        """Add what a machine printed to the run's log, under its name."""
        if text.strip():
            with suppress(OSError), self._log.open("ab") as log:
                log.write(f"--- {name}\n".encode() + text.rstrip() + b"\n")

    def restart_clock(self, name: str) -> None:
        """Leave out the time since it was last charged for, such as a wait in a queue."""
        self.living[name] = self.living[name].model_copy(update={"billed_until": time.time()})

    def bill(self, name: str, at_most_seconds: float = float("inf")) -> None:
        machine, now = self.living[name], time.time()
        seconds = min(max(0.0, now - machine.billed_until), at_most_seconds)
        what, episode, once = "idle" if machine.ready else "boot", None, False
        if work := self._working_on.get(name):
            # Baselines and the final scoring are done once, however many steps a run has.
            what, once = "work", work.kind != "train"
            episode = None if once else work.id
        usd = machine.usd_per_hour * seconds / 3600 if machine.usd_per_hour else None
        self.living[name] = machine.model_copy(update={"billed_until": now})
        self.accrue()
        self._ledger.add(
            Charge(
                what=what,
                usd=usd,
                episode=episode,
                once=once,
                gpu=machine.label,
                amounts={"seconds": seconds},
            )
        )
        self.update(name)

    def accrue(self) -> None:
        now = time.time()
        owed = (m.usd_per_hour * (now - m.billed_until) / 3600 for m in self.living.values())
        self._ledger.accrue(sum(owed))

    @property
    def usd_per_hour(self) -> float:
        return sum(machine.usd_per_hour for machine in self.living.values())
