"""A run's record of its machines. Each is written before the machine is asked for."""

import re
import subprocess
import time
from pathlib import Path

from aitai import (
    AitaiError,
    Charge,
    Fleet,
    Frozen,
    RunFolder,
    cache_folder,
    derive_seed,
    write_json,
)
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


def _private(run: str) -> Path:
    return cache_folder() / "runs" / run


class Machines:
    def __init__(self, fleet: Fleet) -> None:
        folder: RunFolder = fleet.folder
        self._root, self._ledger = folder.root / "machines", fleet.ledger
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
        self._doing: dict[str, tuple[str, str | None]] = {}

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

    def turn_to(self, name: str, what: str, episode: str | None = None) -> None:
        """Charge for what the machine has been doing, and note what it does from now on."""
        self.bill(name)
        self._doing[name] = what, episode

    def bill(self, name: str, at_most_seconds: float = float("inf")) -> None:
        machine, now = self.living[name], time.time()
        seconds = min(max(0.0, now - machine.billed_until), at_most_seconds)
        what, episode = self._doing.get(name, ("idle" if machine.ready else "boot", None))
        usd = machine.usd_per_hour * seconds / 3600 if machine.usd_per_hour else None
        self.living[name] = machine.model_copy(update={"billed_until": now})
        self.accrue()
        self._ledger.add(
            Charge(
                what=what, usd=usd, episode=episode, gpu=machine.label, amounts={"seconds": seconds}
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
