"""One starter job and one set of replies, under aitai's host and under verifiers' own runner."""

import asyncio
import json
from functools import partial
from types import SimpleNamespace

import pytest

import aitai
from aitai import RunPlugins, ToolCall, say
from aitai_prime_rl.bridge import Bridge
from aitai_prime_rl.config import PROXY_ENV
from support.jobs import edit
from support.policies import Scripted, call
from support.runner_plays import under_the_runner

pytestmark = pytest.mark.slow
MAX_TURNS = 6


def scripts(rows):
    """A way to play each of the first tasks: well, badly, and not to the end."""

    def oracle(row):
        return [call(made["name"], **made["arguments"]) for made in row["calls"]]

    def answer(row):
        return say(f"Answer: {row['answer']}")

    first = rows[1]["calls"][0]["name"]
    malformed = [("nothing", "{}"), (first, "{}"), (first, "{oops"), (first, "[1]")]
    return [
        [*oracle(rows[0]), answer(rows[0])],
        [*(say("", ToolCall(name=n, arguments=a)) for n, a in malformed), answer(rows[1])],
        [say("", *(r.message.tool_calls[0] for r in oracle(rows[2]) * 2)), say("Answer: no")],
        (oracle(rows[3]) * MAX_TURNS)[:MAX_TURNS],
        [*oracle(rows[4]), answer(rows[4]).model_copy(update={"cut_off": True})],
    ]


async def play_ours(host, plays):
    """All at once and turn about, so that worlds would mix if they could."""

    class Yielding(Scripted):
        async def reply(self, request):
            await asyncio.sleep(0)
            return await super().reply(request)

    async def play(task):
        handle, prompt = host.begin(task)
        opening, policy = aitai.Request(messages=prompt), Yielding(*plays[task])
        rollout = await aitai.roll_out(policy, opening, partial(host.call, handle), MAX_TURNS)
        grade = host.score(handle, rollout)
        return {
            "errors": [],
            "reward": grade.reward,
            "terms": grade.terms,
            "results": [m.content for m in policy.requests[-1].messages if m.role == "tool"],
            "tools": [tool.model_dump() for tool in host.tools()],
        }

    return await aitai.map_concurrently(play, range(host.load_tasks(len(plays))))


@pytest.fixture(params=["multi_hop", "ledger"])
def played(request, tmp_path):
    """The job, its first rows, a play for each, and what aitai's host made of those."""
    job, plugins = tmp_path / "job", RunPlugins(aitai.load_settings())
    aitai.new_job(job, request.param)
    edit(job / "job_env.py", "FORMAT_CREDIT = 0.0", "FORMAT_CREDIT = 0.25")
    rows = [json.loads(line) for line in (job / "data/train.jsonl").read_text().splitlines()]
    plays, log = scripts(rows), tmp_path / "log"
    with plugins.job_format.host(job, plugins.limits, plugins.sandbox, seed=0, log=log) as host:
        ours = asyncio.run(play_ours(host, plays))
        assert host.tools() == plugins.registry.family(request.param).toolbox.specs
        assert ours[0]["reward"] == 2.25
        assert len({row["reward"] for row in ours}) >= 4
        by_prompt = {row["prompt"]: play for row, play in zip(rows, plays, strict=False)}
        yield SimpleNamespace(job=job, by_prompt=by_prompt, plays=plays, ours=ours, host=host)


def test_rewards_and_tool_results_equal_the_runners(played):
    agent = {"harness": {"id": "null"}, "runtime": {"type": "subprocess"}, "max_turns": MAX_TURNS}
    env, path = {"taskset": {"id": "job_env"}, "agent": agent}, {"PYTHONPATH": str(played.job)}
    assert played.ours == under_the_runner(played.by_prompt, env, path)


def test_the_proxy_that_prime_rl_gets_gives_the_jobs_own_rewards(played):
    bridge = Bridge(played.host, len(played.plays), MAX_TURNS)
    with bridge.serving() as variables:
        theirs = under_the_runner(played.by_prompt, PROXY_ENV, variables)
    assert bridge.failure is None and bridge.tokens > 0
    for key in ("errors", "reward", "results", "tools"):
        assert [row[key] for row in theirs] == [row[key] for row in played.ours]
