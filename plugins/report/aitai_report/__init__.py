"""`report.html`: one file about a run, which works offline. Also its episodes as CSV or JSONL."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from aitai import Reporter, RunFolder, UsageError, hookimpl, options, terminal
from aitai_report import ranking
from aitai_report.seeds import AcrossSeeds
from aitai_report.show_command import show

if TYPE_CHECKING:
    from aitai_report.analysis import Findings
    from aitai_report.subjects import Subject

__all__ = ["findings", "write_report"]

_FILE = click.Path(path_type=Path, dir_okay=False)


def write_report(runs: Sequence[str | Path], out: str | Path | None = None) -> Path:
    """One page for all these runs, each a folder or a zip archive of one.

    Unless `out` is given, it goes in the first one's folder, or beside its archive.
    """
    from aitai_report.subjects import opened

    with opened(runs) as subjects:
        return _write_page(subjects, out)


def findings(run: str | Path) -> "Findings":
    """The learning curve, what each option was worth, and each arm of the run's evaluations."""
    from aitai_report.analysis import analyse
    from aitai_report.subjects import opened

    with opened([run]) as [subject]:
        return analyse(subject)


def _write_page(subjects: Sequence["Subject"], out: str | Path | None) -> Path:
    from aitai_report import document

    first, *others = subjects
    if out:
        path = Path(out)
    elif first.packed:
        path = first.given.with_name("comparison.html" if others else f"{first.given.stem}.html")
    else:
        path = first.run.folder.root / ("comparison.html" if others else "report.html")
    document.write(subjects, path)
    return path


def _require_safe(path: Path, suffix: str, subjects: Sequence["Subject"]) -> None:
    """Refuse to write over a run's records, its archive or its task."""
    inside = any(path.resolve().is_relative_to(subject.given.resolve()) for subject in subjects)
    if inside and (suffix == ".jsonl" or path.suffix != suffix):
        raise UsageError(f"{path} could be mistaken for a file of the run. Write it elsewhere.")
    # By name, since a run knows only its own copy, and the original may have moved or grown.
    for settings in (run.folder.info.settings for subject in subjects for run in subject.runs):
        inputs = (*settings.task_paths, *settings.task.files.values())
        if path.exists() and path.resolve().name in (each.name for each in inputs):
            raise UsageError(f"{path} looks like the run's task, so it is kept. Write elsewhere.")


class HtmlReport(Reporter):
    """Writes report.html in the run folder."""

    name = "html"

    def write(self, run: RunFolder) -> Path:
        return write_report([run.root])

    def write_together(self, runs: Sequence[RunFolder], folder: Path) -> Path:
        return write_report([run.root for run in runs], folder / "report.html")


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=options.PATH)
@click.option("--out", type=_FILE, help="The page.  [default: report.html in the run's folder]")
@click.option("--csv", type=_FILE, help="Also write the episodes here, as CSV.")
@click.option("--jsonl", type=_FILE, help="Also write the episodes here, as JSON lines.")
@click.option("--wandb", "project", metavar="PROJECT", help="Also send each step's metrics there.")
@options.as_json
def report(
    runs: tuple[Path, ...],
    out: Path | None,
    csv: Path | None,
    jsonl: Path | None,
    project: str | None,
    as_json: bool,
) -> None:
    """Write a page about a run, during it or after. With several, it compares and ranks them.

    A RUN is the folder of a run or of an evaluation, or a zip archive of one.
    """
    from aitai_report import exports, row_by_row
    from aitai_report.subjects import opened

    with opened(runs) as subjects:
        for path, suffix in ((out, ".html"), (csv, ".csv"), (jsonl, ".jsonl")):
            if path:
                _require_safe(path, suffix, subjects)
        written: dict[str, object] = {"report": _write_page(subjects, out)}
        if csv:
            written["csv"] = exports.to_csv(subjects, csv)
        if jsonl:
            written["jsonl"] = exports.to_jsonl(subjects, jsonl)
        if project:
            written["wandb"] = [exports.to_wandb(subject, project) for subject in subjects]
        pairs = row_by_row.pairs(subjects)
        ranked = ranking.rankings((each.name, each.run.folder) for each in subjects)
    if as_json:
        found = {"changes": [pair.as_json() for pair in pairs], "rankings": ranked}
        terminal.echo_json(written | {key: value for key, value in found.items() if value})
        return
    ranking.show(ranked)
    for pair in pairs:
        terminal.echo(str(pair))
    for place in written.values():
        terminal.echo(
            f"Sent to {', '.join(place)}" if isinstance(place, list) else f"Wrote {place}"
        )


@hookimpl
def register_reporters(register: Callable[[type[Reporter]], None]) -> None:
    register(HtmlReport)
    register(AcrossSeeds)
    register(ranking.RoomGained)


@hookimpl
def register_commands(register: Callable[[click.Command], None]) -> None:
    register(report)
    register(show)
