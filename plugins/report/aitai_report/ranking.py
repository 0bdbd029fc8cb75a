"""One number for an evaluation on many families, and evaluations ranked by it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from aitai import (
    EpisodeRecord,
    Estimate,
    Frozen,
    Reporter,
    RunFolder,
    RunInfo,
    RunSettings,
    installed,
    mean,
    terminal,
)

BENCHMARK = "bench"
FEWEST_FAMILIES = 5
MEANING = (
    "Room gained is the mean share of the room above a family's floor that its jobs gained, with "
    "a 95% interval over families."
)
_CAPS = {"models", "max_tokens", "max_steps", "shared_opening"}
_ITEMS = {"seed", "items", "split", "scratch_tokens", "floor"}


class Standing(Frozen):
    run: str
    agent: str
    pilots: int
    by_family: dict[str, float]
    room_gained: Estimate
    behind: Estimate | None = None
    """The first one's lead over it, paired by family."""

    @property
    def cells(self) -> list[str]:
        return [self.run, self.agent, str(self.pilots), terminal.formats.interval(self.room_gained)]


class Ranking(Frozen):
    """Of evaluations that have the same families, items, models and caps."""

    benchmark: str | None
    """What the benchmark says of itself, if these are its conditions."""
    standings: tuple[Standing, ...]

    @property
    def heading(self) -> str:
        about = self.benchmark or f"These are not the conditions of preset {BENCHMARK}."
        return f"{self.standings[0].room_gained.n} families. {about}"


def unseen_score(episode: EpisodeRecord) -> float:
    """Hidden items that the job trained on are taken as right, and left out. No model scores 0."""
    items, seen = episode.n or 0, (episode.overlap or 0) - (episode.sealed_overlap or 0)
    if episode.post is None or seen >= items:
        return 0.0
    return max(0.0, episode.post - (1 - episode.post) * seen / (items - seen))


def room_gained(episode: EpisodeRecord) -> float:
    score, floor = unseen_score(episode), episode.to_beat or 0.0
    return (score - floor) / (1 - floor) if score > floor else 0.0


def rankings(named: Iterable[tuple[str, RunFolder]]) -> list[Ranking]:
    """A run counts by its last checkpoint, if it has finished and has enough families."""
    groups: dict[str, list[Standing]] = defaultdict(list)
    benchmarks: dict[str, str | None] = {}
    for name, run in named:
        if run.finished and len(shares := _by_family(run.episodes())) >= FEWEST_FAMILIES:
            info = run.info
            standing = Standing(
                run=name,
                agent=info.settings.agent,
                pilots=info.settings.episode.pilots,
                by_family=shares,
                room_gained=_within(mean(list(shares.values())), 0),
            )
            groups[key := _conditions(info, shares)].append(standing)
            benchmarks[key] = _benchmark(info, key)
    return [Ranking(benchmark=benchmarks[key], standings=_ranked(groups[key])) for key in groups]


def show(found: Sequence[Ranking]) -> None:
    headers = ["run", "agent", "pilots>", "room gained>", "behind the first>"]
    for ranking in found:
        rows = [
            [*each.cells, terminal.formats.interval(each.behind, "+") if each.behind else "-"]
            for each in ranking.standings
        ]
        terminal.echo(ranking.heading, "bold")
        terminal.draw(terminal.table(headers, rows))
    if found:
        terminal.echo(MEANING, "dim")


class RoomGained(Reporter):
    """Ends an evaluation on many families with one number."""

    name = "room_gained"

    def results(self, runs: Sequence[RunFolder]) -> dict[str, Any]:
        found = rankings((run.root.name, run) for run in runs) if len(runs) == 1 else []
        if not found:
            return {}
        return {"room_gained": found[0].standings[0].room_gained, "benchmark": found[0].benchmark}

    def show(self, runs: Sequence[RunFolder]) -> None:
        for ranking in rankings((run.root.name, run) for run in runs):
            for each in ranking.standings:
                whose = f" in {each.run}" if len(runs) > 1 else ""
                figure = terminal.formats.interval(each.room_gained)
                terminal.echo(f"Room gained{whose}: {figure}, over {ranking.heading}", "bold")


def _by_family(episodes: Sequence[EpisodeRecord]) -> dict[str, float]:
    played = [each for each in episodes if each.evaluation]
    last, found = max((each.step for each in played), default=0), defaultdict(list)
    for each in played:
        if each.step == last and each.outcome != "lost":
            found[each.family].append(room_gained(each))
    return {family: fmean(found[family]) for family in sorted(found)}


def _conditions(info: RunInfo, families: Iterable[str]) -> str:
    settings = info.with_seeds_hidden().settings
    return repr(
        (
            sorted((f, settings.tier_of(f), info.family_digests.get(f)) for f in families),
            settings.job.model_dump(include=_CAPS),
            settings.episode.budgets,
            settings.evaluation.model_dump(include=_ITEMS),
        )
    )


def _benchmark(info: RunInfo, conditions: str) -> str | None:
    for entry in installed().entries("presets"):
        if entry.name == BENCHMARK:
            settings = RunSettings.model_validate(entry.value.values)
            fixed = RunInfo(started=info.started, settings=settings, versions={})
            if _conditions(fixed, settings.held_out.families) == conditions:
                return str(entry.value.description)
    return None


def _ranked(standings: Sequence[Standing]) -> tuple[Standing, ...]:
    first, *others = sorted(standings, key=lambda each: -each.room_gained.value)

    def behind(other: Standing) -> Standing:
        leads = [share - other.by_family[family] for family, share in first.by_family.items()]
        return other.model_copy(update={"behind": _within(mean(leads), -1)})

    return (first, *map(behind, others))


def _within(found: Estimate, lowest: float) -> Estimate:
    return found.model_copy(update={"low": max(lowest, found.low), "high": min(1.0, found.high)})
