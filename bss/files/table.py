"""Reading the numbers in a CSV table, as spreadsheets save one."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bss.errors import BssError
from bss.files.numerals import STARS, is_number, number
from bss.files.reader import check_readable

SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".txt"})
MAX_BYTES = 50_000_000

_DELIMITERS = "\t;,| "  # where two fit equally well, the earlier one is meant
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?", "."})
_SUMMARY = re.compile(
    r"((grand )?totals?|sum|means?|averages?|median|sd|st(an)?d(ard)?\.? ?(d?ev(iation)?\.?)?):?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Row:
    """A line's cells, up to its last that holds anything. Rows are never padded to one length."""

    line: int
    cells: list[str]

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Grid:
    """The rows of a CSV file that are not empty."""

    path: Path
    rows: list[Row]
    delimiter: str


@dataclass(frozen=True)
class Table:
    """The complete rows of the columns that hold numbers."""

    values: np.ndarray  # float64 (rows, columns)
    names: tuple[str, ...]
    lines: tuple[int, ...]  # where each row is in the file
    notes: tuple[str, ...]  # sentences on what was left out


def read_grid(path: Path) -> Grid:
    """Split a file into cells, at the delimiter that gives the most numbers."""
    if (size := check_readable(path)) > MAX_BYTES:
        raise BssError(
            f"{path} has {size / 1e6:.0f} MB and the limit is {MAX_BYTES / 1e6:.0f} MB; "
            "save a sample of its rows."
        )
    foreign = BssError(
        f"The encoding of {path} is not UTF-8; save it from the spreadsheet as CSV UTF-8."
    )
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise foreign from None
    if "\0" in text:
        raise foreign

    def split(part: str, delimiter: str) -> list[Row]:
        reader = csv.reader(io.StringIO(part), delimiter=delimiter, skipinitialspace=True)
        rows = []
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                rows.append(Row(reader.line_num, [cell.strip() for cell in cells]))
        return rows

    def fitness(delimiter: str) -> int:
        rows = [row.cells for row in split(text[:50_000], delimiter) if len(row.cells) > 1]
        return sum(is_number(cell.rstrip(STARS)) for cells in rows for cell in cells)

    try:
        delimiter = max(_DELIMITERS[:-1], key=fitness)
        delimiter = delimiter if fitness(delimiter) else " "
        return Grid(path, split(text, delimiter), delimiter)
    except csv.Error as error:
        raise BssError(f"{path} is not readable as CSV ({error}); save it again.") from None


def table_of(grid: Grid, *, columns: Sequence[str] = (), decimal: str | None = None) -> Table:
    """Read a table with a row for each observation.

    columns: the names or positions, from 1, of the columns to use; by default all with numbers.
    decimal: "." or ",", for a file whose numbers could be read either way.
    """
    path, rows = grid.path, grid.rows
    kind = {cell: _kind(cell) for cell in {cell for row in rows for cell in row.cells}}
    kinds = ["".join(map(kind.__getitem__, row.cells)) for row in rows]
    numbers, words = _tally(kinds, "n"), _tally(kinds, "w")
    numeric = {column for column in numbers if 2 * numbers[column] > words[column]}
    if not numeric:
        raise BssError(f"{path} has no column of numbers; give each variable a column of its own.")
    pattern = {row: "".join(k for i, k in enumerate(row) if i in numeric) for row in set(kinds)}
    patterns = [pattern[row] for row in kinds]
    header, first = _find_header(rows, patterns, sorted(numeric))
    names = _names(header, max(map(len, kinds)))
    inside = [r for r in range(first, len(rows)) if "n" in patterns[r]]
    body = _without_summaries([rows[r] for r in inside])
    _check_widths(path, header, body, numeric)

    notes = []
    if skipped := [rows[r].line for r in range(first, len(rows)) if "n" not in patterns[r]]:
        more = f" and {len(skipped) - 1} more" if skipped[1:] else ""
        notes.append(f"Left out line {skipped[0]}{more}, for want of numbers.")
    if len(body) < len(inside):
        line = rows[inside[len(body)]].line
        notes.append(f"Left out line {line} and any after it, as labelled totals or averages.")
    if columns:
        used = column_indices(path, columns, names)
    else:
        below = [kinds[r] for r in inside[: len(body)]]
        filled = _tally(below, "n") + _tally(below, "w")
        used = sorted(column for column in numeric if 2 * filled[column] >= len(body))
        unused = {"of text": filled.keys() - numeric, "that are mostly empty": numeric - {*used}}
        for cause, which in unused.items():
            if which:
                listed = listing([names[column] for column in sorted(which)])
                notes.append(f"Left out columns {cause}: {listed}.")

    mark = decimal or _decimal_mark(path, body, used, grid.delimiter)
    values = np.empty((len(body), len(used)))
    for out, row in zip(values, body, strict=True):
        out[:] = [_value(path, row.line, names[i], row.at(i), mark) for i in used]
    table = Table(values, tuple(names[i] for i in used), tuple(r.line for r in body), tuple(notes))
    return _complete(table, keep_columns=bool(columns))


