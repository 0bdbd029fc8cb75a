"""Puts the page together: its data, its script and the charting library, all in one file."""

import importlib.util
import json
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from aitai import AitaiError, write_text
from aitai_report import comparison, details, sections
from aitai_report.subjects import Subject

_SCRIPTS = ("elements.js", "charts.js", "episodes.js", "report.js")


def write(subjects: Sequence[Subject], out: Path) -> None:
    runs, packed = [], []
    for number, subject in enumerate(subjects):
        chunks, places = details.chunks(subject, details.MAX_BYTES // len(subjects))
        runs.append(sections.describe(subject, places))
        packed += [
            f'<script type="text/plain" id="d{number}-{n}">{chunk}</script>'
            for n, chunk in enumerate(chunks)
        ]
    data = {"runs": runs, "comparison": comparison.compare(subjects) if len(runs) > 1 else None}

    page = resources.files(__package__) / "page"
    parts = {
        "style": (page / "report.css").read_text(encoding="utf-8"),
        # With no "<" in it, no text can end its element.
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        "library": _plotly(),
        "details": "\n".join(packed),
        "script": "\n".join((page / name).read_text(encoding="utf-8") for name in _SCRIPTS),
    }
    text = (page / "report.html").read_text(encoding="utf-8").format_map(parts)
    write_text(out, text, durable=False)


def _plotly() -> str:
    """Its script, without importing the Python package, which takes a second."""
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise AitaiError("The report needs plotly. Install it: pip install plotly")
    return Path(spec.origin).with_name("package_data").joinpath("plotly.min.js").read_text("utf-8")
