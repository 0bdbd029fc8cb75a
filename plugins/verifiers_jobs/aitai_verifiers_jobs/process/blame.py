"""Turns an exception, a class or a function of the job into a problem with a file and a line."""

import inspect
import traceback
from functools import cache
from pathlib import Path
from typing import Any

from aitai import Problem
from aitai_verifiers_jobs.source import FILE

_FIXES: dict[type[BaseException], str] = {
    ModuleNotFoundError: "Import only the standard library, verifiers and the job's own files.",
    FileNotFoundError: 'Put the file in data/, and open Path(__file__).parent / "data" / NAME.',
    MemoryError: "Use less memory: the job's code has a cap.",
    PermissionError: "Job code has no network and no other process, and writes only in its folder.",
    SystemExit: "Don't end the process. Return a value instead.",
    SyntaxError: "Correct the syntax.",
}


@cache
def job_folder() -> Path:
    """Where the process started. It is first asked for before job code can move elsewhere."""
    return Path.cwd()


def problem_from(
    error: BaseException, fix: str = "Correct the code so that it doesn't raise."
) -> Problem:
    """Placed at the innermost line of the job's own code."""
    places = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    inside = [(name, line) for path, line in places if (name := _in_job(path))]
    file, line = inside[-1] if inside else (FILE, None)
    text = " ".join(str(error).replace(f"{job_folder()}/", "").split())[:500]
    text = text.encode(errors="replace").decode()
    return Problem(
        file=file,
        line=line,
        message=f"{type(error).__name__}: {text}".removesuffix(": "),
        fix=next((advice for kind, advice in _FIXES.items() if isinstance(error, kind)), fix),
    )


def problem_at(thing: Any, message: str, fix: str) -> Problem:
    """Placed where a class or a function is defined."""
    try:
        thing = inspect.unwrap(thing)
        file, line = _in_job(inspect.getfile(thing)), inspect.getsourcelines(thing)[1]
    except (OSError, TypeError):
        file, line = None, None
    return Problem(file=file or FILE, line=line if file else None, message=message, fix=fix)


def _in_job(path: str) -> str | None:
    job = job_folder()
    return Path(path).relative_to(job).as_posix() if Path(path).is_relative_to(job) else None
