"""`report.html`: one file about a run, which works offline. Also its episodes as CSV or JSONL."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from aitai import Reporter, RunFolder, UsageError, hookimpl, options, terminal

if TYPE_CHECKING:
    from aitai_report.analysis import Findings

__all__ = ["findings", "write_report"]

_FILE = click.Path(path_type=Path, dir_okay=False)


def write_report(runs: Sequence[str | Path], out: str | Path | None = None) -> Path:
    """One page for all these runs. It goes in the first one's folder unless `out` is given."""
    from aitai_report import document

    folders = [RunFolder.open(run) for run in runs]
    name = "report.html" if len(folders) == 1 else "comparison.html"
    document.write(folders, path := Path(out or folders[0].root / name))
    return path


def findings(run: str | Path) -> "Findings":
    """The learning curve, what each option was worth, and each arm of the run's evaluations."""
    from aitai_report import analysis, reading

    chain = reading.lineage(RunFolder.open(run))
    return analysis.analyse(chain, reading.evaluations(chain))


class HtmlReport(Reporter):
    """Writes report.html in the run folder."""

    name = "html"

    def write(self, run: RunFolder) -> Path:
        return write_report([run.root])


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
    """Write a page about a run, during it or after. With several runs, it compares them."""
    from aitai_report import exports

    folders = [RunFolder.open(run) for run in runs]
    for path, suffix in ((out, ".html"), (csv, ".csv"), (jsonl, ".jsonl")):
        inside = path and any(path.resolve().is_relative_to(f.root.resolve()) for f in folders)
        if path and inside and (suffix == ".jsonl" or path.suffix != suffix):
            raise UsageError(f"{path} could be mistaken for a file of the run. Write it elsewhere.")
    written: dict[str, object] = {"report": write_report(runs, out)}
    if csv:
        written["csv"] = exports.to_csv(folders, csv)
    if jsonl:
        written["jsonl"] = exports.to_jsonl(folders, jsonl)
    if project:
        written["wandb"] = [exports.to_wandb(folder, project) for folder in folders]
    if as_json:
        terminal.echo_json(written)
        return
    for place in written.values():
        terminal.echo(
            f"Sent to {', '.join(place)}" if isinstance(place, list) else f"Wrote {place}"
        )


@hookimpl
def register_reporters(register: Callable[[type[Reporter]], None]) -> None:
    register(HtmlReport)


@hookimpl
def register_commands(register: Callable[[click.Command], None]) -> None:
    register(report)
