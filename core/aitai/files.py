"""Reading files as people save them, and writing files that are never seen half done."""

import codecs
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from aitai.errors import UsageError

MAX_SETTINGS_BYTES = 1_000_000


def read_text(path: Path, max_bytes: int = MAX_SETTINGS_BYTES) -> str:
    """The text of a UTF-8 or UTF-16 file, with no byte order mark and with `\\n` line ends."""
    try:
        with path.open("rb") as file:
            raw = file.read(max_bytes + 1)
    except OSError as error:
        raise UsageError(f"Can't read {path}: {error.strerror}.") from None
    if len(raw) > max_bytes:
        raise UsageError(f"{path} is larger than the limit of {max_bytes:,} bytes.")
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}, is not UTF-8 text. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_toml(text: str, name: str) -> dict[str, Any]:
    """An error shows the faulty line with escapes, since the fault may be a no-break space."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1][:80] if place else None
        shown = f" in {line!a}" if line else ""
        raise UsageError(f"{name} is not valid TOML: {error}{shown}.") from None


def require_empty(folder: Path) -> None:
    """Refuse a destination at which anything could be overwritten."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Name a new or empty folder.")
    if folder.is_dir() and any(folder.iterdir()):
        raise UsageError(f"{folder} is not empty. Name a new or empty folder.")


def write_json(path: Path, value: BaseModel) -> None:
    """Write a file whole: a reader sees the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_text(value.model_dump_json(indent=1) + "\n", encoding="utf-8")
    draft.replace(path)


def append_line(path: Path, value: BaseModel, *, brief: bool = False) -> None:
    """Add one JSON line. With `brief`, fields that hold their default are left out."""
    with path.open("a", encoding="utf-8") as file:
        file.write(value.model_dump_json(exclude_defaults=brief) + "\n")
