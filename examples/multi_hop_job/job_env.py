"""Teaches multi_hop at tier easy, from nothing but what a brief shows.

It makes its own worlds, copies the evaluation's prompt and tool, and pays for each right look-up,
since an untrained model is seldom right at the end.
"""

import json
import random

import verifiers.v1 as vf

__all__ = ["Tasks"]

SYSTEM = "Look people up, one step at a time. End with 'Answer:' and the answer."
NAMES = ["Ada", "Ben", "Cleo", "Dan", "Eva", "Finn", "Gus", "Hana", "Ivan", "Jade", "Kai", "Lena"]
RELATIONS = ["boss", "friend", "mentor", "neighbor", "cousin", "doctor", "partner", "coach"]
FACTS = {
    "city": ["Paris", "Lagos", "Quito", "Hanoi", "Turin", "Leeds"],
    "job": ["baker", "welder", "clerk", "actor", "guard", "nurse"],
    "pet": ["cat", "dog", "mouse", "horse", "crab", "owl"],
    "color": ["red", "teal", "green", "beige", "black", "pink"],
    "sport": ["golf", "polo", "darts", "chess", "rugby", "judo"],
    "drink": ["tea", "cola", "milk", "rum", "water", "juice"],
}
QUESTIONS = [
    "What is {person}'s {relation}'s {fact}?",
    "What is the {fact} of {person}'s {relation}?",
    "Find the {fact} of the {relation} of {person}.",
    "Which {fact} does {person}'s {relation} have?",
]


class State(vf.State):
    people: dict = {}  # noqa: RUF012


class Data(vf.TaskData):
    people: dict
    lookups: list[tuple[str, str]]
    answer: str


class Tools(vf.Toolset[vf.SharedToolsetConfig, State]):
    TOOL_PREFIX = None

    @vf.tool
    def get(self, person: str, field: str) -> str:
        """Look up one field of a person."""
        record = self.state.people.get(person.strip().title())
        if record is None:
            return "error: no such person"
        return record.get(field.strip().lower(), "error: no such field")


class Task(vf.Task[Data, State]):
    async def setup(self, trace: vf.Trace) -> None:
        trace.state.people = self.data.people

    @vf.reward
    async def correct(self, trace: vf.Trace) -> float:
        answer = trace.last_reply.partition("Answer:")[2].strip(" .\n")
        return float(answer.lower() == self.data.answer.lower())

    @vf.reward
    async def lookups(self, trace: vf.Trace) -> float:
        """Needless calls lower it, so that guessing many doesn't pay."""
        made = [lookup(call) for turn in trace.assistant_messages for call in turn.tool_calls or []]
        wanted = self.data.lookups
        return sum(each in made for each in wanted) / max(len(wanted), len(made))


def lookup(call):
    try:
        arguments = json.loads(call.arguments)
        return arguments["person"].strip().title(), arguments["field"].strip().lower()
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


def puzzle(rng):
    names = rng.sample(NAMES, 6)
    people = {
        name: {relation: rng.choice([n for n in names if n != name]) for relation in RELATIONS}
        for name in names
    }
    for fact, values in FACTS.items():
        for name, value in zip(names, rng.sample(values, 6), strict=True):
            people[name][fact] = value
    person, relation, fact = rng.choice(names), rng.choice(RELATIONS), rng.choice(list(FACTS))
    other = people[person][relation]
    question = rng.choice(QUESTIONS).format(person=person, relation=relation, fact=fact)
    return question, people, [(person, relation), (other, fact)], people[other][fact]


def worked_example(rng):
    question, people, lookups, answer = puzzle(rng)
    messages = [{"role": "user", "content": question}]
    for number, (person, field) in enumerate(lookups):
        arguments = json.dumps({"person": person, "field": field})
        call = {"id": f"example_{number}", "name": "get", "arguments": arguments}
        messages += [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": people[person][field]},
        ]
    return [*messages, {"role": "assistant", "content": f"Answer: {answer}"}]


class Tasks(vf.Taskset[Task, vf.TasksetConfig]):
    @classmethod
    def toolsets(cls, config):
        return [Tools(vf.SharedToolsetConfig())]

    def load(self):
        rng = random.Random(0)
        example = worked_example(rng)
        for idx in range(400):
            question, people, lookups, answer = puzzle(rng)
            data = Data(
                idx=idx,
                system_prompt=SYSTEM,
                prompt=[*example, {"role": "user", "content": question}],
                people=people,
                lookups=lookups,
                answer=answer,
            )
            yield Task(data, self.config.task)


if __name__ == "__main__":
    Tools.run()
