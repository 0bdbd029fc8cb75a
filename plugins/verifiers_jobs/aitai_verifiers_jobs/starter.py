"""Writes the two jobs that an agent can start from: the bare template, and a family's starter."""

import ast
import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from aitai import AitaiError, Choice, Edit, Family, Message, Rules, Value, tools_and_checker
from aitai_verifiers_jobs import job_toml, source
from aitai_verifiers_jobs.parameters import BATCH, GROUP, LR, REPLY_TOKENS, STEPS, TEMPERATURE

TRAIN_ITEMS = 256

_WORLD = "job_world.py"
_CONSTANTS: dict[str, Value] = {"CURRICULUM": "shuffled", "CALL_CREDIT": 1.0, "FORMAT_CREDIT": 0.0}

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)


def write_template(folder: Path, rules: Rules) -> list[Choice]:
    _write_toml(folder, rules, {STEPS: 1, BATCH: 2, GROUP: 2, REPLY_TOKENS: 1})
    _render(folder / source.FILE, "template.py.jinja")
    return [_model_choice(rules)]


def write_starter(folder: Path, family: Family, tier: str, rules: Rules, seed: int) -> list[Choice]:
    defaults = {key: parameter.default for key, parameter in rules.parameters.items()}
    values = {
        key: defaults[key] for key in (STEPS, BATCH, GROUP, TEMPERATURE, LR) if key in defaults
    }
    values[REPLY_TOKENS] = family.tier(tier).max_tokens
    world = tools_and_checker(family)
    train = _rows(family, tier, TRAIN_ITEMS, seed)
    if not train:
        raise AitaiError(f"{family.name} has no train items at tier '{tier}'.")
    harder = _harder_rows(family, tier, seed)

    _write_toml(folder, rules, values)
    (folder / source.FILE).write_text(_starter_source(family), encoding="utf-8")
    (folder / _WORLD).write_text(world, encoding="utf-8")
    _write_rows(folder / "data/opening.jsonl", map(_wire, family.opening(tier).messages))
    _write_rows(folder / "data/train.jsonl", train)
    _write_rows(folder / "data/harder.jsonl", harder)

    def constant(name: str, question: str, options: Sequence[Value]) -> Choice:
        return _choice(source.FILE, name, _CONSTANTS[name], question, options)

    def setting(key: str, question: str, options: Sequence[Value]) -> Choice:
        legal = [
            option for option in options if key in values and rules.parameters[key].allows(option)
        ]
        return _choice(job_toml.FILE, key.rpartition(".")[2], values.get(key, ""), question, legal)

    steps = int(values.get(STEPS, 1))
    lengths = [steps // 2, steps * 3 // 4, steps, min(2 * steps, rules.limits.max_steps)]
    curricula = ["shuffled", "shortest first", *(["with harder"] if harder else [])]
    return [
        _model_choice(rules),
        constant("CURRICULUM", "In what order should the train items come?", curricula),
        constant("CALL_CREDIT", "What should correct tool calls earn?", [0.0, 0.5, 1.0]),
        constant("FORMAT_CREDIT", "What should a well-formed answer earn?", [0.0, 0.2]),
        setting(STEPS, "How many steps should it train?", lengths),
        setting(LR, "What learning rate?", [2e-4, 4e-4, 8e-4]),
        setting(TEMPERATURE, "What sampling temperature?", [0.5, 0.7, 1.0]),
        setting(GROUP, "How many rollouts of each task?", [2, 4, 8]),
    ]


def is_shipped(folder: Path, family: Family | None) -> bool:
    """Whether the job's code is the template's or the starter's, apart from its constants."""
    shipped = {source.FILE: [_TEMPLATES.get_template("template.py.jinja").render()]}
    if family:
        shipped[source.FILE].append(_starter_source(family))
        shipped[_WORLD] = [tools_and_checker(family)]
    # Any other module here could be imported in a library's place.
    modules = [p for p in folder.rglob("*") if p.suffix in (".py", ".pyc", ".so")]
    return all(
        _program(path.read_bytes()) in map(_program, shipped.get(str(path.relative_to(folder)), []))
        for path in modules
        if path.parent.name != "__pycache__" and path.is_file()
    )


def _program(text: str | bytes) -> str | None:
    try:
        tree = ast.parse(text)
        for node in tree.body:
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
                node.value.value = None
        return ast.dump(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _starter_source(family: Family) -> str:
    lines = {name: _line(name, value) for name, value in _CONSTANTS.items()}
    plain = [tool for tool in family.tools if not getattr(tool, "takes_world", True)]
    template = _TEMPLATES.get_template("starter.py.jinja")
    return template.render(family=family, constants=lines, plain=plain)


def _model_choice(rules: Rules) -> Choice:
    models = rules.limits.models
    return _choice(job_toml.FILE, "model", models[0], "Which base model?", models)


def _choice(
    path: str, name: str, current: Value, question: str, options: Sequence[Value]
) -> Choice:
    """A choice between values for the line `name = current`."""
    old = _line(name, current)
    edits = {
        str(option): None
        if option == current
        else Edit(path=path, old=old, new=_line(name, option))
        for option in (options if current in options else [*options, current])
    }
    return Choice(name=name.lower(), question=question, options=edits)


def _line(name: str, value: Value) -> str:
    return f"{name} = {json.dumps(value, ensure_ascii=False)}"


def _write_toml(folder: Path, rules: Rules, values: Mapping[str, Value]) -> None:
    tables: dict[str, dict[str, Value]] = {}
    for path in rules.parameters:
        if path in values:
            table, _, key = (job_toml.TABLE + path).rpartition(".")
            tables.setdefault(table, {})[key] = values[path]
    _render(folder / job_toml.FILE, "job.toml.jinja", model=rules.limits.models[0], tables=tables)


def _render(path: Path, template: str, **values: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_TEMPLATES.get_template(template).render(values), encoding="utf-8")


def _rows(family: Family, tier: str, n: int, seed: int) -> list[dict[str, Any]]:
    return [
        item.model_dump(include={"prompt", "answer", "world"})
        | {
            "calls": [
                {"name": call.name, "arguments": json.loads(call.arguments)}
                for call, _ in family.solution(item).steps
            ]
        }
        for item in islice(family.stream(tier, "train", seed), n)
    ]


def _harder_rows(family: Family, tier: str, seed: int) -> list[dict[str, Any]]:
    """Items of the next tier that can be solved within this tier's turns."""
    tiers = list(family.tiers)
    following = tiers[tiers.index(tier) + 1 :]
    rows = _rows(family, following[0], TRAIN_ITEMS // 3, seed) if following else []
    return [row for row in rows if len(row["calls"]) < family.tier(tier).max_turns]


def _wire(message: Message) -> dict[str, Any]:
    return message.model_dump(mode="json", exclude_defaults=True) | {"content": message.content}


def _write_rows(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
