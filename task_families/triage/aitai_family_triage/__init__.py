"""triage: trace an incident through failing dependencies to the deploy that caused it."""

import re
from collections.abc import Callable
from random import Random
from typing import Any

from aitai import CallTool, Family, Item, Tier, World, hookimpl

SERVICES = (
    "auth billing cache cart catalog chat email export feed gateway images index invoices ledger "
    "login maps media orders payments pricing profile queue ranking reports reviews router search "
    "sessions shipping storage sync tokens upload video wallet"
)
OPENINGS = (
    "Incident {} is open.",
    "You are paged for incident {}.",
    "Look into incident {}.",
    "Users are hit by incident {}.",
)
DIRECT = ("A direct dependency is at fault.", "One of its dependencies broke.")
DEEP = ("The fault may lie several dependencies down.", "Follow the failures to their root.")
QUESTIONS = (
    "Which deploy caused it?",
    "Which deploy should be rolled back?",
    "Name the bad deploy.",
)


class Outage(Tier):
    depth: tuple[int, int]
    """The least and the most dependencies between the alarm and the fault."""
    healthy: int
    """Healthy dependencies of each failing service."""
    earlier: int
    """Harmless deploys before a service's last one."""
    later: int
    """The most deploys of a service after the incident began."""


def incident(world: World, number: int) -> str:
    """Which service raised an incident, and when."""
    found = world["incidents"].get(str(number))
    return f"{found['service']} at {found['time']}" if found else "error: no such incident"


def dependencies(world: World, service: str) -> str:
    """What a service uses, and the health of each."""
    found = world["services"].get(service.strip().lower())
    if found is None:
        return "error: no such service"
    health = (f"{name} {world['services'][name]['health']}" for name in found["uses"])
    return ", ".join(health) or "none"


def deploys(world: World, service: str) -> str:
    """A service's deploys today."""
    found = world["services"].get(service.strip().lower())
    if found is None:
        return "error: no such service"
    return ", ".join(f"{version} at {time}" for time, version in found["deploys"])


def clock(minutes: int) -> str:
    return f"{minutes // 60:02d}:{minutes % 60:02d}"


def generate(rng: Random, tier: Outage) -> Item:
    depth, began = rng.randint(*tier.depth), rng.randint(10 * 60, 19 * 60)
    names = rng.sample(SERVICES.split(), depth + 2 * tier.healthy + 3)
    # The chain fails. So does one stray service with an incident of its own, as a red herring.
    chain, stray, healthy = names[: depth + 1], names[depth + 1], names[depth + 2 :]
    versions = iter(rng.sample(range(100, 1000), len(names) * (tier.earlier + tier.later + 1)))
    services: dict[str, dict[str, Any]] = {}
    last_before: dict[str, str] = {}
    for name in names:
        before = sorted(rng.sample(range(began - 300, began - 1), tier.earlier + 1))
        after = sorted(rng.sample(range(began + 1, began + 200), rng.randint(0, tier.later)))
        history = [[clock(time), f"v{next(versions)}"] for time in before + after]
        last_before[name] = history[tier.earlier][1]
        uses = [] if name in healthy else rng.sample(healthy, tier.healthy)
        uses += chain[chain.index(name) + 1 :][:1] if name in chain else []
        services[name] = {
            "health": "ok" if name in healthy else "failing",
            "uses": rng.sample(uses, len(uses)),
            "deploys": history,
        }
    number, other = rng.sample(range(100, 1000), 2)
    incidents = {
        str(number): {"service": chain[0], "time": clock(began)},
        str(other): {"service": stray, "time": clock(began + rng.randint(-30, 30))},
    }
    direct = tier.depth == (1, 1)
    hint = rng.choice(DIRECT if direct else DEEP)
    return Item(
        prompt=f"{rng.choice(OPENINGS).format(number)} {hint} {rng.choice(QUESTIONS)}",
        answer=last_before[chain[-1]],
        world={"services": services, "incidents": incidents},
        query={"incident": number, "direct": direct},
    )


def solve(query: dict[str, Any], call: CallTool) -> str:
    service, began = call("incident", number=query["incident"]).split(" at ")
    while failing := re.search(r"(\w+) failing", call("dependencies", service=service)):
        service = failing[1]
        if query["direct"]:
            break
    history = [entry.split(" at ") for entry in call("deploys", service=service).split(", ")]
    return max((time, version) for version, time in history if time < began)[1]


FAMILY = Family(
    name="triage",
    default=True,
    description="Trace an incident through failing dependencies to the deploy that caused it.",
    instructions="Find the failing dependency. Blame its last deploy before the incident.",
    tools=[incident, dependencies, deploys],
    generate=generate,
    solve=solve,
    held_out=True,
    tiers={
        "easy": Outage(depth=(1, 1), healthy=1, earlier=1, later=0, max_turns=5, max_tokens=40),
        "standard": Outage(
            depth=(1, 3), healthy=2, earlier=1, later=2, max_turns=10, max_tokens=128
        ),
        "hard": Outage(depth=(3, 6), healthy=4, earlier=3, later=3, max_turns=14, max_tokens=128),
    },
)


@hookimpl
def register_families(register: Callable[[Family], None]) -> None:
    register(FAMILY)
