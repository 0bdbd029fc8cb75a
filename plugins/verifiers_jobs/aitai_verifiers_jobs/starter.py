"""Writes the two jobs that an agent can start from: the bare template, and a family's starter."""

import ast
import inspect
import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, product
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from aitai import (
    AitaiError,
    Choice,
    Family,
    Item,
    JobLimits,
    Message,
    Rules,
    UsageError,
    Value,
    estimate_tokens,
    files_beside_tools,
    parse_python,
    tools_and_checker,
)
from aitai_verifiers_jobs import choices, job_toml, recipe, source, stubs
from aitai_verifiers_jobs import parameters as keys

TRAIN_ITEMS = 256
"""From a family that generates its items."""
MAX_ROWS, MAX_ROW_CHARACTERS = 50_000, 10_000_000
"""From a family with a fixed list of them. The characters are those of all rows together."""

_WORLD = "job_world.py"

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)


def guide() -> str:
    return _render("guide.md")


def supervised_guide(limits: JobLimits) -> str:
    """What follows the guide, if these limits allow the stage."""
    stages = keys.stages(limits)
    if keys.SUPERVISED not in stages:
        return ""
    return _render("guide_supervised.md.jinja", with_rl="rl" in stages)


def write_template(folder: Path, rules: Rules) -> list[Choice]:
    with_rl = "rl" in keys.stages(rules.limits)
    if with_rl:
        values = {keys.STEPS: 1, keys.BATCH: 2, keys.GROUP: 2, keys.REPLY_TOKENS: 1}
        _write_toml(folder, rules, values)
    else:
        lowest_lr = rules.parameters[keys.SUPERVISED_LR].low or 0.0
        smallest = {keys.SUPERVISED_STEPS: 1, keys.SUPERVISED_BATCH: 1}
        _write_toml(folder, rules, {**smallest, keys.SUPERVISED_LR: lowest_lr})
    _write(folder / source.FILE, _render("template.py.jinja", with_rl=with_rl))
    return [choices.of_model(rules)]


def write_template_for(folder: Path, family: Family, tier: str, rules: Rules) -> list[Choice]:
    found = write_template(folder, rules)
    code = _render(
        "template_for.py.jinja",
        family=family,
        tools=[stubs.stub(tool) for tool in family.toolbox.specs],
        with_rl="rl" in keys.stages(rules.limits),
    )
    _write(folder / source.FILE, code)
    _write_lines(folder / "data/opening.jsonl", map(_wire, family.opening(tier).messages))
    return found


def write_rows(folder: Path, family: Family, tier: str) -> None:
    if family.splits is None:
        return
    rows = (
        _row(family, item) | {"turns": list(map(_wire, family.demonstration(item)))}
        for item in _train_items(family, tier, seed=0)
    )
    _write_lines(folder / "data/train.jsonl", rows)
    _write_lines(folder / "data/opening.jsonl", map(_wire, family.opening(tier).messages))


def write_starter(folder: Path, family: Family, tier: str, rules: Rules, seed: int) -> list[Choice]:
    world, opening = tools_and_checker(family), family.opening(tier).messages
    items = _train_items(family, tier, seed)
    if not items:
        raise AitaiError(f"{family.name} has no train items at tier '{tier}'.")
    train, harder = [_row(family, item) for item in items], _harder_rows(family, tier, seed)
    # Last item first, so that RL, which starts with the first, gets items that are new.
    solved = _solved(family, items[::-1]) if keys.SUPERVISED_STEPS in rules.parameters else []
    if solved:
        values = recipe.with_demonstrations(_material(family, opening, solved), rules)
    elif "rl" in keys.stages(rules.limits):
        values = recipe.rl_alone(rules)
    else:
        raise UsageError(
            f"{family.name} has no oracle that solves its items with its tools, so there is "
            "nothing to demonstrate. Give it a solve(), or add rl to job.stages."
        )
    if "rl" in keys.stages(rules.limits):
        values[keys.REPLY_TOKENS] = family.tier(tier).max_tokens

    # Guarded code expects tools to raise or block, and a checker to give more than a bool. An
    # installed right-or-wrong family needs neither, and with RL alone keeps the published code.
    guarded = bool(solved) or family.file is not None or not _returns_bool(family)
    _write_toml(folder, rules, values)
    _write(folder / source.FILE, _starter_source(family, supervised=bool(solved), guarded=guarded))
    _write(folder / _WORLD, world)
    _write_lines(folder / "data/opening.jsonl", map(_wire, opening))
    _write_lines(folder / "data/train.jsonl", train)
    _write_lines(folder / "data/harder.jsonl", harder)
    if solved:
        rows = ({"prompt": prompt, "turns": list(map(_wire, turns))} for prompt, turns in solved)
        _write_lines(folder / "data/solved.jsonl", rows)
    _write_neighbours(folder, family)
    return choices.of_starter(values, rules, has_harder=bool(harder))


