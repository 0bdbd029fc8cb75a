"""Changes one setting in a job's `job.toml`, for `aitai job run --set`."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from aitai import parse_toml, read_text, write_text
from aitai_verifiers_jobs.job_toml import FILE

_TOP_KEYS = ("model", "supervised", "prime_rl")


def override(folder: Path, key: str, value: object) -> bool:
    """The file is written anew, without its comments. Validation judges the key and the value."""
    *tables, name = key.split(".")
    if key.partition(".")[0] not in _TOP_KEYS:
        return False
    path = folder / FILE
    table = whole = parse_toml(read_text(path), str(path)) if path.exists() else {}
    for each in tables:
        if not isinstance(table.get(each), dict):
            table[each] = {}
        table = table[each]
    table[name] = value
    write_text(path, "".join(f"{line}\n" for line in _lines(whole, "")))
    return True


def _lines(table: Mapping[str, Any], path: str) -> Iterator[str]:
    values = {key: value for key, value in table.items() if not isinstance(value, dict)}
    if path and values:
        yield from ("", f"[{path}]")
    for key, value in values.items():
        yield f"{key} = {json.dumps(value, ensure_ascii=False, default=str)}"
    for key in (key for key in table if key not in values):
        yield from _lines(table[key], f"{path}.{key}" if path else key)
