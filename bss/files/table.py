"""Reading the numbers in a CSV table, as spreadsheets save one."""

import csv
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bss.errors import BssError
from bss.files.numerals import is_number, number
from bss.files.reader import check_readable

SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".txt"})
MAX_BYTES = 50_000_000

_DELIMITERS = "\t;,| "  # where two fit equally well, the earlier one is meant
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?", "."})

_Row = tuple[int, list[str]]  # a line number, and the cells


@dataclass(frozen=True)
class Table:
    """The complete rows of the columns that hold numbers."""

    values: np.ndarray  # float64 (rows, columns)
    names: tuple[str, ...]
    lines: tuple[int, ...]  # where each row is in the file
    notes: tuple[str, ...]  # sentences on what was left out


def read_table(path: Path, *, columns: Sequence[str] = (), decimal: str | None = None) -> Table:
    """Read a table with a row for each observation.

    columns: the names or positions, from 1, of the columns to use; by default all with numbers.
    decimal: "." or ",", for a file whose numbers could be read either way.
    """
    rows, delimiter = _rows(path)
    kind = {cell: _kind(cell) for cell in {cell for _, cells in rows for cell in cells}}
    across = ["".join(map(kind.__getitem__, cells)) for _, cells in rows]
    down = ["".join(column) for column in zip(*across, strict=True)]
    numeric = [i for i, kinds in enumerate(down) if 2 * kinds.count("n") > kinds.count("w")]
    if not numeric:
        raise BssError(f"{path} has no column of numbers; give each variable a column of its own.")
    patterns = ["".join(row) for row in zip(*(down[i] for i in numeric), strict=True)]
    header, first = _find_header(rows, patterns, numeric)
    names = _names(header, len(down))
    body = [rows[r] for r in range(first, len(rows)) if "n" in patterns[r]]
    _check_widths(path, header, body, numeric)

    notes = []
    if skipped := [rows[r][0] for r in range(first, len(rows)) if "n" not in patterns[r]]:
        more = f" and {len(skipped) - 1} more" if skipped[1:] else ""
        notes.append(f"Left out line {skipped[0]}{more}, for want of numbers.")
    text = [names[i] for i, kinds in enumerate(down) if i not in numeric and "w" in kinds[first:]]
    if text and not columns:
        notes.append(f"Left out columns of text: {', '.join(text)}.")

    used = column_indices(path, columns, names) if columns else numeric
    mark = decimal or _decimal_mark(path, body, used, delimiter)
    values = np.empty((len(body), len(used)))
    for row, (line, cells) in zip(values, body, strict=True):
        row[:] = [_value(path, line, names[i], cells[i], mark) for i in used]
    table = Table(values, tuple(names[i] for i in used), tuple(n for n, _ in body), tuple(notes))
    return _complete(table, keep_columns=bool(columns))


def _rows(path: Path) -> tuple[list[_Row], str]:
    """Return the rows that are not empty, all equally long, and the delimiter."""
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

    def split(part: str, delimiter: str) -> list[_Row]:
        reader = csv.reader(io.StringIO(part), delimiter=delimiter, skipinitialspace=True)
        found = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        return [(line, cells) for line, cells in found if any(cells)]

    def fitness(delimiter: str) -> int:
        rows = [cells for _, cells in split(text[:50_000], delimiter) if len(cells) > 1]
        return sum(_kind(cell) == "n" for cells in rows for cell in cells)

    try:
        delimiter = max(_DELIMITERS[:-1], key=fitness)
        delimiter = delimiter if fitness(delimiter) else " "
        rows = split(text, delimiter)
    except csv.Error as error:
        raise BssError(f"{path} is not readable as CSV ({error}); save it again.") from None
    width = max((len(cells) for _, cells in rows), default=0)
    return [(line, cells + [""] * (width - len(cells))) for line, cells in rows], delimiter


def _kind(cell: str) -> str:
    """Return n for a number, m for a missing value and w for words."""
    if cell.lower() in _MISSING:
        return "m"
    return "n" if is_number(cell) else "w"


