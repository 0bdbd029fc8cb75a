"""lights: find the room that someone is in, and turn its light on."""

from collections.abc import Callable
from random import Random
from typing import Any

from aitai import FIRST_NAMES, CallTool, Family, Item, Tier, World, hookimpl, same_answer

ROOMS = ("attic", "cellar", "garage", "hall", "kitchen", "library", "office", "porch", "studio")
REQUESTS = (
    "{} is in the dark. Turn the light on, and report the watts.",
    "Light the room that {} is in. How many watts are in use?",
    "Find {}, and turn on the light there. What does the meter say?",
    "{} needs light. Switch it on, then give the meter's reading.",
)


class House(Tier):
    rooms: int


def find(world: World, person: str) -> str:
    """The room that a person is in."""
    return str(world["room_of"].get(person.strip().title(), "error: no such person"))


def turn_on(world: World, room: str) -> str:
    """Turn a light on. Returns the watts in use."""
    room = room.strip().lower()
    if room not in world["watts"]:
        return "error: no such room"
    world["lit"] = sorted({*world["lit"], room})
    return str(sum(world["watts"][lit] for lit in world["lit"]))


def check(world: World, answer: str, expected: str) -> bool:
    return world["lit"] == [world["dark_room"]] and same_answer(answer, expected)


def generate(rng: Random, tier: House) -> Item:
    people, rooms = rng.sample(FIRST_NAMES, tier.rooms), rng.sample(ROOMS, tier.rooms)
    watts = {room: rng.randint(10, 99) for room in rooms}
    room_of = dict(zip(people, rooms, strict=True))
    person = rng.choice(people)
    return Item(
        prompt=rng.choice(REQUESTS).format(person),
        answer=str(watts[room_of[person]]),
        world={"room_of": room_of, "watts": watts, "lit": [], "dark_room": room_of[person]},
        query={"person": person},
    )


def solve(query: dict[str, Any], call: CallTool) -> str:
    return call("turn_on", room=call("find", person=query["person"]))


FAMILY = Family(
    name="lights",
    description="Find a person's room, turn on that light and no other, and read the meter.",
    instructions="Work the lights with the tools, one step at a time.",
    tools=[find, turn_on],
    check=check,
    generate=generate,
    solve=solve,
    tiers={"easy": House(rooms=5, max_turns=4, max_tokens=40)},
)


@hookimpl
def register_families(register: Callable[[Family], None]) -> None:
    register(FAMILY)
