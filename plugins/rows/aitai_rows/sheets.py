"""Files that are a grid of cells with a header somewhere near the top: CSV, TSV and xlsx."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from aitai import UsageError, read_text
from aitai_rows import names
from aitai_rows.table import MAX_BYTES, Table, clean, column_name, require_few_bytes

_TOP = 30
_TITLE_ROWS = 5
_SEPARATORS = ("\t", ",", ";", "|")
_NUMBER_FORMAT = re.compile(r"(0+)(?:\.(0+))?(%?)")


class Line(NamedTuple):
    number: int
    cells: Sequence[str]


def read_delimited(path: Path) -> Table:
    text = read_text(path, MAX_BYTES)
    csv.field_size_limit(MAX_BYTES)
    table = Table(path)
    separator = max(_SEPARATORS, key=lambda separator: _evenness(text, separator))
    # Most programs write a TSV without quoting, and then a quote is part of the text.
    quoted = separator != "\t" or _is_quoted_tsv(text)
    _fill(table, _filled(_split(table, text, separator, quoted)))
    return table


def read_workbook(path: Path) -> Table:
    import openpyxl

    table = Table(path)
    try:
        with zipfile.ZipFile(path) as archive:
            require_few_bytes(path, sum(part.file_size for part in archive.infolist()))
        # openpyxl warns of styles and extensions that it can't keep, which don't matter here.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            sheet = max(sheets, key=_promise)
            if len(sheets) > 1:
                table.notes.append(f"only the sheet {sheet.title!r}, of {len(sheets)}")
            _fill(table, _lines_of(sheet))
    except UsageError:
        raise
    except Exception as error:  # A damaged workbook fails in zipfile, in XML or in openpyxl.
        raise UsageError(f"{path} can't be read as a workbook: {error}.") from None
    return table


def _split(table: Table, text: str, separator: str, quoted: bool) -> Iterator[list[str]]:
    rows = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,  # Or a quote that is never closed would swallow the rows after it.
    )
    done = 0
    try:
        for cells in rows:
            yield cells
            done += 1
    except csv.Error:
        raise table.fault(
            done + 1,
            "a cell starts with a quote and doesn't end with one. "
            'Put the whole cell in quotes, and write a quote inside it as "".',
        ) from None


def _is_quoted_tsv(text: str) -> bool:
    """Whether it reads as a spreadsheet's: quotes pair up, and no quoted cell holds whole rows."""
    rows = csv.reader(io.StringIO(text), delimiter="\t", strict=True)
    try:
        return not any("\t" in cell and "\n" in cell for cells in rows for cell in cells)
    except csv.Error:
        return False


def _evenness(text: str, separator: str) -> tuple[bool, int]:
    """How well a separator splits the first rows: into known names, and into rows of one width."""
    start = io.StringIO(text[: 2**20])
    top = list(islice(_filled(csv.reader(start, delimiter=separator, skipinitialspace=True)), _TOP))
    split = [line for line in top if len(line.cells) > 1]
    widths = Counter(len(line.cells) for line in split)
    return any(_known_names(line) > 1 for line in split), max(widths.values(), default=0)


def _promise(sheet: Any) -> tuple[bool, int]:
    """The sheet to read is the first that has a table's length, and known names if any does."""
    top = list(islice(_lines_of(sheet), _TOP))
    return any(_known_names(line) > 1 for line in top), len(top)


def _lines_of(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # Some programs record a size that is too small.
    return _filled([_shown(cell) for cell in row] for row in sheet.iter_rows())


def _shown(cell: Any) -> str:
    """A cell as its author sees it: 2134 in the format 00000 is the postcode 02134."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if not isinstance(value, int | float):
        return str(value)
    if padded := _NUMBER_FORMAT.fullmatch(cell.number_format):
        whole, decimals, percent = padded.groups("")
        width = len(whole) + (len(decimals) + 1 if decimals else 0)
        return f"{value * (100 if percent else 1):0{width}.{len(decimals)}f}{percent}"
    # A spreadsheet shows 15 digits, so that 0.1 + 0.2 is 0.3.
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _filled(rows: Iterable[Sequence[str]]) -> Iterator[Line]:
    for number, cells in enumerate(rows, start=1):
        if any(map(str.strip, cells)):
            yield Line(number, cells)


def _fill(table: Table, lines: Iterator[Line]) -> None:
    top = list(islice(lines, _TOP))
    if not top:
        return
    at = _find_header(top)
    header = top[at]
    if at:
        table.notes.append(f"below the header in row {header.number}")
    columns = [
        table.column(clean(written) or f"column {place}")
        for place, written in enumerate(header.cells, start=1)
    ]
    written_names = list(map(clean, header.cells))
    for number, cells in chain(top[at + 1 :], lines):
        if any(map(str.strip, cells[len(columns) :])):
            raise table.fault(
                number,
                f"it has {len(cells)} cells, and the header in row {header.number} names "
                f"{len(columns)}. Name every column, and put a text that holds a separator in "
                "quotes.",
            )
        # Files that were joined end to end repeat the header.
        if list(map(clean, cells)) != written_names:
            table.add(number, zip(columns, cells, strict=False))
    _require_names(table, header, columns)


def _find_header(top: Sequence[Line]) -> int:
    """The first row with two known names. Or else, of the first rows that are as wide as most,
    one with a known name that isn't a label, or the very first."""
    for at, line in enumerate(top):
        if _known_names(line) > 1:
            return at
    [(usual, _)] = Counter(map(_width, top)).most_common(1)
    wide = [at for at, line in enumerate(top) if _width(line) >= usual]
    counts = Counter(column_name(cell) for line in top for cell in line.cells)
    for at in wide[:_TITLE_ROWS]:
        if any(
            name in names.KNOWN and counts[name] == 1 for name in map(column_name, top[at].cells)
        ):
            return at
    return wide[0]


def _require_names(table: Table, header: Line, columns: Sequence[str]) -> None:
    """A first row of data would become the columns' names, and be lost."""
    if _known_names(header) > 1:
        return
    for column, written in zip(columns, map(clean, header.cells), strict=True):
        if table.values(column).count(written) > 1:
            raise table.fault(
                header.number,
                f"{written!r} is in later rows too, so this looks like data. "
                "Add a first row that names the columns, such as text and label.",
            )


def _known_names(line: Line) -> int:
    return len(names.KNOWN.intersection(map(column_name, line.cells)))


def _width(line: Line) -> int:
    return max(place for place, cell in enumerate(line.cells, start=1) if cell.strip())
