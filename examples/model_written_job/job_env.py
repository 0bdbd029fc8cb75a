"""multi_hop at tier standard. A model wrote this job through `aitai mcp`, from the brief alone.

Only its layout has been changed since. docs/mcp.md gives its figures.
"""
# ruff: noqa: B905, RUF005, RUF012, SIM905

import json
import random
from pathlib import Path

import verifiers.v1 as vf

__all__ = ["Tasks"]

LINES = (Path(__file__).parent / "data" / "opening.jsonl").read_text(encoding="utf-8").split("\n")
OPENING = [json.loads(line) for line in LINES if line.strip()]
NAMES = """
Maya Mia Gary Henry Grace Zoe George Mike Pedro Lee Oliver Hugo Sam Greg Karen Emily Scott Andre
Steve Kate Jane Diego Sara Otto Oscar Ryan Ted Juan Walter Tim Joe Paul Jason Noah Mary Carlos
Tina Amy Jack Tony Dan Emma Max Hannah Ivan Omar Luke Roy Rita Jose Laura Alice Ben Anna Tom
""".split()
RELS = "boss friend mentor neighbor cousin doctor partner coach".split()
ATTRS = {
    "city": "Vienna Madrid Lima Delhi Rome Tokyo Paris Oslo Perth Cairo Boston Berlin".split(),
    "job": "farmer poet baker pilot lawyer banker painter singer chef tailor miner judge".split(),
    "pet": "dog hamster snake cat pony turtle rabbit ferret duck parrot goat".split(),
    "color": "purple green brown black gold white silver blue gray pink orange red".split(),
    "sport": "boxing cycling skiing judo hockey tennis golf fencing cricket rowing".split(),
    "drink": "milk cocoa cider wine water soda coffee punch juice tea beer lemonade".split(),
}


class State(vf.State):
    world: dict = {}


class Data(vf.TaskData):
    world: dict
    answer: str


class Tools(vf.Toolset[vf.SharedToolsetConfig, State]):
    TOOL_PREFIX = None

    @vf.tool(name="get")
    def get_tool(self, *, person: str, field: str) -> str:
        """Look up one field of a person."""
        return self.state.world.get(person, {}).get(field, "error: not found")


class Task(vf.Task[Data, State]):
    async def setup(self, trace: vf.Trace) -> None:
        trace.state.world = json.loads(json.dumps(self.data.world))

    @vf.reward
    async def correct(self, trace: vf.Trace) -> float:
        return float((trace.last_reply or "").partition("Answer:")[2].strip() == self.data.answer)


def item(rng):
    rels = [rng.choice(RELS) for _ in range(rng.choice([2, 2, 3, 3, 3]))]
    attr = rng.choice(list(ATTRS))
    people = rng.sample(NAMES, len(rels) + 1)
    pos = "'s ".join([people[0], *rels])
    of = " of ".join(["the " + r for r in reversed(rels)] + [people[0]])
    q = rng.choice(
        [
            f"Which {attr} does {pos} have?",
            f"What is the {attr} of {pos}?",
            f"What is the {attr} of {pos}?",
            f"Tell me {pos}'s {attr}.",
            f"What is {pos}'s {attr}?",
            f"I need the {attr} of {of}.",
            f"Find the {attr} of {of}.",
            f"I need the {attr} of {of}.",
            f"Find the {attr} of {of}.",
        ]
    )
    return q, people, rels + [attr], people[1:] + [rng.choice(ATTRS[attr])]


def full(rng):
    q, people, fields, results = item(rng)
    out = [{"role": "user", "content": q}]
    for i, (p, f, r) in enumerate(zip(people, fields, results)):
        out.append(
            {
                "role": "assistant",
                "content": "Steps: " + " ".join(fields[i:]),
                "tool_calls": [{"name": "get", "arguments": {"person": p, "field": f}}],
            }
        )
        out.append({"role": "tool", "content": r})
    return out + [{"role": "assistant", "content": "Answer: " + results[-1]}]


def drill(rng):
    q, _, fields, _ = item(rng)
    return [
        {"role": "user", "content": "Order only. " + q},
        {"role": "assistant", "content": "Order: " + " ".join(fields) + "."},
    ]


def demonstrations():
    rng = random.Random(1)
    for step in range(200):
        if step % 2 == 0 and step < 42:
            head = OPENING[:1]
            turns = [m for _ in range(9) for m in drill(rng)] + full(rng)
        else:
            head = OPENING
            turns = full(rng) + full(rng)
        yield {"prompt": [*head, turns[0]], "messages": turns[1:]}


class Tasks(vf.Taskset[Task, vf.TasksetConfig]):
    @classmethod
    def toolsets(cls, config):
        return [Tools(vf.SharedToolsetConfig())]

    def load(self):
        rng = random.Random(0)
        for idx in range(32):
            q, people, fields, results = item(rng)
            world = {p: {f: r} for p, f, r in zip(people, fields, results)}
            yield Task(
                Data(
                    idx=idx,
                    prompt=[*OPENING, {"role": "user", "content": q}],
                    world=world,
                    answer=results[-1],
                ),
                self.config.task,
            )


if __name__ == "__main__":
    Tools.run()
