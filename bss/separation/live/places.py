"""Keeping each live source in its output, by the direction that it comes from."""

from collections import deque
from statistics import median

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import linear_sum_assignment

from bss.signal.stft import istft, stft, window_size

Array = np.ndarray
_WINDOW, _BINS = 0.064, 256  # seconds, and bins up to 4 kHz
_BASS = 8  # bins in which nothing separates well
_HISTORY = 32  # fits
_RECENT = 5  # fits that may be confused by a talker who has just moved, and count for less
_QUORUM = 2.5  # votes
_EXACT, _STEADY = 0.02, 0.2  # distances between directions
_JUMP = 2.0
_SURE = 0.5  # by how much a band's cost must fall for its sources to be exchanged


def directions(x: Array, y: Array) -> Array:
    """Return how sources y reach microphones x, as unit vectors: (bins, sources, channels)."""
    vectors = (y[:_BINS].conj() @ x[:_BINS].mT).astype(complex)
    return vectors / (np.linalg.norm(vectors, axis=2, keepdims=True) + 1e-300)


def distances(new: Array, old: Array) -> Array:
    """Return the sine of the angle between each two directions: (bins, new, old)."""
    return np.sqrt(np.abs(1 - np.abs(new @ old.conj().mT) ** 2))


def crosstalk(sources: Array, rate: int) -> float:
    """Return how much sound any two of (samples, sources) have in common, from 0 to 1."""
    size = window_size(_WINDOW, rate)
    y = stft(sources, size, size // 2)[_BASS:_BINS].astype(complex)
    power = np.square(np.abs(y)).sum(1, keepdims=True)
    y *= (power + 0.01 * power.mean() + 1e-300) ** -0.375  # or the loudest bins would decide
    gram = np.abs(y @ y.conj().mT).sum(0)
    return float(2 * np.triu(gram, 1).max() / (np.trace(gram) + 1e-300))


class Places:
    """Remembers where each output's source was in earlier fits.

    When one talker moves, the other is still exactly where they were. The cost of a place is the
    logarithm of a distance, so that this exact match decides.
    """

    def __init__(self, outputs: int, rate: int) -> None:
        self._outputs, self._size = outputs, window_size(_WINDOW, rate)
        self._history: deque[tuple[Array, int]] = deque(maxlen=_HISTORY)  # newest first
        self._current = 0  # how many of those fits came after the last move
        self.steady = False  # whether the last two fits found the same directions
        self.jumped = False  # whether they differ by much more than fits usually do
        self._changes: deque[float] = deque(maxlen=_HISTORY // 2)

    def unsettle(self) -> None:
        """Take note that a talker has moved, which the last two fits are confused by."""
        for _ in range(min(2, len(self._history) - 1)):
            self._history.popleft()
        self._current, self.steady = 0, False
        self._changes.clear()

    def assign(self, audio: Array, sources: Array) -> tuple[Array, Array]:
        """Return the output of each of the (samples, sources) in the audio, and those sources.

        A blind fit now and then has a band of frequencies the wrong way round. The earlier fits
        outvote it, and the sources come back with that put right.
        """
        size, count = self._size, sources.shape[1]
        y = stft(sources, size, size // 2)
        new = directions(stft(audio, size, size // 2), y)
        placed = np.zeros((len(new), self._outputs, new.shape[2]), complex)
        history = list(self._history) or [(placed, 1)]
        apart = np.array([distances(new, old) for old, _ in history])
        # The first fits had little sound to go on, and tend to share their mistakes.
        votes = np.array([(samples / len(audio)) ** 4 for _, samples in history])
        weights = votes * np.where(np.arange(len(votes)) < _RECENT, 0.2, 1)
        cost = np.average(np.log(apart + _EXACT), 0, weights)
        # A newcomer is equally far from all empty outputs, and takes the first.
        order = np.outer(np.arange(count, 0, -1), np.arange(self._outputs))
        rows, columns = linear_sum_assignment(cost.mean(0) + 1e-9 * order)

        changes = apart[0][:, rows, columns].mean(0)
        change, shift = changes.max(), changes[changes < 1].max(initial=0)  # a newcomer's is 1
        self.jumped = len(self._changes) > _RECENT and shift > _JUMP * median(self._changes)
        self.steady = change < _STEADY and not self.jumped
        self._changes.append(change)
        placed[:, columns] = new  # as found, or a wrong correction would confirm itself
        self._history.appendleft((placed, len(audio)))
        now, self._current = slice(self._current), self._current + 1
        if votes[now].sum() >= _QUORUM:
            cost = np.average(np.log(apart[now] + _EXACT), 0, weights[now])
            if _exchange(y, cost[:, :, columns]):
                sources = istft(y, size, len(sources), size // 2)
        return columns, sources


def _exchange(y: Array, cost: Array) -> bool:
    """Reorder in place the bins of y that are surely in the wrong order; say whether any was."""
    changed = False
    for band, table in zip(y, uniform_filter1d(cost, 5, axis=0), strict=False):
        rows, columns = linear_sum_assignment(table)
        if np.trace(table) - table[rows, columns].sum() > _SURE:
            band[columns] = band.copy()
            changed = True
    return changed
