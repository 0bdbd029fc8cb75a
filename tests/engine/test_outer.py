"""The outer trainer and the guided agent, with a known reward in place of the inner loop."""

import asyncio
import threading
from statistics import fmean

import pytest

import aitai
from aitai import RunPlugins
from aitai.episodes.briefing import write_brief
from aitai_torch_engine import grpo, outer
from aitai_torch_engine.sampler import Sampler
from aitai_torch_engine.settings import OuterSettings
from support.engine import load, tokens_per_pass


class Bandit:
    """A `Controller` that pays for one pick, and loses the episodes that make another."""

    seed = 0

    def __init__(self, setup, folder, family, steps):
        self.setup, self.steps, self.folder = setup, range(1, steps + 1), aitai.RunFolder(folder)
        self.settings, brief = setup.settings, write_brief(setup, family, 0)
        self.brief = brief.model_copy(
            update={"messages": [aitai.Message(role="user", content="Go.")] * 2}
        )
        self.choices = [aitai.Choice(name="door", question="Which?", options=dict.fromkeys("abcd"))]
        self.wins, self.metrics = {step: [] for step in self.steps}, []

    def groups(self, step):
        ids = [f"{step}-{n}" for n in range(12)]
        return [
            [
                aitai.Episode(id=i, step=step, group=1, seed=aitai.derive_seed(i), brief=self.brief)
                for i in ids
            ]
        ]

    async def play(self, episode, model):
        asked = (aitai.Message(role="assistant"), aitai.Message(role="tool", content="{}"))
        policy = self.setup.agent.policy(self.brief, self.choices, model)
        pick = (
            await policy.reply(aitai.Request(messages=asked, seed=episode.seed))
        ).message.content[-1]
        self.wins[episode.step].append(pick == "c")
        return aitai.EpisodeRecord(
            id=episode.id, family="f", attempts=1, outcome="scored", reward=self.reward(pick)
        )

    def reward(self, pick):
        return None if pick == "d" else float(pick == "c")

    def note_model(self, model): ...

    def end_step(self, step, checkpoint, metrics):
        self.metrics.append(metrics)


def train(kind, model, folder, family, steps, **more):
    torch = {"model": model, "lr": 0.02, **more}
    setup = RunPlugins(aitai.load_settings(outer_trainers={"torch": torch}))
    bandit = kind(setup, folder, family, steps)
    asyncio.run(setup.outer_trainer.train(bandit))
    return bandit


def test_the_agent_learns_the_pick_that_is_rewarded(tiny_model, tmp_path, multi_hop):
    wins = train(Bandit, tiny_model, tmp_path, multi_hop, steps=25).wins
    assert fmean(wins[1] + wins[2]) < 0.5
    assert fmean(wins[24] + wins[25]) > 0.8


def test_by_rank_only_the_order_of_a_groups_rewards_counts(tiny_model, tmp_path, multi_hop):
    def gradient(rewards, advantages):
        class Paying(Bandit):
            def reward(self, pick):
                return rewards["abcd".index(pick)]

        folder = tmp_path / f"{advantages}-{rewards[0]}"
        bandit = train(Paying, tiny_model, folder, multi_hop, steps=1, advantages=advantages)
        return bandit.metrics[0]["grad_norm"]

    even, skewed = (1, 2, 3, 4), (-9, 0.7, 0.71, 0.72)
    assert gradient(even, "rank") == gradient(skewed, "rank") > 0
    assert gradient(even, "reward") != gradient(skewed, "reward")


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("reward", [1, -4, 1, 2]), ("rank", [0, -0.375, 0, 0.375]), ("best", [0, 0, 0, 1])],
)
def test_each_rule_weights_a_group_as_the_manual_says(rule, expected):
    assert outer.advantages_by(rule, [5, 0, 5, 6]) == expected
    assert outer.advantages_by(rule, [5, 5]) == [0, 0] and outer.advantages_by(rule, []) == []


def test_episodes_that_sample_together_pick_the_same_in_fewer_passes(
    tiny_model, tmp_path, multi_hop, monkeypatch
):
    passes, step = [], Sampler.step
    monkeypatch.setattr(Sampler, "step", lambda self: (passes.append(self), step(self)))
    alone = train(Bandit, tiny_model, tmp_path / "a", multi_hop, 2, dtype="float32")
    before = len(passes)
    together = train(
        Bandit, tiny_model, tmp_path / "b", multi_hop, 2, dtype="float32", sample_together=True
    )
    assert together.wins == alone.wins and any(alone.wins[2])
    assert len(passes) - before < before / 4


def test_lost_episodes_teach_the_agent_nothing(tiny_model, tmp_path, multi_hop):
    class Unlucky(Bandit):
        def reward(self, pick):
            return None if pick in "ab" else 1.0

    bandit = train(Unlucky, tiny_model, tmp_path, multi_hop, steps=2)
    assert [metrics["grad_norm"] for metrics in bandit.metrics] == [0, 0]


def test_the_event_loop_runs_while_the_agent_is_updated(
    tiny_model, tmp_path, multi_hop, monkeypatch
):
    loops, heard, backward = [], [], grpo.backward

    class Listening(Bandit):
        def note_model(self, model):
            loops.append(asyncio.get_running_loop())

    def waiting_for_the_loop(*arguments, **options):
        loops[0].call_soon_threadsafe((ran := threading.Event()).set)
        heard.append(ran.wait(10))
        return backward(*arguments, **options)

    monkeypatch.setattr(grpo, "backward", waiting_for_the_loop)
    train(Listening, tiny_model, tmp_path, multi_hop, steps=1)
    assert heard == [True]


def test_a_group_reads_its_brief_once_and_each_reply_is_as_if_alone(tiny_model):
    base = load(tiny_model)
    computed, brief = tokens_per_pass(base), "Write a job for this task. " * 20

    async def replies(seeds):
        policy = outer.policies(base, OuterSettings())
        players = [policy() for _ in seeds]
        asked = (aitai.Message(role="user", content=brief),)
        sampling = aitai.Sampling(temperature=1, max_tokens=8)
        return [
            (
                await player.reply_with_sample(
                    aitai.Request(messages=asked, sampling=sampling, seed=n)
                )
            )[1]
            for player, n in zip(players, seeds, strict=True)
        ]

    group = asyncio.run(replies(range(4)))
    assert len(group[0].prompt) < sum(computed) < 2 * len(group[0].prompt)
    assert asyncio.run(replies([3])) == group[3:] != group[:1]
