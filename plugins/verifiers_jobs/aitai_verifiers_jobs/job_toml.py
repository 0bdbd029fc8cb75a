"""Reads `job.toml`, and checks it against the hard ranges."""

import re
import reprlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from aitai import JobSpec, Problem, Rules, UsageError, closest, parse_toml, read_text
from aitai_verifiers_jobs.parameters import conflicts

FILE = "job.toml"
TABLE = "prime_rl."


def check(folder: Path, rules: Rules) -> tuple[JobSpec | None, list[Problem]]:
    """The job's settings with defaults filled in, or else every problem with them."""
    if not (folder / FILE).is_file():
        fix = f'Create it, starting with: model = "{rules.limits.models[0]}"'
        return None, [Problem(file=FILE, message="the file is missing", fix=fix)]
    try:
        text = read_text(folder / FILE)
        given = dict(_flatten(parse_toml(text, "the file")))
    except (UsageError, RecursionError) as error:
        place = re.search(r"line (\d+)", str(error))
        fix = "Write valid TOML in UTF-8: quote strings, and give each key and table once."
        line = int(place[1]) if place else None
        return None, [Problem(file=FILE, line=line, message=str(error), fix=fix)]

    model = given.pop("model", None)
    faults = list(_model_faults(model, rules.limits.models))
    values = {key: parameter.default for key, parameter in rules.parameters.items()}
    for path, value in given.items():
        key = path.removeprefix(TABLE)
        parameter = rules.parameters.get(key) if path.startswith(TABLE) else None
        if parameter is None:
            faults.append((path, f"'{path}' is not an allowed key", _key_fix(path, rules)))
        elif parameter.allows(value):
            values[key] = type(parameter.default)(value)
        else:
            faults.append((path, f"{path} is {reprlib.repr(value)}", f"Use {parameter.range}."))
            values.pop(key)
    faults += [(TABLE + key, message, fix) for key, message, fix in conflicts(values)]
    if not faults:
        return JobSpec(model=model, parameters=values), []
    lines = _lines(text)
    problems = [
        Problem(file=FILE, line=_line_of(path, lines), message=message, fix=fix)
        for path, message, fix in faults
    ]
    return None, sorted(problems, key=lambda problem: problem.line or 0)


def _model_faults(model: object, allowed: tuple[str, ...]) -> Iterator[tuple[str, str, str]]:
    fix = "Set model, above the first table, to " + " or ".join(f'"{m}"' for m in allowed) + "."
    if model is None:
        yield "model", "there is no model", fix
    elif model not in allowed:
        yield "model", f"the model {str(model)[:200]!r} is not allowed", fix


def _key_fix(path: str, rules: Rules) -> str:
    known = ["model", *(TABLE + key for key in rules.parameters)]
    parent, _, leaf = path.lower().rpartition(".")
    # A right name in the wrong table is likelier than a typo, and a typo stays in its table.
    misplaced = [key for key in known if key.rpartition(".")[2] == leaf]
    siblings = [key.rpartition(".")[2] for key in known if key.rpartition(".")[0] == parent]
    if guess := closest(path, misplaced) or next(iter(misplaced), None):
        table, _, name = guess.rpartition(".")
        return f"Write {name} " + (f"under [{table}]." if table else "above the first table.")
    if guess := closest(leaf, siblings):
        return f"Did you mean '{guess}'?"
    if siblings and parent:
        return f"Remove it. [{parent}] takes: {', '.join(siblings)}."
    return f"Remove it. [prime_rl] takes: {', '.join(rules.parameters)}."


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _lines(text: str) -> dict[str, int]:
    """The line of each table and key, by its dotted path. tomllib keeps no positions."""
    lines: dict[str, int] = {}
    table = ""
    for number, line in enumerate(text.split("\n"), start=1):
        bare = re.sub(r"[\s\"']", "", line)
        if header := re.match(r"\[+([\w.-]+)\]", bare):
            table = header[1] + "."
            lines.setdefault(header[1], number)
        elif key := re.match(r"([\w.-]+)=", bare):
            lines.setdefault(table + key[1], number)
    return lines


def _line_of(path: str, lines: Mapping[str, int]) -> int | None:
    while path and path not in lines:
        path = path.rpartition(".")[0]
    return lines.get(path)
