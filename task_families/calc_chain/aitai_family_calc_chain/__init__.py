"""calc_chain: read a hidden number, then do arithmetic in which each step feeds the next."""

import operator
from collections.abc import Callable
from random import Random
from typing import Any

from aitai import CallTool, Family, Item, Tier, World, hookimpl

GOODS = (
    "apples bolts books boxes bricks candles chairs coins cups eggs gloves hats keys lamps "
    "lemons maps nails pens plates ropes shoes socks spoons stamps tickets tiles towels wheels"
)
OPERATIONS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
STARTS = ("Count the {}", "Start with the number of {}", "Take the count of {}", "Count our {}")
STEPS = {
    "add": ("add {}", "add {} to it", "increase it by {}"),
    "subtract": ("subtract {}", "subtract {} from it", "take away {}"),
    "multiply": ("multiply by {}", "multiply it by {}", "multiply that by {}"),
}
JOINS = (", then ", ". Then ", ". Next, ", " and then ")
ENDS = ("", " What is the result?", " What do you get?")
LIMIT = 10**30


class Chain(Tier):
    steps: tuple[int, int]
    """The least and the most operations."""
    largest: int
    """No count is larger."""
    hidden_share: float
    """How often an operand is another count, and not a number in the prompt."""


def count(world: World, goods: str) -> str:
    """How many of these goods there are."""
    return str(world["counts"].get(goods.strip().lower(), "error: no such goods"))


def add(world: World, a: int, b: int) -> str:
    """a + b"""
    return bounded(a + b)


def subtract(world: World, a: int, b: int) -> str:
    """a - b"""
    return bounded(a - b)


def multiply(world: World, a: int, b: int) -> str:
    """a * b"""
    return bounded(a * b)


def bounded(number: int) -> str:
    return str(number) if abs(number) < LIMIT else "error: too large"


def generate(rng: Random, tier: Chain) -> Item:
    counts = {goods: rng.randint(60, tier.largest) for goods in rng.sample(GOODS.split(), 10)}
    first, *others = counts
    value, prompt = counts[first], rng.choice(STARTS).format(first)
    steps: list[tuple[str, str | int]] = []
    for _ in range(rng.randint(*tier.steps)):
        name = rng.choice(list(OPERATIONS))
        # Never the last operand again, so that no step undoes the one before it.
        numbers = range(2, 10 if name == "multiply" else 30)
        last = steps[-1][1] if steps else None
        operand: str | int = rng.choice([number for number in numbers if number != last])
        number, words = int(operand), str(operand)
        if name != "multiply" and rng.random() < tier.hidden_share:
            operand = rng.choice([goods for goods in others if goods != last])
            number, words = counts[operand], f"the number of {operand}"
        steps.append((name, operand))
        value = OPERATIONS[name](value, number)
        prompt += rng.choice(JOINS) + rng.choice(STEPS[name]).format(words)
    return Item(
        prompt=f"{prompt}.{rng.choice(ENDS)}",
        answer=str(value),
        world={"counts": counts},
        query={"goods": first, "steps": steps},
    )


def solve(query: dict[str, Any], call: CallTool) -> str:
    value = call("count", goods=query["goods"])
    for name, operand in query["steps"]:
        number = call("count", goods=operand) if isinstance(operand, str) else operand
        value = call(name, a=int(value), b=int(number))
    return value


FAMILY = Family(
    name="calc_chain",
    default=True,
    description="Read a hidden number, then do arithmetic in which each step feeds the next.",
    instructions="Do the sums with the tools, one step at a time.",
    tools=[count, add, subtract, multiply],
    generate=generate,
    solve=solve,
    tiers={
        "easy": Chain(
            steps=(2, 2), largest=299, hidden_share=0, examples=3, max_turns=5, max_tokens=40
        ),
        "standard": Chain(
            steps=(3, 5), largest=999, hidden_share=0.4, max_turns=14, max_tokens=128
        ),
        "hard": Chain(steps=(6, 9), largest=9999, hidden_share=0.6, max_turns=22, max_tokens=128),
    },
)


@hookimpl
def register_families(register: Callable[[Family], None]) -> None:
    register(FAMILY)
