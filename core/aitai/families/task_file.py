"""A family from a plain Python file that is named by its path."""

import functools
import inspect
import linecache
import re
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from random import Random
from types import ModuleType
from typing import Any

from pydantic import ValidationError

from aitai.base.errors import UsageError
from aitai.chat.guarded_tool import TOOL_SECONDS
from aitai.families.answers import check_answer
from aitai.families.family import CallTool, Family, Item, Tier
from aitai.families.neighbours import neighbours
from aitai.families.task_module import run_file

_NOT_TOOLS = ("generate", "solve", "check", "main")


def is_path(name: str) -> bool:
    """No family's name has a dot or a slash."""
    return "." in name or "/" in name


def is_python(family: Family) -> bool:
    """Whether it was given by the path of a Python file."""
    return family.file is not None and family.file.suffix.lower() == ".py"


def files_beside(family: Family) -> dict[str, bytes]:
    """The modules and data that a family's Python file uses from its folder."""
    if not (family.file and is_python(family)):
        return {}
    folder, source = family.file.parent, "".join(linecache.getlines(str(family.file)))
    return {file.as_posix(): (folder / file).read_bytes() for file in neighbours(source, folder)}


def name_of(path: Path) -> str:
    return re.sub(r"[^\w-]+", "_", path.stem)


def load(path: Path) -> Family:
    name = name_of(path)
    module = _guarded(path, lambda: run_file(path, f"aitai_file_{name}"))
    own = getattr(module, "FAMILY", None)
    family: Family = own if isinstance(own, Family) else _guarded(path, lambda: _of(module, name))
    family.generate(Random(0), next(iter(family.tiers.values())))  # A fault shows before any work.
    return replace(family, file=path)


def _of(module: ModuleType, name: str) -> Family:
    path, given = Path(str(module.__file__)), vars(module)
    if not callable(make := given.get("generate")):
        raise UsageError(f"{path} needs generate(rng), which returns a prompt and its answer.")
    tools = list(given["TOOLS"]) if "TOOLS" in given else _public_functions(module)
    for tool in tools:
        tool.takes_world = next(iter(inspect.signature(tool).parameters), None) == "world"

    @functools.wraps(make)
    def generate(rng: Random, tier: Tier) -> Item:
        made = _guarded(path, lambda: make(rng))
        if not (isinstance(made, dict) and {"prompt", "answer"} <= made.keys()):
            raise UsageError(
                f"generate() in {path} must return a dict with a prompt and an answer."
            )
        made = _without_numpy(made)
        answer, rest = str(made["answer"]), {k: v for k, v in made.items() if k != "world"}
        fields = {"prompt": made["prompt"], "answer": answer, "world": made.get("world", {})}
        item: Item = _guarded(path, lambda: Item(**fields, query=rest))
        return item

    def solve(query: dict[str, Any], call: CallTool) -> str:
        if "solve" not in given:
            return str(query["answer"])
        return str(_guarded(path, lambda: given["solve"](query, call)))

    tier = Tier(
        max_turns=given.get("MAX_TURNS", 6 if tools else 1),
        max_tokens=given.get("MAX_TOKENS", 64),
        # An example that answers with no call would teach a model to guess.
        examples=given.get("EXAMPLES", int("solve" in given or not tools)),
    )
    usual = "Use the tools, one step at a time." if tools else "Answer the question."
    return Family(
        name=name,
        description=inspect.getdoc(module) or "Answer prompts like the dev items.",
        instructions=given.get("INSTRUCTIONS", usual),
        tiers={"easy": tier},
        generate=generate,
        solve=solve,
        tools=tools,
        tool_seconds=float(given.get("TOOL_SECONDS", TOOL_SECONDS)),
        check=given.get("check", check_answer),
    )


def _without_numpy(value: Any) -> Any:
    if type(value) is dict:
        return {_without_numpy(key): _without_numpy(inner) for key, inner in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_without_numpy, value))
    return value.tolist() if hasattr(value, "tolist") else value


def _public_functions(module: ModuleType) -> list[Any]:
    return [
        value
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__
        if not name.startswith("_") and name not in _NOT_TOOLS
    ]


def _guarded(path: Path, action: Callable[[], Any]) -> Any:
    """An error in the user's file is told by its line."""
    try:
        return action()
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = frames[-1].lineno if frames else getattr(error, "lineno", None)
        cause = getattr(error, "msg", None) or str(error)
        if isinstance(error, ValidationError):
            cause = "; ".join(f"{e['loc'][0]}: {e['msg']}" for e in error.errors()[:3])
        place = f"{path}, line {line}" if line else path
        raise UsageError(f"{place}: {type(error).__name__}: {cause}") from None
