"""The starter job for multi_hop: train items, the family's tools, and a rubric."""

import copy
import functools
import inspect
import json
from pathlib import Path

import verifiers.v1 as vf

import job_world
from aitai import as_text, final_answer, same_answer

__all__ = ["Tasks"]

# "shuffled", "shortest first", or "with harder" to mix in items of the next tier.
CURRICULUM = "with harder"
# Beside 1 for the right answer, a rollout earns these for the oracle's calls and for "Answer:".
CALL_CREDIT = 0.0
FORMAT_CREDIT = 0.0

DATA = Path(__file__).parent / "data"


class State(vf.State):
    world: dict = {}


class Data(vf.TaskData):
    world: dict
    answer: str
    calls: list[dict]


def as_tool(function):
    """A function of the world as a method that acts on the current rollout's own world."""

    @functools.wraps(function)
    def method(self, **arguments):
        return as_text(function(self.state.world, **arguments))

    signature = inspect.signature(function, eval_str=True)
    method.__signature__ = signature.replace(return_annotation=str)
    method.__doc__ = inspect.getdoc(function)
    return vf.tool(method)


class Tools(vf.Toolset[vf.SharedToolsetConfig, State]):
    TOOL_PREFIX = None

    get_tool = as_tool(job_world.get)


def same_call(made, wanted):
    try:
        arguments = json.loads(made.arguments)
    except ValueError:
        return False
    return (
        made.name == wanted["name"]
        and isinstance(arguments, dict)
        and all(same_answer(str(arguments.get(k)), str(v)) for k, v in wanted["arguments"].items())
    )


class Task(vf.Task[Data, State]):
    async def setup(self, trace: vf.Trace) -> None:
        trace.state.world = copy.deepcopy(self.data.world)

    @vf.reward
    async def correct(self, trace: vf.Trace) -> float:
        answer = None if trace.is_truncated else final_answer(trace.last_reply)
        if answer is None:
            return 0.0
        return float(job_world.check_answer(trace.state.world, answer, self.data.answer))

    @vf.reward(weight=CALL_CREDIT)
    async def calls(self, trace: vf.Trace) -> float:
        """The oracle's calls that were made, as a share of those and any others."""
        made = [call for turn in trace.assistant_messages for call in turn.tool_calls or []]
        found = sum(any(same_call(call, wanted) for call in made) for wanted in self.data.calls)
        return found / max(len(self.data.calls), len(made), 1)

    @vf.reward(weight=FORMAT_CREDIT)
    async def format(self, trace: vf.Trace) -> float:
        return float(not trace.is_truncated and final_answer(trace.last_reply) is not None)


def read(name):
    lines = (DATA / name).read_text(encoding="utf-8-sig").split("\n")
    return [json.loads(line) for line in lines if line.strip()]


class Tasks(vf.Taskset[Task, vf.TasksetConfig]):
    @classmethod
    def toolsets(cls, config):
        return [Tools(vf.SharedToolsetConfig())]

    def load(self):
        rows = read("train.jsonl")
        if CURRICULUM == "shortest first":
            rows.sort(key=lambda row: (len(row["calls"]), len(row["prompt"])))
        elif CURRICULUM == "with harder":
            for index, row in enumerate(read("harder.jsonl")):
                rows.insert(4 * index + 3, row)
        elif CURRICULUM != "shuffled":
            raise ValueError(f"there is no curriculum {CURRICULUM!r}")
        # The evaluation's instructions and worked examples.
        opening = read("opening.jsonl")
        for index, row in enumerate(rows):
            prompt = [*opening, {"role": "user", "content": row.pop("prompt")}]
            yield Task(Data(idx=index, prompt=prompt, **row), self.config.task)


if __name__ == "__main__":
    Tools.run()
