"""string_pipeline: fetch a hidden word, then pass it through transforms in order."""

from collections.abc import Callable
from random import Random
from typing import Any

from aitai import FIRST_NAMES, CallTool, Family, Item, Tier, World, hookimpl

ALPHABET = "abcdefghijklmnopqrstuvwxyz"
TRANSFORMS: dict[str, Callable[[str], str]] = {
    "reverse": lambda text: text[::-1],
    "rotate": lambda text: text[1:] + text[:1],
    "sort": lambda text: "".join(sorted(text)),
    "trim": lambda text: text[:-1],
    "shift": lambda text: text.translate(str.maketrans(ALPHABET, ALPHABET[1:] + "a")),
    "stretch": lambda text: text + text[:2],
    "swap": lambda text: text[len(text) // 2 :] + text[: len(text) // 2],
    "weave": lambda text: text[::2] + text[1::2],
}
MAX_LENGTH = 200
STARTS = ("Take {}'s word", "Fetch the word of {}", "Start with {}'s word", "Get {}'s word")
STEPS = ("{} it", "apply {}", "{} the result", "use {}")
JOINS = (", then ", ". Then ", ". Next, ", " and then ")
ENDS = ("", " What is the result?", " What comes out?")


class Pipeline(Tier):
    steps: tuple[int, int]
    """The least and the most transforms."""
    syllables: int
    last_first: float
    """How often the prompt names the last transform before all the others."""


def fetch(world: World, owner: str) -> str:
    """The word that a person keeps."""
    return str(world["words"].get(owner.strip().title(), "error: no such person"))


def apply(world: World, transform: str, text: str) -> str:
    """Apply one transform to a text."""
    function = TRANSFORMS.get(transform.strip().lower())
    if function is None:
        return "error: no such transform"
    return function(text) if len(text) <= MAX_LENGTH else "error: too long"


def generate(rng: Random, tier: Pipeline) -> Item:
    def word() -> str:
        return "".join(
            rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(tier.syllables)
        )

    words = {owner: word() for owner in rng.sample(FIRST_NAMES, 6)}
    owner = next(iter(words))
    texts, steps = [words[owner]], []
    for _ in range(rng.randint(*tier.steps)):
        # Each step makes a text not seen before, so none undoes another.
        useful = [name for name, function in TRANSFORMS.items() if function(texts[-1]) not in texts]
        steps.append(rng.choice(useful))
        texts.append(TRANSFORMS[steps[-1]](texts[-1]))

    in_order, before = steps, ""
    if rng.random() < tier.last_first:
        in_order, before = steps[:-1], f"Leave {steps[-1]} for the very end. "
    clauses = [rng.choice(JOINS) + rng.choice(STEPS).format(step) for step in in_order]
    return Item(
        prompt=f"{before}{rng.choice(STARTS).format(owner)}{''.join(clauses)}.{rng.choice(ENDS)}",
        answer=texts[-1],
        world={"words": words},
        query={"owner": owner, "steps": steps},
    )


def solve(query: dict[str, Any], call: CallTool) -> str:
    text = call("fetch", owner=query["owner"])
    for step in query["steps"]:
        text = call("apply", transform=step, text=text)
    return text


FAMILY = Family(
    name="string_pipeline",
    default=True,
    description="Fetch a hidden word, then apply named transforms, each to the last one's result.",
    instructions="Transform the word with the tools, one step at a time.",
    tools=[fetch, apply],
    generate=generate,
    solve=solve,
    tiers={
        "easy": Pipeline(steps=(2, 2), syllables=2, last_first=0, max_turns=5, max_tokens=40),
        "standard": Pipeline(
            steps=(3, 5), syllables=4, last_first=0.3, max_turns=9, max_tokens=128
        ),
        "hard": Pipeline(steps=(6, 9), syllables=6, last_first=0.6, max_turns=13, max_tokens=128),
    },
)


@hookimpl
def register_families(register: Callable[[Family], None]) -> None:
    register(FAMILY)
