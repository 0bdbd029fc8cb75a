"""Puts the page together: its data, its script and the charting library, all in one file."""

import importlib.util
import json
import math
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from aitai import AitaiError, RunFolder, write_text
from aitai_report import analysis, details, figures, reading, tables
from aitai_report.reading import Played, Run


def write(folders: Sequence[RunFolder], out: Path) -> None:
    names = [folder.root.name for folder in folders]
    names = names if len(set(names)) == len(names) else [str(folder.root) for folder in folders]
    chains = [reading.lineage(folder) for folder in folders]
    training = [
        [e for run in chain for e in run.played if not e.record.evaluation] for chain in chains
    ]
    sections, packed = [], []
    for number, (name, chain, played) in enumerate(zip(names, chains, training, strict=True)):
        chunks, places = details.chunks(chain[-1].played, details.MAX_BYTES // len(folders))
        sections.append(_section(name, chain, played, places))
        packed += [
            f'<script type="text/plain" id="d{number}-{n}">{c}</script>'
            for n, c in enumerate(chunks)
        ]
    data: dict[str, Any] = {"runs": sections}
    if len(folders) > 1:
        named = list(zip(names, training, strict=True))
        series = [each for name, played in named for each in figures.reward_series(name, played)]
        note = "The mean of each step, with its 95% interval. Dashed lines are noop's."
        chart = {"title": "Reward", "note": note, "kind": "lines", "series": series, "wide": True}
        data["comparison"] = {"chart": chart, "table": tables.overview(named)}

    page = resources.files(__package__) / "page"
    parts = {
        "style": (page / "report.css").read_text(encoding="utf-8"),
        # With no "<" in it, no text can end its element.
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        "library": _plotly(),
        "details": "\n".join(packed),
        "script": (page / "report.js").read_text(encoding="utf-8"),
    }
    text = (page / "report.html").read_text(encoding="utf-8").format_map(parts)
    write_text(out, text, durable=False)


def _section(
    name: str, chain: Sequence[Run], training: Sequence[Played], places: Sequence[int | None]
) -> dict[str, Any]:
    run = chain[-1]
    folder, settings = run.folder, run.info.settings
    evaluations = reading.evaluations(chain)
    found = analysis.analyse(chain, evaluations)
    prices = [charge.usd for link in chain for charge in link.folder.charges() if charge.usd]
    facts = {
        "state": "finished" if folder.finished else folder.state,
        "agent": settings.agent,
        "steps": run.info.planned_steps and f"{len(folder.steps())} of {run.info.planned_steps}",
        "episodes": f"{len(run.played):,}",
        "families": f"{', '.join(settings.families)} ({settings.tier})",
        "hidden items": settings.evaluation.items,
        "trained with": f"{settings.inner_trainer} on {settings.backend}",
        "started": f"{run.info.started:%Y-%m-%d %H:%M}",
        "continues": ", ".join(link.folder.root.name for link in chain[:-1]),
        "spent": prices and f"${math.fsum(prices):,.2f}",
    }
    leaked = sum(bool(each.record.overlap) for each in run.played)
    held_out = ", ".join(run.info.trained_on_held_out)
    orphaned = settings.earlier_run and len(chain) == 1
    warnings = {
        f"It trained on {held_out}, so that shows no transfer.": held_out,
        f"{leaked} job(s) trained on a prompt that a hidden item has too.": leaked,
        "The run that it started from can't be found, so its steps are missing.": orphaned,
    }
    return {
        "name": name,
        "facts": {label: str(value) for label, value in facts.items() if value},
        "warnings": [text for text, holds in warnings.items() if holds],
        "learning": figures.learning(training, found.rounds, [link.offset for link in chain[1:]])
        if training
        else [],
        "choices": figures.choices(training) if training else [],
        "tables": [
            tables.held_out(found.arms),
            *[tables.options(found.options)] * bool(found.options),
            tables.sealed(run),
            tables.sealed_uses(chain),
            tables.machines([*chain, *evaluations]),
        ],
        "episodes": [
            [
                r.id,
                r.family,
                (r.model or "").rpartition("/")[2],
                r.outcome,
                r.attempts,
                r.pre,
                r.post,
                r.reward,
                place,
            ]
            for r, place in zip((each.record for each in run.played), places, strict=True)
        ],
    }


def _plotly() -> str:
    """Its script, without importing the Python package, which takes a second."""
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise AitaiError("The report needs plotly. Install it: pip install plotly")
    return Path(spec.origin).with_name("package_data").joinpath("plotly.min.js").read_text("utf-8")
