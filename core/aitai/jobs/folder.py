"""A job's folder: its limits, its hash, and the note that says what it was written for."""

import hashlib
import shutil
from pathlib import Path

from pydantic import ValidationError

from aitai.base.errors import UsageError
from aitai.base.files import read_text, write_json
from aitai.base.models import Frozen
from aitai.settings import TaskSettings

_NOTE = ".aitai.json"
MAX_JOB_BYTES = 200 * 2**20
MAX_JOB_FILES = 2_000


class JobNote(Frozen):
    family: str
    tier: str
    by_model: bool = False
    """Whether an agent wrote its code."""
    task: TaskSettings | None = None
    """How its family's file was read. None in a job of format 1."""


def note_family(
    job: Path, family: str, tier: str, *, by_model: bool = False, task: TaskSettings | None = None
) -> None:
    # An agent may have put a folder in its way.
    shutil.rmtree(job / _NOTE, ignore_errors=True)
    write_json(job / _NOTE, JobNote(family=family, tier=tier, by_model=by_model, task=task))


def noted_family(job: Path) -> JobNote | None:
    try:
        return JobNote.model_validate_json(read_text(job / _NOTE))
    except (UsageError, ValidationError):
        return None


def digest(job: Path) -> str:
    """A short hash of a job's files, without the note."""
    found = hashlib.sha256()
    for path in sorted(job.rglob("*")):
        name = path.relative_to(job).as_posix()
        if path.is_file() and name != _NOTE:
            found.update(name.encode() + b"\0" + hashlib.sha256(path.read_bytes()).digest())
    return found.hexdigest()[:10]


def require_job(job: Path) -> None:
    """A job is copied before it runs, so a wrong folder must be refused before that starts."""
    if not job.is_dir():
        raise UsageError(f"{job} is not a folder. `aitai job new {job} --family NAME` makes a job.")
    size = 0
    for count, path in enumerate(job.rglob("*"), start=1):
        size += path.stat().st_size if path.is_file() else 0
        if count > MAX_JOB_FILES or size > MAX_JOB_BYTES:
            raise UsageError(
                f"{job} holds more than a job may: {MAX_JOB_FILES:,} files, "
                f"{MAX_JOB_BYTES // 2**20} MB."
            )
