"""Pitch as knots joined by straight lines, chosen to trade bits against audible error."""

from typing import NamedTuple

import numpy as np

from bss.kernels.jit import kernel
from bss.speech.coding.entropy import zigzag
from bss.speech.coding.mixture import BLOCK
from bss.speech.vocoder.frames import NOMINAL, PITCH_LEVELS, Frames, fill

JUMPS = 2 * PITCH_LEVELS - 1


class Grid(NamedTuple):
    """Where pitch knots may stand."""

    unit: int  # pitch levels between a knot's possible heights
    span: int  # frames between knots
    weight: float  # bits that an error of one unit in a typical frame is worth

    @property
    def heights(self) -> int:
        return PITCH_LEVELS // self.unit


GRIDS = (Grid(3, 4, 8), Grid(2, 4, 20), Grid(1, 2, 55))


def knot_count(frames: int, grid: Grid) -> int:
    """How many knots follow the first. They cover whole blocks."""
    return -(-frames // BLOCK) * BLOCK // grid.span


def choose_knots(
    frames: Frames, grid: Grid, bits: np.ndarray, error_weight: float = 1.0
) -> np.ndarray:
    """Return (1 + knots,) heights in the grid's units, for frames at the nominal level.

    bits: (knots, JUMPS), the cost of each jump to each knot after the first.
    error_weight: multiplies what an error in pitch costs, against bits.
    """
    audibility = np.sqrt(frames.energy / NOMINAL) * (frames.voicing - 0.3).clip(0) ** 2
    target, weight = (
        fill(column, BLOCK).reshape(-1, grid.span)
        for column in (frames.pitch / grid.unit, error_weight * grid.weight * audibility)
    )
    moves = np.ascontiguousarray(bits[:, zigzag(np.arange(1 - grid.heights, grid.heights))])
    return _trellis(moves, target, weight, np.float32(12 / grid.unit))


def pitch_track(knots: np.ndarray, grid: Grid, frames: int) -> np.ndarray:
    """Return each frame's pitch in levels. The first knot is one frame before the start."""
    places = np.arange(len(knots)) * grid.span - 1
    return np.interp(np.arange(frames), places, knots * grid.unit).astype(np.float32)


@kernel
def _trellis(moves: np.ndarray, target: np.ndarray, weight: np.ndarray, cap: float) -> np.ndarray:
    """Return (1 + knots,) heights with the least bits + sum weight min(|line - target|, cap)^2.

    moves: (knots, 2 heights - 1), the bits of each jump from the lowest up.
    target, weight: (knots, span), for the frames that lead to each knot.
    """
    (count, span), size = target.shape, (moves.shape[1] + 1) // 2
    heights = np.arange(size).astype(np.float32)
    total, best = np.zeros(size, np.float32), np.empty(size, np.float32)
    cost, back = np.empty(size, np.float32), np.zeros((count, size), np.int32)
    for t in range(count):
        best[:], least, source = 1e30, total.min(), back[t]
        for i in range(size):
            if total[i] > least + 20:  # a jump from the best knot costs less than that
                continue
            move, start = moves[t, size - 1 - i :], total[i] - least
            for j in range(size):
                cost[j] = start + move[j]
            for u in range(span):
                share, worth = np.float32((u + 1) / span), weight[t, u]
                offset = heights[i] * (np.float32(1) - share) - target[t, u]
                for j in range(size if worth > 0 else 0):
                    miss = min(abs(offset + share * heights[j]), cap)
                    cost[j] += worth * miss * miss
            for j in range(size):
                source[j] = i if cost[j] < best[j] else source[j]
                best[j] = min(cost[j], best[j])
        total, best = best, total
    path = np.full(count + 1, total.argmin())
    for t in range(count - 1, -1, -1):
        path[t] = back[t, path[t + 1]]
    return path
