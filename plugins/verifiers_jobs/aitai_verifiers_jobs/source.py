"""Checks of a job's files that run none of them."""

import ast
from pathlib import Path
from typing import Final

from aitai import Problem, parse_python
from aitai_verifiers_jobs import demonstrations

FILE: Final = "job_env.py"
MAX_BYTES = 1_000_000

_OLD_NAMES = {"Rubric", "SingleTurnEnv", "MultiTurnEnv", "ToolEnv", "StatefulToolEnv", "XMLParser"}
_NEW_API = (
    "Write `import verifiers.v1 as vf`. Subclass vf.Task with `@vf.reward async def` methods, "
    "and vf.Taskset with a load() that yields those tasks. List the taskset in __all__."
)


def check_links(folder: Path) -> list[Problem]:
    """A job is copied into the sandbox, and a link would bring in what it may not read."""
    return [
        Problem(
            file=path.relative_to(folder).as_posix(),
            message="this is neither a file nor a link to a file of the job",
            fix="Put a copy of what it stands for in its place.",
        )
        for path in folder.rglob("*")
        if not _plain(path, folder)
    ]


def _plain(path: Path, folder: Path) -> bool:
    if not path.is_symlink():
        return path.is_file() or path.is_dir()
    # One that leads nowhere, such as an editor's lock, is left out of the copy.
    return not path.exists() or (path.is_file() and path.resolve().is_relative_to(folder.resolve()))


def check(folder: Path) -> list[Problem]:
    """Problems that make loading the file pointless."""
    path = folder / FILE
    if not path.exists() and (folder / demonstrations.FILE).is_file():
        return []  # A supervised stage with no tools needs no code.
    if not path.is_file():
        return [Problem(file=FILE, message="the file is missing", fix=_NEW_API)]
    if path.stat().st_size > MAX_BYTES:
        message = f"the file is larger than {MAX_BYTES:,} bytes"
        return [Problem(file=FILE, message=message, fix="Move data into data/, and read it there.")]
    try:
        tree = parse_python(path.read_bytes(), FILE)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        message = f"{type(error).__name__}: {getattr(error, 'msg', error)}"
        line = getattr(error, "lineno", None) or None
        fix = "Correct the syntax, and save the file as UTF-8."
        return [Problem(file=FILE, line=line, message=message, fix=fix)]

    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == "load_environment":
            name = node.name
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            old = node.value.id in ("vf", "verifiers") and node.attr in _OLD_NAMES
            name = node.attr if old else ""
        else:
            continue
        if name:
            message = f"{name} belongs to the old verifiers API, which prime-rl doesn't read"
            return [Problem(file=FILE, line=node.lineno, message=message, fix=_NEW_API)]
    return []