def is_shipped(folder: Path, family: Family | None) -> bool:
    """Whether the job's code is the template's or the starter's, apart from its constants."""
    shipped = {source.FILE: [_render("template.py.jinja", with_rl=rl) for rl in (True, False)]}
    if family:
        for supervised, guarded in product((True, False), repeat=2):
            code = _starter_source(family, supervised=supervised, guarded=guarded)
            shipped[source.FILE].append(code)
        shipped[_WORLD] = [tools_and_checker(family)]
        for name, content in files_beside_tools(family).items():
            shipped[name] = [content.decode(errors="replace")]
    # Any other module here could be imported in a library's place.
    modules = [p for p in folder.rglob("*") if p.suffix in (".py", ".pyc", ".so")]
    return all(
        _program(path.read_bytes()) in map(_program, shipped.get(str(path.relative_to(folder)), []))
        for path in modules
        if path.parent.name != "__pycache__" and path.is_file()
    )


def _program(text: str | bytes) -> str | None:
    try:
        tree = parse_python(text)
        for node in tree.body:
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
                node.value.value = None
        return ast.dump(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _starter_source(family: Family, *, supervised: bool, guarded: bool) -> str:
    return _render(
        "starter.py.jinja",
        family=family,
        constants={name: choices.line(name, value) for name, value in choices.CONSTANTS.items()},
        plain=[tool for tool in family.tools if not getattr(tool, "takes_world", True)],
        supervised=supervised,
        guarded=guarded,
    )


def _returns_bool(family: Family) -> bool:
    return inspect.signature(family.check).return_annotation in (bool, "bool")


def _train_items(family: Family, tier: str, seed: int) -> list[Item]:
    stream = family.stream(tier, "train", seed)
    if family.splits is None:
        return list(islice(stream, TRAIN_ITEMS))
    items, characters = [], 0
    for item in islice(stream, MAX_ROWS):
        items.append(item)
        characters += len(item.model_dump_json(exclude_defaults=True))
        if characters > MAX_ROW_CHARACTERS:
            break
    return items


def _solved(family: Family, items: Sequence[Item]) -> list[tuple[str, tuple[Message, ...]]]:
    """The prompt and the oracle's turns, for each item that the oracle gets right."""
    solved = [
        (item.prompt, family.demonstration(item)) for item in items if family.solution(item).correct
    ]
    # An oracle that has tools and never calls one is told the answers. It would teach guessing.
    if family.tools and not any(turns[0].tool_calls for _, turns in solved):
        return []
    return solved


def _material(
    family: Family, opening: Sequence[Message], solved: Sequence[tuple[str, Sequence[Message]]]
) -> recipe.Material:
    tools = " ".join(f"{tool.signature}: {tool.description}" for tool in family.toolbox.specs)
    shared = estimate_tokens([*opening, Message(role="system", content=tools)])
    lengths = [
        shared + estimate_tokens([Message(role="user", content=prompt), *turns])
        for prompt, turns in solved
    ]
    return recipe.Material(lengths, fixed=family.splits is not None)


def _row(family: Family, item: Item) -> dict[str, Any]:
    calls = [
        {"name": call.name, "arguments": json.loads(call.arguments)}
        for call, _ in family.solution(item).steps
    ]
    return item.model_dump(include={"prompt", "answer", "world"}) | {"calls": calls}


def _harder_rows(family: Family, tier: str, seed: int) -> list[dict[str, Any]]:
    """Items of the next tier that can be solved within this tier's turns."""
    tiers = list(family.tiers)
    following = tiers[tiers.index(tier) + 1 :]
    if not following:
        return []
    items = islice(family.stream(following[0], "train", seed), TRAIN_ITEMS // 3)
    rows = [_row(family, item) for item in items]
    return [row for row in rows if len(row["calls"]) < family.tier(tier).max_turns]


def _wire(message: Message) -> dict[str, Any]:
    return message.model_dump(mode="json", exclude_defaults=True) | {"content": message.content}


def _write_toml(folder: Path, rules: Rules, values: Mapping[str, Value]) -> None:
    tables = choices.tables(values, rules)
    text = _render("job.toml.jinja", model=rules.limits.models[0], tables=tables)
    _write(folder / job_toml.FILE, text)


def _write_neighbours(folder: Path, family: Family) -> None:
    """The modules and data that the tools use from beside the task's file."""
    for name, content in files_beside_tools(family).items():
        if (folder / name).exists():
            raise UsageError(f"The tools of {family.name} use {name}, as a job does. Rename it.")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _write_lines(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    _write(path, "".join(json.dumps(row) + "\n" for row in rows))


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def _render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)
