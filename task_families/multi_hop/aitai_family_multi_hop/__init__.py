"""multi_hop: follow a chain of relations from one person to another, then read a fact."""

from collections.abc import Callable
from random import Random
from typing import Any

from aitai import FIRST_NAMES, CallTool, Family, Item, Tier, World, hookimpl

RELATIONS = ("boss", "friend", "mentor", "neighbor", "cousin", "doctor", "partner", "coach")
FACTS = {
    "city": "Paris Rome Tokyo Cairo Lima Oslo Delhi Berlin Madrid Boston Dublin Seoul Vienna Perth",
    "job": "baker pilot nurse farmer lawyer chef judge painter singer miner tailor banker poet",
    "pet": "cat dog parrot rabbit turtle hamster snake pony goat ferret lizard duck frog",
    "color": "red blue green yellow purple orange pink brown black white gray gold silver",
    "sport": "tennis soccer golf rugby hockey cricket boxing rowing skiing fencing judo cycling",
    "drink": "tea coffee milk juice water cider cocoa soda lemonade wine beer punch",
}
QUESTIONS = (
    "What is the {fact} of {owned}?",
    "What is {owned}'s {fact}?",
    "Find the {fact} of {nested}.",
    "Tell me {owned}'s {fact}.",
    "Which {fact} does {owned} have?",
    "I need the {fact} of {nested}.",
)


class Hops(Tier):
    hops: tuple[int, int]
    """The least and the most relations before the fact."""
    people: int


def get(world: World, person: str, field: str) -> str:
    """Look up one field of a person."""
    record = world["people"].get(person.strip().title())
    if record is None:
        return "error: no such person"
    return str(record.get(field.strip().lower(), "error: no such field"))


def generate(rng: Random, tier: Hops) -> Item:
    names = rng.sample(FIRST_NAMES, tier.people)
    people: dict[str, dict[str, str]] = {name: {} for name in names}
    for fact, values in FACTS.items():
        for name, value in zip(names, rng.sample(values.split(), tier.people), strict=True):
            people[name][fact] = value
    for name in names:
        others = [other for other in names if other != name]
        people[name] |= {relation: rng.choice(others) for relation in RELATIONS}

    # The chain never returns to a person, and no two share a fact, so no hop can be skipped.
    relations = rng.choices(RELATIONS, k=rng.randint(*tier.hops))
    chain = rng.sample(names, len(relations) + 1)
    for person, relation, following in zip(chain, relations, chain[1:], strict=False):
        people[person][relation] = following

    fact = rng.choice(list(FACTS))
    prompt = rng.choice(QUESTIONS).format(
        fact=fact,
        owned="'s ".join([chain[0], *relations]),
        nested=" of ".join([*(f"the {relation}" for relation in reversed(relations)), chain[0]]),
    )
    return Item(
        prompt=prompt,
        answer=people[chain[-1]][fact],
        world={"people": people},
        query={"person": chain[0], "fields": [*relations, fact]},
    )


def solve(query: dict[str, Any], call: CallTool) -> str:
    found: str = query["person"]
    for field in query["fields"]:
        found = call("get", person=found, field=field)
    return found


FAMILY = Family(
    name="multi_hop",
    default=True,
    description="Answer a question about people by look-ups, each of which needs the last result.",
    instructions="Look people up, one step at a time.",
    tools=[get],
    generate=generate,
    solve=solve,
    tiers={
        "easy": Hops(hops=(1, 1), people=6, max_turns=4, max_tokens=40),
        "standard": Hops(hops=(2, 3), people=10, max_turns=8, max_tokens=128),
        "hard": Hops(hops=(4, 6), people=12, max_turns=12, max_tokens=128),
    },
)


@hookimpl
def register_families(register: Callable[[Family], None]) -> None:
    register(FAMILY)
