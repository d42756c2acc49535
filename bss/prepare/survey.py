"""One pass over a recording: its range, offset and damage, and a bounded sample of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bss.signal.base import Progress, Signal, as_float, blocks

FLAT_RUN = 64
"""This many equal samples in a row are digital silence."""

_EXCERPT_SECONDS = 0.032
_EXCERPTS = 192
# Clean recordings carry a small offset of their own, which belongs to their sources.
_LEAST_OFFSET = 0.15


@dataclass(frozen=True)
class Survey:
    """What a pass found. Every array but the excerpts holds one value per channel."""

    low: np.ndarray
    high: np.ndarray
    invalid: np.ndarray  # count of NaN and infinite samples
    offset: np.ndarray  # DC offset; all zero unless some channel has one worth removing
    floor: np.ndarray  # level at which the channel clips from below, or -inf
    ceiling: np.ndarray  # and from above, or inf
    clipped: np.ndarray  # count of samples at those levels
    silences: tuple[np.ndarray, ...]  # (start, stop) of its long runs of zeros or NaN
    excerpts: np.ndarray  # (channels, excerpts, samples), evenly spread, finite, less their mean


def survey(signal: Signal, rate: float, progress: Progress | None = None) -> Survey:
    """Read a signal of at least one sample once, in bounded memory."""
    length, channels = signal.shape
    size = min(length, 2 ** int(np.clip(round(np.log2(_EXCERPT_SECONDS * rate)), 6, 12)))
    count = min(length // size, _EXCERPTS, max(64, (1 << 22) // (size * channels)))
    starts = np.linspace(0, length // size - 1, count).round().astype(int) * size
    step = size * max(1, (1 << 19) // (size * channels))
    tallies, excerpts, edges = [], [], []
    for index, block in enumerate(blocks(signal, step)):
        rows = np.ascontiguousarray(as_float(block).T)
        tallies.append([_tally(row) for row in rows])
        edges.append([index * step + _silent_edges(row) for row in rows])
        whole = rows[:, : rows.shape[1] // size * size].reshape(channels, -1, size)
        excerpts.append(whole[:, starts[starts // step == index] % step // size])
        if progress:
            progress((index * step + len(block)) / length)
    low, at_low, high, at_high, invalid, sounding, total, energy = np.array(tallies).T

    lowest, highest = low.min(axis=1), high.max(axis=1)
    sounding = np.maximum(sounding.sum(axis=1), 1)
    mean, power = total.sum(axis=1) / sounding, energy.sum(axis=1) / sounding
    reach = (highest - lowest) / 8
    below = np.sum(at_low, axis=1, where=low == lowest[:, None]) * (mean - lowest > reach)
    above = np.sum(at_high, axis=1, where=high == highest[:, None]) * (highest - mean > reach)
    biased = (mean**2 > _LEAST_OFFSET**2 * power) & (highest > lowest)
    return Survey(
        low=lowest,
        high=highest,
        invalid=invalid.sum(axis=1).astype(int),
        offset=mean * biased.any(),
        floor=np.where(below > 0, lowest, -np.inf),
        ceiling=np.where(above > 0, highest, np.inf),
        clipped=(below + above).astype(int),
        silences=tuple(map(_joined, zip(*edges, strict=True))),
        excerpts=_centred(np.concatenate(excerpts, axis=1), mean, bool(invalid.any())),
    )


def _silent_edges(row: np.ndarray) -> np.ndarray:
    """Return the starts and stops of the silences in one channel of one block, in order."""
    glimpses = np.abs(row[:: FLAT_RUN // 4]) > 0
    if np.all(glimpses[1:] | glimpses[:-1]):
        return np.empty(0, int)
    runs = np.flatnonzero(np.diff(np.abs(row) > 0, prepend=True, append=True)).reshape(-1, 2)
    return runs[runs[:, 1] - runs[:, 0] >= FLAT_RUN].ravel()


def _joined(edges: Sequence[np.ndarray]) -> np.ndarray:
    """Return (start, stop) rows from each block's edges, with runs that touch made one."""
    values, counts = np.unique(np.concatenate(edges), return_counts=True)
    return values[counts == 1].reshape(-1, 2)


def _tally(row: np.ndarray) -> tuple[float, ...]:
    """Sum up one channel of one block, in the order that `survey` unpacks."""
    length = len(row)
    low, high = row.min(), row.max()
    if not np.isfinite([low, high]).all():
        row = row[np.isfinite(row)]
        if not len(row):
            return np.inf, 0, -np.inf, 0, length, 0, 0, 0
        low, high = row.min(), row.max()
    zero = row[: len(row) // FLAT_RUN * FLAT_RUN].reshape(-1, FLAT_RUN) == 0
    silent = FLAT_RUN * int(np.sum(zero.all(axis=1))) if zero.any() else 0
    # Squares of very quiet or very loud samples would leave the range of float32.
    peak = max(-float(low), float(high), 1e-30)
    unit = row * np.float32(1 / peak)
    return (
        *(low, _pinned(row, low), high, _pinned(row, high)),
        *(length - len(row), len(row) - silent),
        *(float(unit.sum()) * peak, float(np.einsum("i,i", unit, unit)) * peak**2),
    )


def _pinned(row: np.ndarray, extreme: float) -> int:
    """Count the samples at an extreme, if they pile up there as only clipping makes them."""
    hits = row == extreme
    count = int(np.count_nonzero(hits))
    if count < 3 or count == len(row) or not np.any(hits[1:] & hits[:-1]):
        return 0
    # The crest of a coarsely quantised or periodic wave is flat too, but so is the next level.
    distance = np.abs(row[~hits] - extreme)
    return count if count > 2.9 * np.count_nonzero(distance == distance.min()) else 0


def _centred(excerpts: np.ndarray, mean: np.ndarray, damaged: bool) -> np.ndarray:
    """Remove each channel's mean, and put zeros for invalid samples."""
    excerpts -= mean.astype(np.float32)[:, None, None]
    return np.nan_to_num(excerpts, copy=False, posinf=0, neginf=0) if damaged else excerpts
