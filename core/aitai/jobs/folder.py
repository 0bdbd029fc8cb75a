"""The note beside a job that says what it was written for, so that commands need no --family."""

import shutil
from pathlib import Path

from pydantic import ValidationError

from aitai.base.errors import UsageError
from aitai.base.files import read_text, write_json
from aitai.base.models import Frozen
from aitai.settings import TaskSettings

NOTE = ".aitai.json"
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
    shutil.rmtree(job / NOTE, ignore_errors=True)
    write_json(job / NOTE, JobNote(family=family, tier=tier, by_model=by_model, task=task))


def noted_family(job: Path) -> JobNote | None:
    try:
        return JobNote.model_validate_json(read_text(job / NOTE))
    except (UsageError, ValidationError):
        return None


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
