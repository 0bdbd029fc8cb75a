"""Each chart as plain series. The page draws them, in the reader's colours."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from statistics import fmean
from typing import Any, get_args

from aitai import EpisodeRecord
from aitai_report import intervals
from aitai_report.intervals import Interval, Observation
from aitai_report.reading import Played
from aitai_report.rounds import Round

Json = dict[str, Any]

OUTCOMES: tuple[str, ...] = get_args(EpisodeRecord.model_fields["outcome"].annotation)
_MAX_ROWS = 24


def _by_step(played: Iterable[Played]) -> dict[int, list[Played]]:
    steps: dict[int, list[Played]] = defaultdict(list)
    for each in played:
        steps[each.step].append(each)
    return dict(sorted(steps.items()))


def _line(name: str, played: Iterable[Played], value: Callable[[Played], float | None]) -> Json:
    found = {
        step: [v for each in group if (v := value(each)) is not None]
        for step, group in _by_step(played).items()
    }
    means = {step: fmean(values) for step, values in found.items() if values}
    return {"name": name, "x": list(means), "y": [round(y, 4) for y in means.values()]}


def _band(
    name: str, played: Iterable[Played], value: Callable[[Played], Observation | None]
) -> Json:
    arms = {step: list(filter(None, map(value, group))) for step, group in _by_step(played).items()}
    return _with_ends(name, {step: intervals.mean(arm) for step, arm in arms.items() if arm})


def _with_ends(name: str, found: dict[int, Interval]) -> Json:
    columns = [
        [None if v is None else round(v, 4) for v in each]
        for each in zip(*found.values(), strict=True)
    ]
    return {
        "name": name,
        "x": list(found),
        **dict(zip(("y", "low", "high"), columns or [[]] * 3, strict=True)),
    }


def reward_series(name: str, played: Sequence[Played]) -> list[Json]:
    noop = _line(
        f"noop{f' for {name}' if name != 'reward' else ''}", played, lambda each: each.noop
    )
    return [_band(name, played, lambda each: each.reward), noop | {"dashed": True}]


def _term(name: str, each: Played) -> float | None:
    if each.record.reward is None:
        return None
    if name == "no submission":
        return each.record.reward * (each.record.outcome == "no_submission")
    return each.record.terms.get(name, 0) * each.run.info.settings.reward.weights.get(name, 0)


def _shares(played: Iterable[Played], labels: Callable[[Played], Iterable[str]]) -> list[Json]:
    """For each of the commonest labels, the share of each step's episodes that have it."""
    steps = {
        step: (Counter(label for each in group for label in set(labels(each))), len(group))
        for step, group in _by_step(played).items()
    }
    totals: Counter[str] = sum((counts for counts, _ in steps.values()), Counter())
    return [
        {"name": label, "x": list(steps), "y": [round(c[label] / n, 4) for c, n in steps.values()]}
        for label in sorted(sorted(totals, key=lambda label: (-totals[label], label))[:_MAX_ROWS])
    ]


def _changed_keys(each: Played) -> list[str]:
    defaults, given = each.run.defaults, each.record.parameters or {}
    return [key for key, value in given.items() if defaults.get(key, value) != value]


def _by_round(rounds: Sequence[Round], joins: Sequence[int]) -> list[Json]:
    """Nothing where each step has every family, or where there is no second round."""
    if len(rounds) < 2 or all(each.first_step == each.last_step for each in rounds):
        return []
    noop = {each.last_step: round(each.noop, 4) for each in rounds if each.noop is not None}
    return [
        {
            "title": "Reward over all families",
            "note": "Each point is a round of steps in which every family comes equally often, "
            "with its 95% interval. noop is what a valid job earns if it changes nothing.",
            "kind": "lines",
            "x": "the round's last step",
            "series": [
                _with_ends("reward", {each.last_step: each.reward for each in rounds}),
                {"name": "noop", "x": list(noop), "y": list(noop.values()), "dashed": True},
            ],
            "joins": joins,
            "wide": True,
        }
    ]


def _options(each: Played) -> list[str]:
    chosen = (each.record.choices or {}).items()
    return [f"{name}: {option}" for name, option in chosen if option != each.record.model]


def learning(played: Sequence[Played], rounds: Sequence[Round], joins: Sequence[int]) -> list[Json]:
    terms = list(dict.fromkeys(name for each in played for name in each.record.terms))
    terms += ["no submission"] * any(each.record.outcome == "no_submission" for each in played)
    families = sorted({each.record.family for each in played})
    scored = [each for each in played if each.record.outcome == "scored"]
    outcomes = {each["name"]: each for each in _shares(played, lambda each: [each.record.outcome])}
    return [
        *_by_round(rounds, joins),
        {
            "title": "Reward",
            "note": "The mean of each step, with its 95% interval. noop is what a valid job "
            "earns if it changes nothing. It moves with the step's families.",
            "kind": "lines",
            "series": reward_series("reward", played),
            "joins": joins,
            "wide": True,
        },
        {
            "title": "Reward by term",
            "note": "Each term times its weight. Validation rises as jobs get finished, and job "
            "quality as their models get better.",
            "kind": "bars",
            "series": [_line(name, played, partial(_term, name)) for name in terms],
        },
        {
            "title": "Outcomes",
            "note": "A crash is the job's fault. A lost episode is aitai's, and has no reward.",
            "kind": "bars",
            "share": True,
            "series": [outcomes[name] | {"outcome": name} for name in OUTCOMES if name in outcomes],
        },
        {
            "title": "Gain over the best untrained model",
            "note": "post minus best_pre, over jobs that were scored, with its 95% interval.",
            "kind": "lines",
            "zero": True,
            "series": [
                _band(family, (e for e in scored if e.record.family == family), lambda e: e.uplift)
                for family in families
            ],
        },
        {
            "title": "Jobs that barely train",
            "note": "Scored jobs with fewer than two steps that had a gradient.",
            "kind": "lines",
            "share": True,
            "series": [_line("share", scored, lambda each: float(each.updates < 2))],
        },
    ]


def choices(played: Sequence[Played]) -> list[Json]:
    jobs = [each for each in played if each.record.model]
    options = {
        "title": "Options",
        "note": "The share of each step's jobs that have an option.",
        "kind": "grid",
        "series": _shares(jobs, _options),
        "wide": True,
    }
    return [
        *[options] * bool(options["series"]),
        {
            "title": "Base model",
            "note": "The share of each step's valid jobs.",
            "kind": "bars",
            "share": True,
            "series": _shares(jobs, lambda each: [str(each.record.model).rpartition("/")[2]]),
        },
        {
            "title": "Rubric terms",
            "note": "The share of jobs whose rubric has a term of this name.",
            "kind": "grid",
            "series": _shares(jobs, lambda each: each.rubric),
        },
        {
            "title": "[prime_rl] keys",
            "note": "The share of jobs that give a key another value than its default.",
            "kind": "grid",
            "series": _shares(jobs, _changed_keys),
            "wide": True,
        },
    ]
