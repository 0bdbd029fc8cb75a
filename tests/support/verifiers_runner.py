"""Plays a job's first tasks under verifiers' own runner, and prints what its traces hold.

Usage: verifiers_runner.py BASE_URL TASKS ENV, where ENV is the JSON of verifiers' `env` table, and
its taskset is on PYTHONPATH.
"""

import asyncio
import json
import sys

from verifiers.v1.cli.eval.runner import run_eval
from verifiers.v1.configs.cli.eval import EvalConfig
from verifiers.v1.harnesses.null import program
from verifiers.v1.runtimes.subprocess import SubprocessRuntime

# The harness gives its client an httpx timeout, which openai now refuses: it has moved to httpx2.
HARNESS = f"""
import openai, runpy
client = openai.AsyncOpenAI
openai.AsyncOpenAI = lambda timeout, **options: client(**options)
runpy.run_path({program.__file__!r}, run_name="__main__")
"""


async def use_this_python(self, script, env=None, **_):
    """The harness would otherwise install uv, and its own dependencies, from the network."""
    return [sys.executable, "-c", HARNESS]


def play(url, tasks, env):
    SubprocessRuntime.prepare_uv_script = use_this_python
    config = EvalConfig.model_validate(
        {
            "env": env,
            "client": {"type": "eval", "base_url": url, "api_key_var": "STAND_IN_KEY"},
            "model": "scripted",
            "num_tasks": tasks,
            "max_concurrent": 2,
            "serve": None,
            "rich": None,
            "push": False,
        }
    )
    traces = [trace for episode in asyncio.run(run_eval(config)) for trace in episode.traces]
    return [
        {
            "errors": [error.message for error in trace.errors],
            "reward": trace.reward,
            "terms": {name: reward and reward.score for name, reward in trace.rewards.items()},
            "results": [message.content for message in trace.tool_messages],
            "tools": [tool.model_dump(exclude={"strict"}) for tool in trace.tools],
        }
        for trace in sorted(traces, key=lambda trace: trace.task.data.idx)
    ]


if __name__ == "__main__":
    print(json.dumps(play(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))))
