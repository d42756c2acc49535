"""A range coder that uses integers only, so that every processor parses a stream alike.

A table's row holds the cumulative frequencies of its symbols, from 0 to TOTAL.
"""

import numpy as np

from bss.errors import BssError
from bss.kernels.jit import kernel

PRECISION = 24
TOTAL = 1 << PRECISION
_TOP, _BOTTOM = 1 << 56, 1 << 48  # the interval's width stays between these
_AHEAD = 6  # bytes that a reader has taken beyond those written


def damaged() -> BssError:
    return BssError("The coded speech is damaged or cut short; copy it again.")


def frequencies(counts: np.ndarray) -> np.ndarray:
    """Scale each row of positive counts to whole numbers of at least 1 that add up to TOTAL."""
    shares = counts / counts.sum(axis=-1, keepdims=True)
    whole = (shares * (TOTAL - counts.shape[-1])).astype(np.int64) + 1
    whole[..., 0] += TOTAL - whole.sum(axis=-1)
    return whole


def cumulative(whole: np.ndarray) -> np.ndarray:
    """Return the (..., symbols + 1) table for (..., symbols) counts from `frequencies`."""
    return np.insert(whole.cumsum(axis=-1, dtype=np.int64), 0, 0, axis=-1)


def lengths(table: np.ndarray) -> np.ndarray:
    """Return each symbol's cost in bits, (..., symbols), by a (..., symbols + 1) table."""
    return (PRECISION - np.log2(np.diff(table))).astype(np.float32)


def zigzag(numbers: np.ndarray) -> np.ndarray:
    """Map 0, -1, 1, -2... to the symbols 0, 1, 2, 3..."""
    return 2 * np.abs(numbers) - (numbers < 0)


def unzigzag(symbols: np.ndarray) -> np.ndarray:
    """Undo `zigzag`."""
    return (symbols >> 1) ^ -(symbols & 1)


def _uniform(size: int) -> np.ndarray:
    return (np.arange(size + 1) * TOTAL // size)[None]


class Writer:
    """Collects symbols into bytes."""

    def __init__(self) -> None:
        self._out = np.zeros(1024, np.uint8)
        self._state = np.array([0, _TOP, 0])  # the interval's start and width; bytes written

    @property
    def bits(self) -> float:
        """What has been spent so far. The bytes will number at most bits // 8 + 1."""
        return float(8 * self._state[2] + np.log2(_TOP / self._state[1]))

    def put(self, table: np.ndarray, rows: np.ndarray, symbols: np.ndarray) -> None:
        """Write each symbol by its row of a table."""
        if len(self._out) <= (most := self._state[2] + 3 * symbols.size + 2):
            self._out = np.pad(self._out, (0, most))
        _put(self._state, self._out, table, *(a.ravel().astype(np.int64) for a in (rows, symbols)))

    def number(self, value: int, size: int) -> None:
        """Write one of `size` equally likely numbers."""
        self.put(_uniform(size), np.array([0]), np.array([value]))

    def finish(self) -> bytes:
        """Return the fewest bytes that, followed by zeros, lie in the interval."""
        low, _, count = map(int, self._state)
        whole = (int.from_bytes(self._out[:count].tobytes()) << 8) + -(-low // _BOTTOM)
        return whole.to_bytes(count + 1)


@kernel
def _put(
    state: np.ndarray, out: np.ndarray, table: np.ndarray, rows: np.ndarray, symbols: np.ndarray
) -> None:
    """Narrow the interval in `state` by each symbol, and move its settled bytes to `out`."""
    low, width, count = state[0], state[1], state[2]
    for i in range(len(symbols)):
        unit, start = width >> PRECISION, table[rows[i], symbols[i]]
        low += unit * start
        width = unit * (table[rows[i], symbols[i] + 1] - start)
        if low >= _TOP:
            low, place = low - _TOP, count - 1
            while out[place] == 255:
                out[place], place = 0, place - 1
            out[place] += 1
        while width <= _BOTTOM:
            out[count] = low >> 48
            low, width, count = (low & (_BOTTOM - 1)) << 8, width << 8, count + 1
    state[0], state[1], state[2] = low, width, count


class Reader:
    """Takes symbols from bytes, and refuses to go past their end."""

    def __init__(self, data: bytes) -> None:
        self._data = np.frombuffer(data + bytes(_AHEAD + 1), np.uint8)
        self._state = np.array([int.from_bytes(self._data[:7].tobytes()), _TOP, 7])

    def get(self, table: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Read a symbol by each of these rows of a table."""
        return self._read(table, rows.astype(np.int64, order="C"), False)

    def chain(self, table: np.ndarray, count: int) -> np.ndarray:
        """Read symbols of which each names the next one's row. The first is by row 0."""
        return self._read(table, np.zeros(count, np.int64), True)

    def number(self, size: int) -> int:
        """Read one of `size` equally likely numbers."""
        return int(self.get(_uniform(size), np.array([0]))[0])

    def finish(self) -> None:
        """Refuse a stream with bytes left over."""
        if self._state[2] != len(self._data) - 1:
            raise damaged()

    def _read(self, table: np.ndarray, rows: np.ndarray, chained: bool) -> np.ndarray:
        if not _get(self._state, self._data, table, rows.ravel(), chained):
            raise damaged()
        return rows


@kernel
def _get(
    state: np.ndarray, data: np.ndarray, table: np.ndarray, rows: np.ndarray, chained: bool
) -> bool:
    """Replace each row number by its symbol. Return whether the bytes held them all."""
    value, width, count, symbol = state[0], state[1], state[2], 0
    for i in range(len(rows)):
        unit, row = width >> PRECISION, symbol if chained else rows[i]
        if value >= unit << PRECISION:
            return False
        symbol = 0
        while value >= unit * table[row, symbol + 1]:
            symbol += 1
        value -= unit * table[row, symbol]
        width = unit * (table[row, symbol + 1] - table[row, symbol])
        rows[i] = symbol
        while width <= _BOTTOM:
            if count >= len(data) - 1:
                return False
            value, width, count = value << 8 | data[count], width << 8, count + 1
    state[0], state[1], state[2] = value, width, count
    return True
