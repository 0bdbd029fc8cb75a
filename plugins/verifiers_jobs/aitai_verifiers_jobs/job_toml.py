"""Reads `job.toml`, and checks it against the hard ranges."""

import re
import reprlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from aitai import JobSpec, Problem, Rules, UsageError, closest, parse_toml, read_text
from aitai_verifiers_jobs import demonstrations, source
from aitai_verifiers_jobs.parameters import (
    AUTO,
    MOST_REPLY_TOKENS,
    REPLY_TOKENS,
    SCHEDULER,
    STEPS,
    SUPERVISED,
    SUPERVISED_STEPS,
    conflicts,
    idle_last_step,
    path_of,
    stages,
)

FILE = "job.toml"


def check(
    folder: Path, rules: Rules, reply_tokens: int | None = None
) -> tuple[JobSpec | None, list[Problem]]:
    """The job's settings with defaults filled in, or else every problem with them.

    `reply_tokens` is the evaluation's cap on a reply, which a short job's RL has by default.
    """
    if not (folder / FILE).is_file():
        fix = f'Create it, starting with: model = "{rules.limits.models[0]}"'
        return None, [Problem(file=FILE, message="the file is missing", fix=fix)]
    try:
        text = read_text(folder / FILE)
        given = dict(flatten(parse_toml(text, "the file")))
    except (UsageError, RecursionError) as error:
        place = re.search(r"line (\d+)", str(error))
        fix = "Write valid TOML in UTF-8: quote strings, and give each key and table once."
        line = int(place[1]) if place else None
        return None, [Problem(file=FILE, line=line, message=str(error), fix=fix)]

    model = given.pop("model", None)
    faults = list(_model_faults(model, rules.limits.models))
    if functions := source.short_functions(folder):
        given = _left_out(functions, rules, reply_tokens) | given
    faults += _take_stage_faults(given, rules)
    values = {key: parameter.default for key, parameter in rules.parameters.items()}
    keys = {path_of(key): key for key in rules.parameters}
    for path, value in given.items():
        if path not in keys:
            faults.append((path, f"'{path}' is not an allowed key", _key_fix(path, rules)))
            continue
        parameter = rules.parameters[keys[path]]
        if parameter.allows(value):
            values[keys[path]] = value if isinstance(value, str) else type(parameter.default)(value)
        else:
            faults.append((path, f"{path} is {reprlib.repr(value)}", f"Use {parameter.range}."))
            values.pop(keys[path])
    faults += [(path_of(key), message, fix) for key, message, fix in conflicts(values)]
    if not faults:
        return JobSpec(model=model, parameters=values), []
    lines = _lines(text)
    problems = [
        Problem(file=FILE, line=_line_of(path, lines), message=message, fix=fix)
        for path, message, fix in faults
    ]
    return None, sorted(problems, key=lambda problem: problem.line or 0)


def warnings(folder: Path, spec: JobSpec) -> list[Problem]:
    """What a valid file's author probably didn't mean."""
    if found := idle_last_step(spec.parameters):
        key, fix = found
        message = (
            "the schedule gives RL's last step a learning rate of 0, so that step teaches nothing"
        )
    elif (
        spec.parameters.get(STEPS) == 0 and spec.parameters.get(SCHEDULER, "constant") != "constant"
    ):
        key, message = SCHEDULER, "the schedule is for RL, and this job has none"
        fix = "Remove it. The supervised stage's rate always falls in a line to 0."
    else:
        return []
    line = _line_of(path_of(key), _lines(read_text(folder / FILE)))
    return [Problem(file=FILE, line=line, message=message, fix=fix, severity="warning")]


def _left_out(functions: set[str], rules: Rules, reply_tokens: int | None) -> dict[str, Any]:
    """A short job's defaults: it has the stages whose functions it defines."""
    wanted: dict[str, Any] = {REPLY_TOKENS: reply_tokens and min(reply_tokens, MOST_REPLY_TOKENS)}
    if demonstrations.FUNCTION in functions and SUPERVISED_STEPS in rules.parameters:
        wanted[SUPERVISED_STEPS] = AUTO
        if len(functions) == 1:
            wanted[STEPS] = 0
    known = {key: value for key, value in wanted.items() if key in rules.parameters}
    return {path_of(k): value for k, value in known.items() if rules.parameters[k].allows(value)}


def _model_faults(model: object, allowed: tuple[str, ...]) -> Iterator[tuple[str, str, str]]:
    fix = "Set model, above the first table, to " + " or ".join(f'"{m}"' for m in allowed) + "."
    if model is None:
        yield "model", "there is no model", fix
    elif model not in allowed:
        yield "model", f"the model {str(model)[:200]!r} is not allowed", fix


def _take_stage_faults(given: dict[str, Any], rules: Rules) -> list[tuple[str, str, str]]:
    """Stages that the run forbids, or that wouldn't run. Keys at fault are removed from `given`."""
    allowed, faults = stages(rules.limits), []
    supervised = [path for path in given if path.startswith(f"{SUPERVISED}.")]
    setting = f"job.stages is {', '.join(allowed)}"
    if supervised and SUPERVISED not in allowed:
        message = f"this run allows no supervised stage: {setting}"
        faults.append((SUPERVISED, message, "Remove [supervised], and train by RL alone."))
        for path in supervised:
            del given[path]
    elif supervised and SUPERVISED_STEPS not in given and "rl" in allowed:
        message = "[supervised] has no max_steps, so the stage wouldn't run"
        faults.append((SUPERVISED, message, "Add max_steps to it. 0 leaves the stage out."))
    if "rl" not in allowed and given.pop(path_of(STEPS), 0) != 0:
        fix = "Set it to 0, and train under [supervised]."
        faults.append((path_of(STEPS), f"this run allows no RL: {setting}", fix))
    return faults


def _key_fix(path: str, rules: Rules) -> str:
    known = ["model", *map(path_of, rules.parameters)]
    parent, _, leaf = path.lower().rpartition(".")
    # A right name in the wrong table is likelier than a typo, and a typo stays in its table.
    misplaced = [key for key in known if key.rpartition(".")[2] == leaf]
    siblings = [key.rpartition(".")[2] for key in known if key.rpartition(".")[0] == parent]
    if misplaced:
        return f"Write {leaf} {_places(path, misplaced)}."
    if guess := closest(leaf, siblings):
        return f"Did you mean '{guess}'?"
    if siblings and parent:
        return f"Remove it. [{parent}] takes: {', '.join(siblings)}."
    of_rl = [key for key in rules.parameters if path_of(key) != key]
    return f"Remove it. [prime_rl] takes: {', '.join(of_rl)}."


def _places(path: str, namesakes: list[str]) -> str:
    """Where a key probably belongs: its likeliest table in each stage that has such a key."""
    places = []
    for top in dict.fromkeys(key.partition(".")[0] for key in namesakes):
        keys = [key for key in namesakes if key.partition(".")[0] == top]
        table = (closest(path, keys) or keys[0]).rpartition(".")[0]
        places.append(f"under [{table}]" if table else "above the first table")
    return " or ".join(reversed(places))


def flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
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
