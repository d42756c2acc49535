"""Reading a correlation matrix as papers print one: whole, or either triangle.

Every cell must find its place in the matrix, or the file is refused. That is also what tells a
matrix from a table of observations.
"""

import re
from dataclasses import dataclass

import numpy as np

from bss.errors import BssError
from bss.files.numerals import STARS, number
from bss.files.table import Grid, Row, listing
from bss.models.analysis import MAX_VARIABLES

_ROUNDING = 1e-6  # of a matrix that was computed in float32 and saved whole
_DASHES = "-\u2012\u2013\u2014\u2015\u2212"
_IN_PLACE_OF_ONE = re.compile(rf"[{_DASHES}]+|\(0?[.,]\d+\)")  # a dash, or a reliability
_NUMBERED = re.compile(r"\(?(\d+)(?:[.):]\s*(?!\d)|\s+|$)(.*)")  # "2. Age", "(2)" or "2"
_WORD = re.compile(r"(?<!\d)[^\W\d]")  # a letter, unless it is an exponent's
_STATISTIC = re.compile(
    r"m|means?|s\.?d\.?|st(an)?d(ard)?\.? ?dev(iations?)?\.?|n|min|max|range|skew(ness)?|kurtosis"
    r"|(cronbach.s )?(alpha|\u03b1)|omega|\u03c9|ave|cr",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Correlations:
    matrix: np.ndarray  # (variables, variables), symmetric, with ones on the diagonal
    names: tuple[str, ...]
    notes: tuple[str, ...]  # sentences on what was left out


def correlations_of(grid: Grid) -> Correlations:
    """Read the correlations, without their stars and the rows or columns of other statistics."""
    if any(max(len(grid.rows), len(row.cells)) > 2 * MAX_VARIABLES for row in grid.rows):
        raise _refusal(grid, f"it is larger than the limit of {MAX_VARIABLES} variables")
    header, body = _header_and_body(grid)
    # A variable may be called N too, but then it has a row as well as a column.
    rows = {cell for row in body for cell in row.cells[:2] if _is_label(cell)}
    others = {name for name in rows ^ set(header.cells) if rows and _STATISTIC.fullmatch(name)}
    body = [row for row in body if not others.intersection(row.cells[:2])]
    end = max((r + 1 for r, row in enumerate(body) if any(map(_is_fraction, row.cells))), default=0)
    columns = [
        column
        for column in range(max(len(row.cells) for row in [header, *body[:end]]))
        if header.at(column) not in others and any(row.at(column) for row in [header, *body[:end]])
    ]
    stub = []
    while columns and _holds_labels([row.at(columns[0]) for row in body[:end]]):
        stub.append(columns.pop(0))
    if not (end and columns):
        raise _refusal(grid, "it holds no correlations")
    labels = [" ".join(row.at(column) for column in stub).strip() for row in body]
    headings = [header.at(column) for column in columns]

    down, across = _omitted([body[0].at(column) for column in columns], labels, headings)
    count = max(end + down, len(columns) + across)
    labels, headings = [""] * down + labels + [""] * count, [""] * across + headings + [""] * count
    names = tuple(_name(labels[index], headings[index], index) for index in range(count))
    matrix = np.full((count, count), np.nan)
    for i, row in enumerate(body[:end], down):
        for j, cell in enumerate(map(row.at, columns), across):
            if i != j and (value := _correlation(cell)) is not None:
                matrix[i, j] = value
            elif cell.strip(_DASHES) and not (i == j and _is_diagonal(cell)):
                wanted = "on the diagonal and not 1" if i == j else "no correlation like -.25"
                raise _refusal(grid, f"{cell[:40]!r} on line {row.line} is {wanted}")
    notes = [f"Left out statistics that are no correlations: {listing(sorted(others))}."]
    return Correlations(_symmetric(grid, matrix, names), names, tuple(notes if others else ()))


def _header_and_body(grid: Grid) -> tuple[Row, list[Row]]:
    """Return the row of headings, which may be empty, and the rows from the first variable's on."""
    rows = grid.rows
    first = next((r for r, row in enumerate(rows) if any(map(_is_fraction, row.cells))), 0)
    # Above the first correlation there may also be a title, and the first variable's own row.
    least = min(3, max((len(row.cells) for row in rows), default=0))
    headers = [
        r for r in range(first) if len(rows[r].cells) >= least and _is_label(rows[r].cells[-1])
    ]
    if headers:
        header, body = rows[headers[-1]], rows[headers[-1] + 1 :]
    else:
        alone = first > 0 and _is_diagonal(rows[first - 1].cells[-1])
        header, body = Row(0, []), rows[first - alone :]
    if grid.delimiter == " ":
        body = [_with_one_label(row) for row in body]
    # Text from a terminal has nothing above the labels.
    if body and _is_label(body[0].at(0)) and _same(header.at(0), body[0].at(0)):
        header = Row(header.line, ["", *header.cells])
    return header, body


def _omitted(top: list[str], labels: list[str], headings: list[str]) -> tuple[int, int]:
    """Return 1 or 0 for whether the first variable's row is left out, and the same for its column.

    A triangle without its diagonal may lack either, and then its `top` row starts with a
    correlation. So might a diagonal of variances, which is why any labels must agree.
    """
    if _correlation(top[0]) is None:
        return 0, 0
    bare = not any(labels)
    if any(top[1:]):
        return 0, int(bare or any(_same(label, headings[0]) for label in labels[1:2]))
    return int(bare or any(_same(labels[0], heading) for heading in headings[1:2])), 0


def _with_one_label(row: Row) -> Row:
    """Join the words of a label again, where spaces part the cells."""
    cells = row.cells
    end = max((i + 1 for i, cell in enumerate(cells) if _WORD.search(cell)), default=0)
    return Row(row.line, [" ".join(cells[:end]), *cells[end:]]) if end else row


def _holds_labels(cells: list[str]) -> bool:
    """Say whether a column has more cells that cannot be in the matrix than correlations."""
    return sum(map(_is_label, cells)) > sum(map(_is_fraction, cells))


def _is_label(cell: str) -> bool:
    return bool(cell) and _correlation(cell) is None and not _is_diagonal(cell)


def _is_diagonal(cell: str) -> bool:
    values = (number(cell, decimal) or 0 for decimal in ".,")
    return bool(_IN_PLACE_OF_ONE.fullmatch(cell)) or any(abs(v - 1) < _ROUNDING for v in values)


def _correlation(cell: str) -> float | None:
    """Return a cell's value if that is above -1 and below 1, with either decimal mark."""
    values = (number(cell.rstrip(STARS), decimal) for decimal in ".,")
    inside = (value for value in values if value is not None and abs(value) < 1)
    return None if _is_diagonal(cell) else next(inside, None)


def _is_fraction(cell: str) -> bool:
    """Say whether a cell is a correlation that could not be a column's number, as 0 could."""
    return cell != "0" and _correlation(cell) is not None


def _parts(label: str) -> tuple[str, str]:
    """Return a label's number and its name, either of which may be empty."""
    numbered = _NUMBERED.fullmatch(label := " ".join(label.split()))
    return (numbered[1], numbered[2]) if numbered else ("", label)


def _same(one: str, other: str) -> bool:
    return any(a and a == b for a, b in zip(_parts(one), _parts(other), strict=True))


def _name(label: str, heading: str, index: int) -> str:
    """Return the heading or the label without its number, unless that is part of it: 2019 pay."""
    for text in (heading, label):
        place, name = _parts(text)
        if name:
            return name if place in ("", str(index + 1)) else text
    return f"variable {index + 1}"


def _symmetric(grid: Grid, printed: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    """Complete a matrix of which one triangle may be NaN, or zeros."""
    pairs = np.tril_indices(len(printed), -1)
    one, other = sorted((printed[pairs], printed.T[pairs]), key=lambda r: -np.sum(np.abs(r) > 0))
    faults = {
        "has no value": np.isnan(one),
        "has two values": (np.abs(one - other) > _ROUNDING) & np.any(np.abs(other) > 0),
    }
    for fault, where in faults.items():
        if where.any():
            later, earlier = (names[side[where.argmax()]] for side in pairs)
            raise _refusal(grid, f"the correlation of {earlier} with {later} {fault}")
    matrix = np.eye(len(printed))
    matrix[pairs] = matrix.T[pairs] = one
    return matrix


def _refusal(grid: Grid, cause: str) -> BssError:
    return BssError(
        f"{grid.path} is no correlation matrix, since {cause}; give the whole matrix or one "
        "triangle, or leave out --cases for a table of observations."
    )
