"""Which of the teachers' episodes are imitated."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from aitai import Episode, EpisodeRecord, RunFolder, RunPlugins, schedule


class Picked(NamedTuple):
    run: RunFolder
    record: EpisodeRecord
    plugins: RunPlugins
    """The student's, for this run's families."""
    episode: Episode
    """The same episode, with the brief that the student would get."""

    @property
    def name(self) -> str:
        return f"{self.run.root.name}/{self.record.id}"


def episodes_of(run: RunFolder, plugins: RunPlugins, families: Sequence[str]) -> Iterator[Picked]:
    """A run's scored episodes. A family that is held out counts only if `families` names it."""

    @cache
    def planned(step: int, evaluation: bool) -> dict[str, Episode]:
        if evaluation:
            return {each.id: each for each in schedule.held_out_episodes(plugins, step)}
        return {each.id: each for group in schedule.groups(plugins, step) for each in group}

    is_evaluation = run.info.kind == "evaluate"
    for record in run.episodes():
        held_out = plugins.family(record.family).held_out or record.evaluation != is_evaluation
        wanted = record.family in families if families else not held_out
        if wanted and record.outcome == "scored":
            yield Picked(run, record, plugins, planned(record.step, record.evaluation)[record.id])


def best_of_each_brief(picked: Sequence[Picked]) -> list[Picked]:
    """Runs with the same seed have the same briefs, so their episodes compete too."""
    best: dict[object, Picked] = {}
    for each in sorted(picked, key=lambda each: -(each.record.reward or 0)):
        brief = each.episode.brief
        best.setdefault((brief.family, brief.tier, brief.seed, each.record.max_tokens), each)
    return list(best.values())
