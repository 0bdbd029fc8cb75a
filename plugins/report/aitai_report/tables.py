"""Each table as text. The first row holds the headers, and `>` ends those of numbers."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from aitai import Charge, EpisodeRecord, Estimate
from aitai_report import intervals
from aitai_report.arms import Arm
from aitai_report.intervals import Interval, Observation
from aitai_report.reading import Played, Run
from aitai_report.worth import Worth

Json = dict[str, Any]


def _figure(found: Interval | Estimate | None, sign: str = "") -> str:
    if found is None:
        return "-"
    ends = "" if found.low is None else f" [{found.low:{sign}.2f}, {found.high:{sign}.2f}]"
    return f"{found.value:{sign}.3f}{ends}"


def _mean(arm: Sequence[Observation | None], sign: str = "") -> str:
    known = [each for each in arm if each]
    return _figure(intervals.mean(known) if known else None, sign)


def held_out(arms: Sequence[Arm]) -> Json:
    rows = [["family", "items", "agent", "checkpoint>", "reward>", "the last one's lead>"]]
    rows[0] += ["validated>", "scored>", "gain over best_pre>", "worst>"]
    rows += [
        [
            f"{arm.family} ({arm.tier})",
            "sealed" if arm.sealed else "hidden",
            arm.agent,
            "-" if arm.checkpoint is None else str(arm.checkpoint),
            _figure(arm.reward),
            _figure(arm.lead_of_last, "+"),
            f"{arm.validated}/{arm.episodes}",
            f"{arm.scored}/{arm.episodes}",
            _figure(arm.uplift, "+"),
            f"{arm.worst_reward:.3f}",
        ]
        for arm in arms
    ]
    return {
        "title": "Held-out evaluation",
        "note": "Episodes that taught the agent nothing. The lead is the last checkpoint's reward "
        "minus the row's, paired by item. To add a control, run aitai eval with --agent.",
        "rows": rows,
    }


def options(found: Sequence[Worth]) -> Json:
    rows = [["choice", "option", "episodes>", "effect on the reward>"]]
    for each in found:
        effect = "the commonest" if each.option == each.reference else _figure(each.effect, "+")
        rows.append([each.choice, each.option, str(each.episodes), effect])
    note = "In place of the choice's commonest option, by least squares within the training groups."
    return {"title": "What each option was worth", "note": note, "rows": rows}


def sealed_uses(chain: Sequence[Run]) -> Json:
    rows = [["run", "use", "families", "folder"]]
    for run in chain:
        name = run.folder.root.name
        if families := ", ".join(each.family for each in run.folder.confirmations()):
            rows.append([name, "confirming its best models", families, "-"])
        rows += [
            [name, f"evaluating {note.agent}", ", ".join(note.families), str(note.folder)]
            for note in run.folder.evaluations()
            if note.split == "sealed"
        ]
    note = "Its figures stay fair only while nothing is chosen by them."
    return {"title": "Every use of the sealed set", "note": note, "rows": rows}


def sealed(run: Run) -> Json:
    rows = [["family", "episode", "untrained>", "best untrained>", "trained>", "gain>", "items>"]]
    for each in run.folder.confirmations():
        scores = [f"{each.pre.value:.3f}", f"{each.best_pre.value:.3f}", _figure(each.post)]
        rows.append([each.family, each.episode, *scores, _figure(each.gain, "+"), str(each.post.n)])
    note = "The hidden items picked these models, so they were scored again on others."
    return {"title": "The best models, on the sealed set", "note": note, "rows": rows}


def machines(runs: Sequence[Run]) -> Json:
    rows = [["what", "jobs>", "lost>", "hours>", "booting>", "idle>", "$>", "$ a job>"]]
    kinds: dict[str, list[tuple[Run, Charge]]] = defaultdict(list)
    for run in runs:
        trainer = run.info.settings.outer_trainer
        for charge in run.folder.charges():
            kinds[charge.gpu or f"the agent's tokens ({trainer or 'its endpoint'})"].append(
                (run, charge)
            )
    lost = {(run, e.record.id) for run in runs for e in run.played if e.record.outcome == "lost"}
    billed = {run for charges in kinds.values() for run, charge in charges if charge.gpu}
    rows += _unbilled([run for run in runs if run not in billed])
    for kind, charges in sorted(kinds.items()):
        seconds: dict[str, float] = defaultdict(float)
        for _, charge in charges:
            seconds[charge.what] += charge.amounts.get("seconds", 0)
        total, ran = sum(seconds.values()), {(run, c.episode) for run, c in charges if c.episode}
        prices = [charge.usd for _, charge in charges if charge.usd is not None]
        time = (
            [f"{total / 3600:.2f}", *(f"{seconds[k] / total:.0%}" for k in ("boot", "idle"))]
            if total
            else "---"
        )
        money = (
            [f"{math.fsum(prices):,.2f}", f"{math.fsum(prices) / max(1, len(ran)):.3f}"]
            if prices
            else "--"
        )
        rows.append([kind, str(len(ran)), str(len(ran & lost)), *time, *money])
    note = "As aitai counted them. A job that was tried on two kinds of GPU counts for both."
    return {"title": "Machines and money", "note": note, "rows": rows}


def _unbilled(runs: Sequence[Run]) -> Iterator[list[str]]:
    """A backend that bills for no machine has only its jobs' own times."""
    backends: dict[str, list[EpisodeRecord]] = defaultdict(list)
    for run in runs:
        for record in (each.record for each in run.played if each.record.model):
            backends[run.info.settings.backend].append(record)
    for backend, jobs in backends.items():
        hours = sum(record.usage.seconds for record in jobs if record.usage) / 3600
        lost = sum(record.outcome == "lost" for record in jobs)
        yield [f"{backend}, training only", str(len(jobs)), str(lost), f"{hours:.2f}", *"----"]


def overview(named: Sequence[tuple[str, Sequence[Played]]]) -> Json:
    rows = [["run", "agent", "steps>", "episodes>", "scored>", "reward>", "gain over best_pre>"]]
    for name, played in ((name, played) for name, played in named if played):
        counts = [max(each.step for each in played), len(played)]
        scored = f"{sum(each.uplift is not None for each in played) / len(played):.0%}"
        means = _mean([e.reward for e in played]), _mean([e.uplift for e in played], "+")
        rows.append([name, played[-1].record.agent or "-", *map(str, counts), scored, *means])
    return {"title": "Runs", "note": "Means over all of a run's training episodes.", "rows": rows}
