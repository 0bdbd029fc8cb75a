"""Several runs or evaluations side by side, with all that makes the comparison unfair."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from aitai_report import (
    arms,
    figures,
    formats,
    held_out,
    ranking,
    rounds,
    row_by_row,
    sections,
    tables,
)
from aitai_report.arms import Sample
from aitai_report.formats import Json, Row, listed
from aitai_report.intervals import Interval
from aitai_report.reading import Items, Played
from aitai_report.seeds import across_seeds
from aitai_report.subjects import Subject

Named = dict[Items, list[tuple[str, Sample]]]
"""For each set of items, the main arms of every run, each after its run's name."""


def compare(subjects: Sequence[Subject]) -> Json:
    named: Named = defaultdict(list)
    for subject in subjects:
        for items, group in arms.samples(subject.held_out).items():
            named[items] += [(subject.name, sample) for sample in arms.main_ones(group)]
    curves = {s.name: rounds.rounds(s.training) for s in subjects if s.run.info.kind == "train"}
    charts = [
        held_out.chart(heading, ((f"{name}: {each.label}", each) for name, each in named[items]))
        for items, heading in held_out.headings(named).items()
    ]
    if any(curves.values()):
        charts.insert(0, figures.by_round(curves))
    cards = [
        _ranking(subjects),
        _across_seeds(subjects),
        _overview(subjects),
        *row_by_row.cards(subjects),
        _held_out(named),
        *charts,
        tables.sealed([subject for subject in subjects if not subject.predictions]),
    ]
    warnings = list(_warnings(subjects))
    if any(curves.values()):
        short = [name for name, curve in curves.items() if not curve]
        warnings += [f"{name} has no whole round of steps, and so no curve." for name in short]
    return {"warnings": warnings, "cards": sections.filled(cards)}


def _ranking(subjects: Sequence[Subject]) -> Json:
    rows: list[Row] = []
    for found in ranking.rankings((subject.name, subject.run.folder) for subject in subjects):
        rows.append([found.heading])
        rows += [[*each.cells, formats.standing(each.behind)] for each in found.standings]
    return formats.table(
        "Ranking",
        f"{ranking.MEANING} Only the rows under one heading compare. {formats.STANDING}",
        ["run", "agent", "pilots>", "room gained>", "minus the first row's>"],
        rows,
    )


def _across_seeds(subjects: Sequence[Subject]) -> Json:
    runs = [subject.run.folder for subject in subjects]
    seeds = [run.info.settings.seed or 0 for run in runs]
    rows: list[Row] = [
        [
            each.name,
            *(formats.number(each.by_seed.get(seed), 3) for seed in seeds),
            formats.figure(Interval(each.mean.value, each.mean.low, each.mean.high)),
        ]
        for each in across_seeds(runs)
    ]
    return formats.table(
        "Across seeds",
        "The runs differ only in their seed. Each counts once in the mean and its 95% interval, "
        "so these cover what a seed decides. The intervals further down are within one seed.",
        ["", *(f"{subject.name}>" for subject in subjects), "mean>"],
        rows,
    )


def _overview(subjects: Sequence[Subject]) -> Json:
    rows: list[Row] = []
    for subject in subjects:
        first, *_, cost = sections.questions(subject)
        result = {"text": f"{first.question} {first.headline}", "style": first.tone}
        about = [subject.name, sections.kind_of(subject.run.info), subject.agent or "-"]
        rows.append([*about, f"{len(subject.episodes):,}", result, cost.headline])
    headers = ["run", "kind", "agent", "episodes>", "result", "cost>"]
    return formats.table("Runs", "Each has its own report further down.", headers, rows)


def _held_out(named: Named) -> Json:
    rows: list[Row] = []
    for items, heading in held_out.headings(named).items():
        rows.append([heading])
        _, first = named[items][0]
        for name, sample in named[items]:
            lead: str | Json = formats.standing(first.lead_over(sample))
            if sample is first:
                lead = "-"
            elif _places(sample) & _places(first):
                lead = "shares its episodes"
            rows.append([name, sample.label, *held_out.main_cells(sample.arm()), lead])
    return formats.table(
        "Held-out results, side by side",
        "Only the rows under one heading share their items, which pairs their rewards. "
        f"{formats.STANDING} "
        + held_out.about_controls(sample for group in named.values() for _, sample in group),
        ["run", "agent", "episodes>", "score>", "reward>", "reward minus the first row's>"],
        rows,
    )


