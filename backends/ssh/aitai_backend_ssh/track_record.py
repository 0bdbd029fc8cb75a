"""How each kind of machine has fared in this run, so that a broken kind costs little."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

from aitai_backend_ssh.machines import Offer

SET_BACK_SECONDS = 3600


class TrackRecord:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._failed_at: dict[str, float] = {}
        self._proven: set[str] = set()
        self._trials: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def came_up(self, offer: Offer) -> None:
        self._failed_at.pop(offer.label, None)
        self._proven.add(offer.label)

    def failed(self, offer: Offer) -> None:
        self._failed_at[offer.label] = self._clock()
        self._proven.discard(offer.label)

    def best(self, offers: Iterable[Offer]) -> Offer | None:
        """The first offer, but those that failed lately go last, the latest failure at the end."""
        long_ago = self._clock() - SET_BACK_SECONDS

        def last_failure(offer: Offer) -> float:
            return max(self._failed_at.get(offer.label, long_ago), long_ago)

        return min(offers, key=last_failure, default=None)

    @asynccontextmanager
    async def turn(self, offer: Offer) -> AsyncIterator[None]:
        """Until a machine of this kind has come up, only one at a time is tried."""
        async with self._trials[offer.label]:
            if offer.label not in self._proven:
                yield
                return
        yield
