"""What a run spends, and the cap on it."""

import asyncio
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aitai.chat import Policy, Reply, Request
from aitai.errors import AitaiError
from aitai.records import Charge
from aitai.run_folder import RunFolder


class CapReached(AitaiError):
    """The next expense could pass `max_usd`. The run stops, and can go on under a higher cap."""


class Ledger:
    """Every charge is a line of the run folder, so the total holds across resumes."""

    def __init__(
        self,
        folder: RunFolder,
        max_usd: float | None,
        on_charge: Callable[[float], None] = lambda spent: None,
    ) -> None:
        self._folder, self._on_charge = folder, on_charge
        self.cap = math.inf if max_usd is None else max_usd
        self.spent = 0.0
        self._by_episode: dict[str, float] = defaultdict(float)
        self._held: list[float] = []
        self._freed = asyncio.Event()
        for charge in folder.charges():
            self._count(charge)

    def spent_on(self, episode: str) -> float | None:
        return self._by_episode.get(episode)

    def add(self, charge: Charge) -> None:
        self._folder.add_charge(charge)
        self._count(charge)
        self._on_charge(self.spent)

    @asynccontextmanager
    async def holding(self, usd: float, purpose: str) -> AsyncIterator[None]:
        """Set aside the most that something can cost, for as long as it is under way.

        It waits for what others hold, which they seldom use up, before it raises `CapReached`.
        """
        while usd and self.spent + sum(self._held) + usd > self.cap:
            if not any(self._held):
                raise CapReached(
                    f"${self.spent:.2f} of ${self.cap:.2f} is spent, and {purpose} could cost "
                    f"${usd:.2f}. To go on, give a higher --max-usd."
                )
            self._freed.clear()
            await self._freed.wait()
        self._held.append(usd)
        try:
            yield
        finally:
            self._held.remove(usd)
            self._freed.set()

    def _count(self, charge: Charge) -> None:
        self.spent += charge.usd or 0
        if charge.episode and charge.usd is not None:
            self._by_episode[charge.episode] += charge.usd


class Billed:
    """An agent's policy, whose replies are counted and paid for."""

    def __init__(self, policy: Policy, ledger: Ledger, episode: str) -> None:
        self._policy, self._ledger, self._episode = policy, ledger, episode

    async def reply(self, request: Request) -> Reply:
        most_usd = getattr(self._policy, "most_usd", None)
        async with self._ledger.holding(most_usd(request) if most_usd else 0, "the next reply"):
            reply = await self._policy.reply(request)
            if reply.prompt_tokens or reply.usd:
                tokens: dict[str, float] = {
                    "prompt": reply.prompt_tokens,
                    "completion": reply.completion_tokens,
                }
                self._ledger.add(
                    Charge(what="replies", usd=reply.usd, episode=self._episode, amounts=tokens)
                )
        return reply