def _places(sample: Sample) -> set[tuple[object, str]]:
    """By their run's start, which is the same in a copy of its folder."""
    return {(each.run.info.started, each.record.id) for each in sample.played}


def _warnings(subjects: Sequence[Subject]) -> Iterator[str]:
    yield from row_by_row.warnings(subjects)
    if all(subject.predictions for subject in subjects):
        return  # Their rows show whether they compare.
    training = [s for s in subjects if s.run.info.kind != "evaluate"]
    families = {s.name: _families(s.run.info.families, s) for s in training}
    if len(set(families.values())) > 1:
        yield f"They trained on different families, so their rewards differ. {_each(families)}"
    evaluated = {
        s.name: listed(sorted({f"{e.items.family} ({e.items.tier})" for e in s.held_out}))
        for s in subjects
        if s.held_out
    }
    if len(set(evaluated.values())) > 1:
        yield f"They were evaluated on different families. {_each(evaluated)}"
    if evaluated and (without := [s.name for s in subjects if s.name not in evaluated]):
        yield f"There are no held-out results for {listed(without)}."
    yield from _other_items(subjects, "Training", lambda subject: subject.training)
    yield from _other_items(subjects, "Held-out", lambda subject: subject.held_out)
    yield from _other_sealed_sets(subjects)
    yield from _other_settings(subjects)
    for subject in subjects:
        if not subject.run.folder.finished:
            yield f"{subject.name} has not finished."
        if subject.replayed:
            yield f"{subject.name} is a replay of recorded jobs."
        if subject.unconfined:
            yield f"{subject.name} had an unconfined agent, which could have read the hidden items."


def _other_items(
    subjects: Sequence[Subject], what: str, episodes: Callable[[Subject], Iterable[Played]]
) -> Iterator[str]:
    sets: dict[tuple[str, str], dict[str, set[Items]]] = defaultdict(lambda: defaultdict(set))
    for subject in subjects:
        for each in episodes(subject):
            sets[each.items.family, each.items.tier][subject.name].add(each.items)
    differing = {
        family
        for (family, _), by_run in sets.items()
        if len({frozenset(items) for items in by_run.values()}) > 1
    }
    if differing:
        yield (
            f"{what} scores on {listed(sorted(differing))} come from different items, so part of "
            "any gap is the items' doing."
        )


def _other_sealed_sets(subjects: Sequence[Subject]) -> Iterator[str]:
    """No record names a user's own test file, but the untrained model's score gives it away."""
    untrained: dict[str, set[tuple[float, int]]] = defaultdict(set)
    for each in (each for subject in subjects for each in subject.run.folder.confirmations()):
        untrained[each.family].add((each.best_pre.value, each.best_pre.n))
    if differing := sorted(family for family, scores in untrained.items() if len(scores) > 1):
        yield (
            f"The untrained model's sealed score on {listed(differing)} differs between them, so "
            "their sealed items, prompts or base models differ."
        )


def _other_settings(subjects: Sequence[Subject]) -> Iterator[str]:
    first, *others = (subject.run.info.settings for subject in subjects)
    if any((s.reward, s.rewards) != (first.reward, first.rewards) for s in others):
        yield "Their reward settings differ, so compare their scores and not their rewards."
    if any(set(s.job.models) != set(first.job.models) for s in others):
        yield "They allow different base models, so their rewards have different baselines."
    # A baseline's key is a hash of its items, prompt, model and scorer.
    keys: dict[tuple[Items, str], set[str]] = defaultdict(set)
    for run in (run for subject in subjects for run in subject.runs):
        sets = {each.items.family: each.items for each in run.played}
        for baseline in (each for each in run.baselines if each.family in sets):
            keys[sets[baseline.family], baseline.model.name].add(baseline.key)
    if changed := sorted({items.family for (items, _), found in keys.items() if len(found) > 1}):
        yield f"The scorer, the items or the prompt of {listed(changed)} changed between them."


def _families(names: Iterable[str], subject: Subject) -> str:
    return subject.run.info.settings.listed(sorted(names), most=None)


def _each(texts: dict[str, str]) -> str:
    return " ".join(f"{name}: {text}." for name, text in texts.items())
