"""Measures how the time and memory that a file of rows takes grow with it. See docs/rows.md."""

import csv
import json
import multiprocessing
import random
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import openpyxl
import pyarrow
import pyarrow.parquet

from aitai_rows import read_task

SUFFIXES = ("csv", "jsonl", "parquet", "xlsx")
_WORDS = [f"word{number}" for number in range(5_000)]


def made_up(count: int) -> Iterator[dict[str, str]]:
    rng = random.Random(0)
    for _ in range(count):
        yield {"text": " ".join(rng.choices(_WORDS, k=10)), "label": f"class_{rng.randrange(20)}"}


def write(path: Path, count: int) -> None:
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(made_up(count))), path)
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        sheet.append(["text", "label"])
        for row in made_up(count):
            sheet.append(list(row.values()))
        book.save(path)
    elif path.suffix == ".jsonl":
        with path.open("w") as file:
            file.writelines(json.dumps(row) + "\n" for row in made_up(count))
    else:
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, ["text", "label"])
            writer.writeheader()
            writer.writerows(made_up(count))


def load(path: Path) -> tuple[float, float]:
    """CPU seconds to read the file and draw 1,000 train items, and the MB that the peak rose by."""
    before, start = _peak_mb(), time.process_time()
    read_task(path).items("easy", "train", 1_000)
    return time.process_time() - start, _peak_mb() - before


def _peak_mb() -> float:
    """On Linux, which counts it in kB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


@click.command()
@click.option("--rows", default=500_000, show_default=True, help="It is compared with a tenth.")
@click.option("--format", "suffixes", multiple=True, default=SUFFIXES, type=click.Choice(SUFFIXES))
def main(rows: int, suffixes: list[str]) -> None:
    """Print a table. A ratio of 10 is growth in step with the file."""
    click.echo(f"| Format | Seconds: {rows // 10:,} and {rows:,} rows | Ratio | MB | Ratio |")
    click.echo("|---|---|---|---|---|")
    spawn = multiprocessing.get_context("spawn")
    # A new process for each call, since a peak never falls.
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as processes,
    ):
        for suffix in suffixes:
            path, measured = Path(scratch, f"rows.{suffix}"), []
            for count in (rows // 10, rows):
                processes.submit(write, path, count).result()
                measured.append(processes.submit(load, path).result())
            (short, small), (long, large) = measured
            click.echo(
                f"| {suffix} | {short:.1f}, {long:.1f} | {long / short:.1f} "
                f"| {small:.0f}, {large:.0f} | {large / small:.1f} |"
            )


if __name__ == "__main__":
    main()
