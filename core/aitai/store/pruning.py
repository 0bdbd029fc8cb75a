"""Which episodes' weights a run keeps."""

from collections.abc import Iterable

from aitai.settings import KeepSettings
from aitai.store.records import EpisodeRecord


def ranked(episodes: Iterable[EpisodeRecord]) -> dict[str, list[EpisodeRecord]]:
    """Each family's episodes that have weights, best first. Of equal scores, the earlier leads."""
    families: dict[str, list[EpisodeRecord]] = {}
    for episode in sorted(episodes, key=lambda e: (-(e.post or 0), e.id)):
        if episode.weights:
            families.setdefault(episode.family, []).append(episode)
    return dict(sorted(families.items()))


def to_prune(episodes: Iterable[EpisodeRecord], step: int, keep: KeepSettings) -> list[str]:
    """The ids of those that are neither among their family's best nor recent, after `step`."""
    return [
        episode.id
        for family in ranked(episodes).values()
        for episode in family[keep.best :]
        if episode.step <= step - keep.steps
    ]
