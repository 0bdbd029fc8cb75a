"""Reads a run of starter jobs as an answer to: on which families has a model room to learn?"""

from typing import Literal

from aitai.base.intervals import Estimate
from aitai.base.models import Frozen
from aitai.store.records import EpisodeRecord
from aitai.store.run_folder import RunFolder

HIGHEST_BASELINE = 0.7
LEAST_GAIN = 0.1

Room = Literal["learns", "may learn", "no gain", "too easy", "failed"]


class Screened(Frozen):
    family: str
    tier: str
    untrained: float | None
    trained: float | None
    gain: Estimate | None
    tokens: int | None
    room: Room
    """`learns` has an interval above 0. `may learn` gained 0.1 or more without that."""


def screened(run: RunFolder) -> list[Screened]:
    return [
        Screened(
            family=each.family,
            tier=each.tier,
            untrained=each.pre,
            trained=each.post,
            gain=each.gain,
            tokens=each.usage.tokens if each.usage else None,
            room=_room(each),
        )
        for each in sorted(run.episodes(), key=lambda episode: episode.family)
    ]


def _room(episode: EpisodeRecord) -> Room:
    if episode.gain is None or episode.pre is None:
        return "failed"
    if episode.pre > HIGHEST_BASELINE:
        return "too easy"
    if episode.gain.low > 0:
        return "learns"
    return "may learn" if episode.gain.value >= LEAST_GAIN else "no gain"
