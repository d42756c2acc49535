"""Choosing the few stretches of a long recording that a fit should hear."""

import numpy as np

from bss.separation.long.scan import Scan, spaced
from bss.signal.base import Signal

Array = np.ndarray
_FADE = 0.05  # seconds, at each end of a piece
_GROWTH = 2  # cells in which to look for a pause
_KNOWN = 2.0  # cells of a seat after which more of it count for a quarter as much
_STANDS_OUT_DB = 6.0


def varied(signatures: Array, count: int) -> list[int]:
    """Pick from (pieces, cells, features), each time the piece that the others explain least.

    Only what lasts from one cell to the next counts, so noise and clicks do not. The signatures
    are overwritten.
    """
    chosen: list[int] = []
    rows = signatures.reshape(-1, signatures.shape[2])
    for _ in range(min(count, len(signatures))):
        lasting = np.vecdot(signatures[:, 1:], signatures[:, :-1]).sum(1)
        lasting[chosen] = -np.inf
        chosen.append(int(lasting.argmax()))
        _, strengths, directions = np.linalg.svd(signatures[chosen[-1]], full_matrices=False)
        learnt = directions * (1 - 1 / (1 + strengths**2 / _KNOWN))[:, None]
        for start in range(0, len(rows), 512):
            rows[start : start + 512] -= rows[start : start + 512] @ directions.T @ learnt
    return chosen


def pieces(
    found: Scan, cells: range, each: int, count: int, novel: int, alone: Array | None = None
) -> list[range]:
    """Return pieces of `each` cells that cover about `count` times as many, most needed first.

    The first `novel` cover every seat, however briefly it is heard. The rest are spread evenly
    over the sound, so that coughs and doors cannot take over the sample. Given (cells, seats)
    flags of where each seat is heard alone, they go to the seat that has least so far.
    """
    each = min(each, len(cells))
    total = 2 * (len(cells) // each) - 1  # overlapping, so that one holds most of a remark
    starts = cells.start + np.linspace(0, len(cells) - each, total).round().astype(int)
    grid = starts[:, None] + np.arange(each)
    grid = grid[found.levels[grid].any((1, 2)) | ~found.levels[grid].any()]
    signatures = found[grid]
    sound = np.vecdot(signatures, signatures).sum(1) + 1e-6
    chosen = varied(signatures, min(novel, count))
    alone = np.zeros((len(cells), 0), bool) if alone is None else alone
    turns = alone[grid - cells.start].sum(1)
    while len(covered := np.unique(grid[chosen])) <= (count - 1) * each:
        sound[(abs(grid[:, :1] - grid[chosen, 0]) < each).any(1)] = 0
        if not sound.any():
            break
        needy = turns[:, np.argsort(alone[covered - cells.start].sum(0), kind="stable")]
        offers = (sound * (each / 2 < needy.T) * needy.T**2, sound[None])
        weights = next(offer for offer in np.concatenate(offers) if offer.any())
        share = (len(chosen) * 0.618 + 0.5) % 1  # golden steps spread evenly whenever they stop
        chosen.append(int(np.searchsorted(np.cumsum(weights), share * weights.sum())))
    return [range(grid[k, 0], grid[k, -1] + 1) for k in chosen]


def joined(pieces: list[range]) -> list[range]:
    """Return the pieces in order of time, with those that could grow together made one."""
    out: list[range] = []
    for piece in sorted(pieces, key=lambda piece: piece.start):
        if out and piece.start <= out[-1].stop + 2 * _GROWTH:
            out[-1] = range(out[-1].start, max(out[-1].stop, piece.stop))
        else:
            out.append(piece)
    return out


def between_pauses(signal: Signal, found: Scan, run: range, within: range) -> tuple[int, int]:
    """Return the samples of a run of cells, extended to the quietest moment on each side.

    A cut through a word leaves an echo with no cause, which a search takes for another source.
    """
    step = max(1, found.size // 40)

    def quietest(first: int, end: int) -> int:
        audio = signal[first * found.size : end * found.size]
        frames = audio[: len(audio) // step * step].reshape(-1, step * signal.shape[1])
        power = np.convolve(np.einsum("fs,fs->f", frames, frames, dtype=float), np.ones(8), "valid")
        return first * found.size + step * (int(power.argmin()) + 4)

    first, end = max(within.start, run.start - _GROWTH), min(within.stop, run.stop + _GROWTH)
    return (
        quietest(first, run.start) if first < run.start else first * found.size,
        quietest(run.stop, end) if run.stop < end else end * found.size,
    )


def excerpt(signal: Signal, start: int, stop: int, rate: float) -> Array:
    """Return a copy of a stretch, faded in and out so that it can be joined to others."""
    audio = np.array(signal[start:stop], np.float32)
    fade = np.linspace(0, 1, max(1, min(round(_FADE * rate), len(audio) // 8)))[:, None]
    audio[: len(fade)] *= fade
    audio[-len(fade) :] *= fade[::-1]
    return audio


def useful_channels(found: Scan, most: int) -> list[int]:
    """Return the first channel, those that are close to someone, and others evenly spread."""
    count = found.levels.shape[1]
    power = np.square(found.levels / found.levels.max())
    loud = power[power.max(1) > 1e-3 * np.quantile(power.max(1), 0.9)]
    second, first = np.sort(loud, 1)[:, -2:].T
    votes = np.bincount(loud.argmax(1)[first > second * 10 ** (_STANDS_OUT_DB / 10)], None, count)
    close = np.argsort(-votes, kind="stable")[: np.count_nonzero(votes)].tolist()
    wanted = dict.fromkeys([0, *close, *spaced(count, most)])
    return sorted(list(wanted)[:most])
