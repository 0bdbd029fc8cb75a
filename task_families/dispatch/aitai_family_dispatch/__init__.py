"""dispatch: follow routing rules that branch on what a parcel turns out to be."""

from collections.abc import Callable
from random import Random
from typing import Any

from aitai import FIRST_NAMES, CallTool, Family, Item, Tier, World, hookimpl

FIELDS = {
    "size": ("small", "large", "long"),
    "color": ("red", "blue", "green"),
    "speed": ("express", "regular", "slow"),
    "content": ("food", "glass", "books"),
    "wrapping": ("paper", "plastic", "wood"),
    "state": ("wet", "dry", "torn"),
}
ROUTES = (
    "north south east west coast harbor valley airport "
    "river market forest bridge hill lake park mill"
)
USUAL_ROUTE = dict(zip([*FIELDS["size"], *FIELDS["color"]], ROUTES.split(), strict=False))
STARTS = (
    "Check the {field} of parcel {parcel}.",
    "Inspect parcel {parcel} for its {field}.",
    "Parcel {parcel} is routed by its {field}.",
    "Look at parcel {parcel}'s {field}.",
)
BRANCHES = ("If {value}, use {goal}.", "When {value}, go to {goal}.", "For {value}, take {goal}.")
QUESTIONS = ("Who drives it?", "Who is the driver?", "Name its driver.")

Rule = dict[str, Any]


class Rules(Tier):
    depth: tuple[int, int]
    """The least and the most inspections on the way to a route."""
    branches: int
    """The values that a rule tells apart."""
    fields: int
    """How many of the fields rules may use."""
    fixed_routes: bool = False
    """Whether a value leads to the same route in every item."""
    weighing: float
    """How often a rule compares the weight with a threshold."""


def inspect(world: World, parcel: int, field: str) -> str:
    """Read one field of a parcel."""
    record = world["parcels"].get(str(parcel))
    if record is None:
        return "error: no such parcel"
    return str(record.get(field.strip().lower(), "error: no such field"))


def driver(world: World, route: str) -> str:
    """Who drives a route today."""
    return str(world["drivers"].get(route.strip().lower(), "error: no such route"))


def generate(rng: Random, tier: Rules) -> Item:
    routes, depth = rng.sample(ROUTES.split(), 16), rng.randint(*tier.depth)
    drivers = dict(zip(routes, rng.sample(FIRST_NAMES, len(routes)), strict=True))
    parcels: dict[str, dict[str, Any]] = {
        str(number): {f: rng.choice(values) for f, values in FIELDS.items()}
        | {"weight": rng.randint(1, 60)}
        for number in rng.sample(range(10, 100), 3)
    }
    parcel, rules = next(iter(parcels)), list[Rule]()

    def grow(level: int, unused: list[str]) -> str | int:
        """A route, or the number of a new rule. A rule's values include the parcel's own."""
        if level == depth:
            return routes.pop()
        weigh = "weight" in unused and rng.random() < tier.weighing
        field = "weight" if weigh else rng.choice([f for f in unused if f != "weight"])
        rule: Rule = {"field": field, "limit": rng.randint(20, 40)}
        rules.append(rule)
        number, own = len(rules), parcels[parcel][field]
        others = [value for value in FIELDS.get(field, ()) if value != own]
        values = ["under", "over"] if weigh else [own, *rng.sample(others, tier.branches - 1)]
        rest = [f for f in unused if f != field]
        rule["next"] = {
            value: USUAL_ROUTE[value] if tier.fixed_routes else grow(level + 1, rest)
            for value in rng.sample(values, len(values))
        }
        return number

    grow(0, [*list(FIELDS)[: tier.fields], "weight"])
    route = follow(rules, lambda field: str(parcels[parcel][field]))
    return Item(
        prompt=f"{describe(rng, rules, parcel)} {rng.choice(QUESTIONS)}",
        answer=drivers[route],
        world={"parcels": parcels, "drivers": drivers},
        query={"parcel": int(parcel), "rules": rules},
    )


def describe(rng: Random, rules: list[Rule], parcel: str) -> str:
    sentences, wording = [], rng.choice(BRANCHES)
    for number, rule in enumerate(rules, start=1):
        start = rng.choice(STARTS) if number == 1 else f"Rule {number}: check its {{field}}."
        sentences.append(start.format(field=rule["field"], parcel=parcel))
        words = {"under": f"under {rule['limit']}", "over": f"{rule['limit']} or more"}
        for value, goal in rule["next"].items():
            place = f"rule {goal}" if isinstance(goal, int) else f"route {goal}"
            sentences.append(wording.format(value=words.get(value, value), goal=place))
    return " ".join(sentences)


def follow(rules: list[Rule], read: Callable[[str], str]) -> str:
    goal: str | int = 1
    while isinstance(goal, int):
        rule = rules[goal - 1]
        value = read(rule["field"])
        if rule["field"] == "weight":
            value = "under" if int(value) < rule["limit"] else "over"
        goal = rule["next"][value]
    return goal


def solve(query: dict[str, Any], call: CallTool) -> str:
    route = follow(query["rules"], lambda f: call("inspect", parcel=query["parcel"], field=f))
    return call("driver", route=route)


FAMILY = Family(
    name="dispatch",
    default=True,
    description="Inspect a parcel, follow the rule that fits what was found, and name its driver.",
    instructions="Route the parcel with the tools, one step at a time.",
    tools=[inspect, driver],
    generate=generate,
    solve=solve,
    tiers={
        "easy": Rules(
            depth=(1, 1),
            branches=3,
            fields=2,
            fixed_routes=True,
            weighing=0,
            max_turns=4,
            max_tokens=40,
        ),
        "standard": Rules(
            depth=(2, 3), branches=2, fields=6, weighing=0.3, max_turns=8, max_tokens=128
        ),
        "hard": Rules(
            depth=(4, 4), branches=2, fields=6, weighing=0.4, max_turns=10, max_tokens=128
        ),
    },
)


@hookimpl
def register_families(register: Callable[[Family], None]) -> None:
    register(FAMILY)
