"""Small generated tasks, as `drills:NAME`. A prompt is one line, so a job takes about a minute."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from aitai import CallTool, Family, FamilySource, Item, Preset, Tier, UsageError, hookimpl, suggest
from aitai_family_drills import numbers, situations, words
from aitai_family_drills.material import Drill

DRILLS: dict[str, Drill] = {
    name: drill
    for module in (numbers, words, situations)
    for name, drill in inspect.getmembers(module, inspect.isfunction)
    if drill.__module__ == module.__name__ and not name.startswith("_")
}


class Size(Tier):
    size: int
    """About how many digits, words or steps an item has."""
    max_turns: int = 1


class Drills(FamilySource):
    """Forty one-line tasks on numbers, words and small situations, for very small models."""

    name = "drills"

    def names(self) -> list[str]:
        return sorted(DRILLS)

    def family(self, name: str) -> Family:
        if name not in DRILLS:
            raise UsageError(f"There is no drill '{name}'. {suggest(name, DRILLS)}")
        sizes = {"easy": 3, "standard": 4, "hard": 6}
        return Family(
            name=f"drills:{name}",
            description=DRILLS[name].__doc__ or name,
            instructions="Solve the task.",
            tiers={tier: Size(size=size, max_tokens=16 * size) for tier, size in sizes.items()},
            generate=partial(generate, name),
            solve=solve,
            finite=True,  # Some have only a few thousand different prompts.
        )

    def secrets(self, name: str) -> list[Path]:
        return [Path(__file__).parent]


def generate(name: str, rng: Random, tier: Size) -> Item:
    prompt, answer = DRILLS[name](rng, tier.size)
    return Item(prompt=prompt, answer=str(answer), query={"answer": str(answer)})


def solve(query: dict[str, Any], call: CallTool) -> str:
    return str(query["answer"])


@hookimpl
def register_family_sources(register: Callable[[type[FamilySource]], None]) -> None:
    register(Drills)


@hookimpl
def register_presets(register: Callable[[Preset], None]) -> None:
    register(Preset.from_toml(Path(__file__).with_name("bench.toml")))