def listing(names: Sequence[str], most: int = 20) -> str:
    """Return names for a sentence, cut short if there are very many."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def _kind(cell: str) -> str:
    """Return n for a number, m for a missing value and w for words."""
    if cell.lower() in _MISSING:
        return "m"
    return "n" if is_number(cell) else "w"


def _tally(kinds: list[str], wanted: str) -> Counter[int]:
    """Count the cells of one kind in each column, given the kinds of each row's cells."""
    tally: Counter[int] = Counter()
    for row, times in Counter(kinds).items():
        tally.update({column: times for column, kind in enumerate(row) if kind == wanted})
    return tally


def _find_header(rows: list[Row], patterns: list[str], numeric: list[int]) -> tuple[list[str], int]:
    """Return the header's cells, if any, and the index of the first row of data.

    patterns: the kinds of each row's cells in the `numeric` columns.
    """
    first = next((i for i, p in enumerate(patterns) if 2 * p.count("n") > len(numeric)), 0)
    best = max(range(first), key=lambda i: patterns[i].count("w"), default=None)
    if best is not None and 2 * patterns[best].count("w") >= len(numeric):
        return rows[best].cells, best + 1
    labels = [rows[first].at(i) for i in numeric]
    # Years, wavelengths and column numbers are names too.
    if len(labels) > 2 and all(label.isdecimal() for label in labels):
        steps = set(np.diff([float(label) for label in labels]))
        if len(steps) == 1 and steps.pop() > 0:
            return rows[first].cells, first + 1
    return [], first


def _names(header: list[str], width: int) -> list[str]:
    given = [" ".join(cell.split()) for cell in header] + [""] * (width - len(header))
    times = Counter(given)
    return [
        name if name and times[name] == 1 else f"{name} column {index + 1}".strip()
        for index, name in enumerate(given)
    ]


def _without_summaries(body: list[Row]) -> list[Row]:
    """Drop closing rows that are labelled Total, Mean or the like, as no row above them is."""
    for end in range(len(body), 1, -1):
        labels = (
            (i, cell) for i, cell in enumerate(body[end - 1].cells) if _SUMMARY.fullmatch(cell)
        )
        if not any(sum(row.at(i) == label for row in body) == 1 for i, label in labels):
            return body[:end]
    return body


def _check_widths(path: Path, header: list[str], body: list[Row], numeric: set[int]) -> None:
    """Refuse numbers beyond the header's end, which mean that a row's cells have shifted."""
    for row in body if header else ():
        if any(row.cells[i] and i in numeric for i in range(len(header), len(row.cells))):
            raise BssError(
                f"Line {row.line} of {path} has more cells than the header has names; name every "
                "column, and quote any cell that holds the separator."
            )


def column_indices(path: Path, columns: Sequence[str], names: Sequence[str]) -> list[int]:
    """Return the columns that the user gave by name or by position from 1, or else all."""
    places = {str(index + 1): index for index in range(len(names))}
    places |= {name: index for index, name in enumerate(names)}
    if unknown := [column for column in columns if column not in places]:
        raise BssError(f"{path} has no column {unknown[0]!r}; choose from {listing(names)}.")
    return list(dict.fromkeys(places[column] for column in columns)) or list(range(len(names)))


def _decimal_mark(path: Path, body: list[Row], used: list[int], delimiter: str) -> str:
    """Return the mark that more cells need. A cell like 1,234 settles nothing."""
    votes, doubtful = 0, None
    for row in body:
        for cell in map(row.at, used):
            point, comma = number(cell, "."), number(cell, ",")
            votes += (point is not None) - (comma is not None)
            if point != comma and None not in (point, comma):
                doubtful = doubtful or (row.line, cell)
        if abs(votes) > 100:
            break
    if not votes and doubtful and (delimiter == ";" or "," in doubtful[1]):
        raise BssError(
            f"{doubtful[1]} on line {doubtful[0]} of {path} could be a decimal or thousands; "
            "say which with --decimal point or --decimal comma."
        )
    return "," if votes < 0 else "."


def _value(path: Path, line: int, name: str, cell: str, decimal: str) -> float:
    value = math.nan if cell.lower() in _MISSING else number(cell, decimal)
    if value is None:
        raise BssError(
            f"{cell[:40]!r} under {name} on line {line} of {path} is not a number like "
            f"1{decimal}5; correct it, empty the cell or choose other --columns."
        )
    return value


def _complete(table: Table, *, keep_columns: bool) -> Table:
    """Leave out columns that count the rows, and then the rows with gaps."""
    values, lines, notes = table.values, table.lines, list(table.notes)
    kept = []
    for index, (name, column) in enumerate(zip(table.names, values.T, strict=True)):
        if not keep_columns and len(column) > 5 and np.all(np.diff(column) == 1):
            notes.append(f"Left out {name}, which only counts the rows.")
        else:
            kept.append(index)
    whole = ~np.isnan(values[:, kept]).any(axis=1)
    if not whole.all():
        notes.append(
            f"Left out {np.sum(~whole)} of {len(whole)} rows for missing values, the first on "
            f"line {lines[whole.argmin()]}."
        )
    return Table(
        values[np.ix_(whole, kept)],
        tuple(table.names[index] for index in kept),
        tuple(np.compress(whole, lines).tolist()),
        tuple(notes),
    )
