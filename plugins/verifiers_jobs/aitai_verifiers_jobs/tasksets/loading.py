"""Imports a taskset, loads its tasks once, and makes a family of them."""

import importlib.util
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from functools import cache
from itertools import islice
from pathlib import Path
from random import Random
from types import ModuleType
from typing import Any, NoReturn

import verifiers.v1 as vf
from verifiers.v1.utils.generic import concrete_type

from aitai import AitaiError, Family, Item, Message, Split, Tier, UsageError, derive_seed, explain
from aitai_verifiers_jobs.process import contract, traces
from aitai_verifiers_jobs.tasksets import TasksetSettings, support
from aitai_verifiers_jobs.tasksets.playing import Player

_SHARES: dict[Split, float] = {"dev": 0.1, "eval": 0.2, "sealed": 0.2}
_FEWEST_PROMPTS = 4


@cache
def family(path: Path, options: str) -> Family:
    settings = TasksetSettings.model_validate_json(options)
    name = "verifiers:" + re.sub(r"[^\w-]+", "_", path.stem)
    try:
        with redirect_stdout(sys.stderr):
            module = _imported(path)
            taskset, tasks = _tasks(name, module, settings)
            player = Player(name, taskset, tasks, settings.rewards)
            turns = player.turns_allowed(settings.max_turns)
    except AitaiError:
        raise
    except Exception as error:
        raise UsageError(f"{name} can't be loaded from {path}: {explain(error)}") from None

    prompts = [traces.prompt_of(task.data) for task in tasks]
    firsts = {prompt[0] for prompt in prompts}
    system = firsts.pop() if len(firsts) == 1 and prompts[0][0].role == "system" else None
    items = [_item(number, prompt[bool(system) :]) for number, prompt in enumerate(prompts)]
    splits = _split(name, items)
    sizes = ", ".join(f"{len(rows):,} {split}" for split, rows in splits.items())
    return Family(
        name=name,
        description=_description(module, type(taskset)),
        instructions=system.content if system else "",
        tiers={"easy": Tier(max_turns=turns, max_tokens=settings.max_tokens, examples=0)},
        generate=_never,
        solve=None,
        tools=player.tools,
        judge=player.judge,
        lead_in=_lead_in,
        hosted=True,
        splits=splits,
        facts={"Tasks": f"{len(tasks):,} from {path}: {sizes}"},
    )


def _imported(path: Path) -> ModuleType:
    """Under its own name, by which its modules import each other."""
    file = path / "__init__.py" if path.is_dir() else path
    if loaded := sys.modules.get(path.stem):
        if Path(loaded.__file__ or "").resolve() != file.resolve():
            raise UsageError(f"{path} has the name of another module in use. Rename it.")
        return loaded
    spec = importlib.util.spec_from_file_location(path.stem, file)
    assert spec and spec.loader
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[path.stem]
        raise
    return module


def _tasks(name: str, module: ModuleType, settings: TasksetSettings) -> tuple[Any, list[Any]]:
    kinds = contract.exported(module, vf.Taskset)
    if len(kinds) != 1:
        raise UsageError(
            f"{name} lists {len(kinds)} subclasses of verifiers.v1.Taskset in __all__, and needs "
            "one. An environment with load_environment() is of the older API, which isn't read."
        )
    config_type = concrete_type(kinds[0], vf.TasksetConfig) or vf.TasksetConfig
    taskset = kinds[0](config_type.model_validate({"id": module.__name__} | settings.config))
    # What shows without the tasks comes first, since loading them may download a data set.
    _refuse(name, support.of_taskset(module, taskset))
    tasks = list(islice(taskset, settings.max_tasks))
    _refuse(name, (need for task in tasks for need in support.of_task(task)))
    return taskset, tasks


def _refuse(name: str, needs: Iterator[str]) -> None:
    if found := list(dict.fromkeys(needs)):
        raise UsageError(f"{name} can't be a family. It needs {'; '.join(found)}.")


def _item(number: int, prompt: Sequence[Message]) -> Item:
    *earlier, last = prompt
    before = [message.model_dump(mode="json", exclude_defaults=True) for message in earlier]
    return Item(prompt=last.content, answer="", world={"task": number}, query={"before": before})


def _lead_in(item: Item) -> list[Message]:
    return [Message.model_validate(message) for message in item.query["before"]]


def _split(name: str, items: Sequence[Item]) -> dict[Split, list[Item]]:
    """By a hash of the prompt, so that no seed moves a task. Equal prompts stay together."""
    groups: dict[object, list[Item]] = defaultdict(list)
    for item in items:
        groups[item.prompt].append(item)
    if len(groups) < _FEWEST_PROMPTS:  # Then the tasks differ in what their tools or rubric know.
        groups = {item.world["task"]: [item] for item in items}
    if len(groups) < 2:
        raise UsageError(
            f"{name} has {len(items)} task(s), and needs one to train on and one more."
        )
    order = iter(sorted(groups, key=lambda key: derive_seed("split", str(key))))
    if len(groups) < _FEWEST_PROMPTS:
        hidden, *train = (groups[key][0] for key in order)
        return {"train": train, "dev": train, "eval": [hidden], "sealed": []}
    held = {
        split: [
            item for key in islice(order, max(1, int(share * len(groups)))) for item in groups[key]
        ]
        for split, share in _SHARES.items()
    }
    return {"train": [item for key in order for item in groups[key]], **held}


def _description(module: ModuleType, kind: type) -> str:
    texts = (kind.__doc__, sys.modules[kind.__module__].__doc__, module.__doc__)
    text = next((each for each in texts if each), f"The verifiers taskset {module.__name__}.")
    return " ".join(text.strip().partition("\n\n")[0].split())


def _never(rng: Random, tier: Tier) -> NoReturn:
    raise AitaiError("A taskset's items are its tasks, and no more can be made.")
