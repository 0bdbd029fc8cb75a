"""Hashes of a family's items, to compare them between processes and Python versions."""

import hashlib
import inspect
import os
import pickle
import platform
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from aitai.base.errors import AitaiError
from aitai.base.files import read_text
from aitai.base.models import Frozen
from aitai.families import task_file
from aitai.families.family import Family, Item

ITEMS = 1000
FILE = "fingerprints.json"

_CHILD = (
    "import pickle, sys; from aitai.authoring.fingerprints import _of_sent; "
    "print(_of_sent(*pickle.load(sys.stdin.buffer)))"
)


class Recorded(Frozen):
    tiers: dict[str, str]
    pythons: tuple[str, ...]
    """The versions that have made these very items."""


_RECORDS = TypeAdapter(dict[str, Recorded])


def of_items(items: Iterable[Item]) -> str:
    return hashlib.sha256("\n".join(i.model_dump_json() for i in items).encode()).hexdigest()[:16]


def of_tier(family: Family, tier: str, n: int = ITEMS) -> str:
    return of_items(islice(family.stream(tier, "train"), n))


def _of_sent(family: Family | Path, tier: str, n: int) -> str:
    return of_tier(task_file.load(family) if isinstance(family, Path) else family, tier, n)


def in_another_process(family: Family, tier: str, n: int) -> str:
    """With another hash seed, which is what reorders a set."""
    hash_seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    done = subprocess.run(
        [sys.executable, "-c", _CHILD],
        input=pickle.dumps((family.file or replace(family), tier, n)),
        env=os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
    )
    if done.returncode:
        raise AitaiError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    return done.stdout.decode(errors="replace").split()[-1]


def recorded(family: Family) -> Recorded | None:
    return _read(_path(family)).get(family.name)


def record(family: Family) -> Path:
    """Write today's hashes beside the generator. If they're unchanged, add this Python to them."""
    if family.finite:
        raise AitaiError(f"{family.name} is a fixed list of items, so there is nothing to record.")
    path, tiers = _path(family), {tier: of_tier(family, tier) for tier in family.tiers}
    records = _read(path)
    before = records.get(family.name)
    pythons = {this_python(), *(before.pythons if before and before.tiers == tiers else ())}
    records[family.name] = Recorded(tiers=tiers, pythons=tuple(sorted(pythons)))
    path.write_bytes(_RECORDS.dump_json(records, indent=2) + b"\n")
    return path


def this_python() -> str:
    return ".".join(platform.python_version_tuple()[:2])


def _path(family: Family) -> Path:
    if family.file:
        return family.file.with_name(FILE)
    return Path(inspect.getfile(getattr(family.generate, "func", family.generate))).with_name(FILE)


def _read(path: Path) -> dict[str, Recorded]:
    try:
        return _RECORDS.validate_json(read_text(path)) if path.exists() else {}
    except ValidationError:
        raise AitaiError(f"{path} is damaged. Delete it, and record it again.") from None
