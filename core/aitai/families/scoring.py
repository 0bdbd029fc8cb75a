"""The hidden evaluation. The family fixes everything about it; a job supplies only weights."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from aitai.base.concurrency import map_concurrently
from aitai.base.intervals import Estimate, accuracy, paired_gain
from aitai.base.models import Frozen
from aitai.chat.messages import Message, Policy, Request
from aitai.chat.rollout import Rollout, roll_out
from aitai.families.answers import final_answer
from aitai.families.family import Family, Item

Verdict = Literal["correct", "wrong_answer", "format", "cut_off"]


class Scores(Frozen):
    """One model's verdict on each item of a set. The items themselves are never stored."""

    verdicts: tuple[Verdict, ...]

    @property
    def correct(self) -> list[bool]:
        return [verdict == "correct" for verdict in self.verdicts]

    @property
    def accuracy(self) -> Estimate:
        return accuracy(self.correct)

    @property
    def failures(self) -> dict[str, int]:
        counts = Counter(self.verdicts)
        kinds: tuple[Verdict, ...] = ("wrong_answer", "format", "cut_off")
        return {kind: counts[kind] for kind in kinds}

    def gain_over(self, before: "Scores") -> Estimate:
        return paired_gain(before.correct, self.correct)


class Example(Frozen):
    """How a model played a dev item."""

    prompt: str
    answer: str
    rollout: Rollout
    verdict: Verdict


class Examples(Frozen):
    played: tuple[Example, ...]


async def attempt(
    policy: Policy, family: Family, tier: str, item: Item, opening: Request | None = None
) -> tuple[Rollout, Verdict]:
    """Let a policy try one item in a fresh copy of its world."""
    opening = opening or family.opening(tier)
    world = copy.deepcopy(item.world)
    messages = (*opening.messages, Message(role="user", content=item.prompt))
    rollout = await roll_out(
        policy,
        opening.model_copy(update={"messages": messages}),
        partial(family.toolbox.call, world),
        family.tier(tier).max_turns,
    )
    if rollout.stop != "answered":
        return rollout, "cut_off"
    answer = final_answer(rollout.messages[-1].content)
    if answer is None:
        return rollout, "format"
    return rollout, "correct" if family.check(world, answer, item.answer) else "wrong_answer"


async def evaluate(
    policy: Policy,
    family: Family,
    tier: str,
    items: Sequence[Item],
    *,
    concurrency: int | None = None,
    on_item: Callable[[], None] = lambda: None,
) -> Scores:
    opening = family.opening(tier)

    async def judge(item: Item) -> Verdict:
        _, verdict = await attempt(policy, family, tier, item, opening)
        on_item()
        return verdict

    return Scores(verdicts=tuple(await map_concurrently(judge, items, concurrency)))


async def examples(policy: Policy, family: Family, tier: str, items: Sequence[Item]) -> Examples:
    opening = family.opening(tier)
    results = await map_concurrently(lambda i: attempt(policy, family, tier, i, opening), items)
    return Examples(
        played=tuple(
            Example(prompt=item.prompt, answer=item.answer, rollout=rollout, verdict=verdict)
            for item, (rollout, verdict) in zip(items, results, strict=True)
        )
    )