def _find_header(
    rows: list[_Row], patterns: list[str], numeric: list[int]
) -> tuple[list[str], int]:
    """Return the header's cells, if any, and the index of the first row of data."""
    first = next((i for i, p in enumerate(patterns) if 2 * p.count("n") > len(p)), 0)
    best = max(range(first), key=lambda i: patterns[i].count("w"), default=None)
    if best is not None and 2 * patterns[best].count("w") >= len(numeric):
        return rows[best][1], best + 1
    labels = [rows[first][1][i] for i in numeric]
    # Years, wavelengths and column numbers are names too.
    if len(labels) > 2 and all(label.isdecimal() for label in labels):
        steps = set(np.diff([float(label) for label in labels]))
        if len(steps) == 1 and steps.pop() > 0:
            return rows[first][1], first + 1
    return [], first


def _names(header: list[str], width: int) -> list[str]:
    given = [" ".join(cell.split()) for cell in header] or [""] * width
    return [
        name if name and given.count(name) == 1 else f"{name} column {index + 1}".strip()
        for index, name in enumerate(given)
    ]


def _check_widths(path: Path, header: list[str], body: list[_Row], numeric: list[int]) -> None:
    """Refuse numbers beyond the header's end, which mean that a row's cells have shifted."""
    width = max((i + 1 for i, name in enumerate(header) if name), default=math.inf)
    for line, cells in body:
        if any(cells[i] for i in numeric if i >= width):
            raise BssError(
                f"Line {line} of {path} has more cells than the header has names; name every "
                "column, and quote any cell that holds the separator."
            )


def column_indices(path: Path, columns: Sequence[str], names: list[str]) -> list[int]:
    """Return where the columns are that the user gave by name, or by position from 1."""
    places = {str(index + 1): index for index in range(len(names))}
    places |= {name: index for index, name in enumerate(names)}
    if unknown := [column for column in columns if column not in places]:
        raise BssError(f"{path} has no column {unknown[0]!r}; choose from {', '.join(names)}.")
    return list(dict.fromkeys(places[column] for column in columns))


def _decimal_mark(path: Path, body: list[_Row], used: list[int], delimiter: str) -> str:
    """Return the mark that more cells need. A cell like 1,234 settles nothing."""
    votes, doubtful = 0, None
    for line, cells in body:
        for index in used:
            point, comma = number(cells[index], "."), number(cells[index], ",")
            votes += (point is not None) - (comma is not None)
            if point != comma and None not in (point, comma):
                doubtful = doubtful or (line, cells[index])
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
    """Leave out what is no observation or no variable, and then the rows with gaps."""
    values, lines, notes = table.values, table.lines, list(table.notes)
    for end in range(max(len(values) - 4, 6), len(values)):
        if _summarises(values[end], values[:end]):
            notes.append(f"Left out line {lines[end]} and any after it, as totals or averages.")
            values, lines = values[:end], lines[:end]
            break
    kept = []
    for index, (name, column) in enumerate(zip(table.names, values.T, strict=True)):
        if not keep_columns and np.isnan(column).mean() > 0.5:
            notes.append(f"Left out {name}, which is mostly empty.")
        elif not keep_columns and len(column) > 5 and np.all(np.diff(column) == 1):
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


def _summarises(row: np.ndarray, above: np.ndarray) -> bool:
    """Return whether all of a row but one cell is the sums, means or deviations of those above."""
    sums, counts = np.nansum(above, axis=0), np.maximum(np.isfinite(above).sum(axis=0), 2)
    deviations = np.sqrt(np.nansum((above - sums / counts) ** 2, axis=0) / (counts - 1))
    needed = max(2, np.isfinite(row).sum() - 1)
    # Averages are saved as they are shown, rounded. The more columns agree, the less each must.
    rounding = min(0.1, 1e-5 ** (1 / needed)) * deviations * np.any(row % 1 > 0) + 1e-8 * abs(row)
    return any(
        np.sum((np.abs(row - summary) <= slack) & (row != 0)) >= needed
        for summary, slack in (
            (sums, 1e-3 * np.abs(sums)),
            (sums / counts, rounding),
            (deviations, rounding),
        )
    )
