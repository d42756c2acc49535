"""Rendering a scene block by block: three estimates, the network, and the treble."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from bss.separation import band, estimates
from bss.separation.capture import Capture
from bss.separation.cells import CELL, RATE, evenly, read_cells
from bss.separation.network.features import HOP
from bss.separation.network.finisher import finish
from bss.separation.options import Options
from bss.separation.result import Block
from bss.separation.room.variances import share_out
from bss.separation.room.wpe import dereverberate
from bss.separation.scene import BACKGROUND, Scene
from bss.signal.grid import Grid

Array = np.ndarray
_BLOCK, _CONTEXT, _LEAST = 104, 3, 84  # cells: in a block, on either side, and at least in a fit
_BORROWED, _NEARBY = 8, 480  # cells: of a source that a block lacks, from at most so far away
_PIECE_VALUES = 1 << 20  # samples times channels that are at the recording's rate at once


def _blocks(present: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each block's cells, with one more to fade out in, and the channels that all have."""
    both = present & np.vstack([present[1:], present[-1:]])
    both = np.where(both.any(1, keepdims=True), both, present)
    for _, run in groupby(range(len(both)), lambda cell: both[cell].tobytes()):
        for cells in evenly(np.array(list(run)), _BLOCK):
            yield np.append(cells, cells[-1] + 1), both[cells[0]]


def _fitted_cells(scene: Scene, block: Array, usable: Array) -> Array:
    """Return the block with the cells around it, and with the nearest sound of whoever it lacks."""
    distance = np.maximum(block[0] - usable, usable - block[-1])
    nearest = usable[np.argsort(distance, kind="stable")[: np.sum(distance < _NEARBY)]]
    cells = [block, nearest[: max(_LEAST, np.sum(distance <= _CONTEXT))]]
    for own in scene.talkers.cells > 0:
        cells.append(nearest[own[nearest]][:_BORROWED])
    return np.unique(np.concatenate(cells))


def _sharing(microphones: Array) -> Array:
    """Return how many sources each one's microphone has."""
    return np.bincount(microphones)[microphones].astype(np.float32)


def _in_band(
    capture: Capture, scene: Scene, block: Array, used: Array, microphones: Array, options: Options
) -> tuple[Array, Array, Array, Array]:
    """Return a block's sources and their background in the band, and their activity and error."""
    count, total = len(microphones), len(scene.alone)
    out = np.zeros((count + 1, len(block) * CELL), np.float32).T
    activity, error = np.zeros((2, len(out) // HOP, count), np.float32)
    cells = _fitted_cells(scene, block, np.flatnonzero(capture.present[:, used].all(1)))
    guide = scene.guide(cells.clip(max=total - 1))
    here = np.flatnonzero(guide[:, :-1].any((0, 2)))
    if not len(here) or np.all(scene.alone[block[:-1]] == BACKGROUND):
        return out, activity, error, here[:0]

    audio, guide = read_cells(capture.band, cells), guide[:, [*here, -1]]
    audio, at = audio if used.all() else audio[:, used], microphones[here]
    start = int(np.searchsorted(cells, block[0])) * CELL
    rough = estimates.estimate(audio, guide, at.tolist())
    done = finish(rough, estimates.hints(guide), range(start, start + len(out)))
    audio, sources = audio[start : start + len(out)], done.sources
    if np.ptp(microphones):
        out[:, -1] = done.backgrounds[:, at.argmin()]
        if options.keep_background:
            sources = sources + done.backgrounds / _sharing(at)
    elif options.keep_background:
        grid = Grid(len(audio), estimates.MASK_SIZE)
        sources = grid.synthesise(share_out(grid.analyse(sources), grid.analyse(audio[:, at[:1]])))
    else:
        out[:, -1] = audio[:, at[0]] - sources.sum(1)
    out[:, here] = dereverberate(sources, audio, RATE) if options.dereverb else sources
    activity[:, here], error[:, here] = done.activity, done.error
    return out, activity, error, here


def render(
    capture: Capture, scene: Scene, options: Options, microphones: Sequence[int]
) -> Iterator[Block]:
    """Yield the sources, each at its microphone of the recording, and the background."""
    capture = capture.including(microphones)
    rate, gains, wanted = (
        capture.recording.rate,
        capture.gains,
        np.searchsorted(capture.channels, microphones),
    )
    cell, frames = band.cell_at(rate), CELL // HOP
    ramp, tail = ((np.arange(cell, dtype=np.float32) + 0.5) / cell)[:, None], None
    scale = 1 / gains[[*wanted, wanted.min()]]
    for block, used in _blocks(capture.present):
        # A microphone that was not running has the first that was stand in for it.
        at = np.where(used[wanted], np.cumsum(used)[wanted] - 1, 0)
        low, activity, error, here = _in_band(capture, scene, block, used, at, options)
        most = max(8, _PIECE_VALUES // (cell * max(len(gains), len(scale))))
        for piece in evenly(np.arange(len(block) - 1), most):
            first, end = piece[0], piece[-1] + 1
            audio = read_cells(capture.signal, block[first : end + 1], cell)[:, used] * gains[used]
            out = np.zeros((len(scale), len(audio)), np.float32).T
            if len(here):
                classes = low[first * CELL : (end + 1) * CELL].T[[*here, -1]].T
                out[:, [*here, -1]] = band.widen(classes, audio, rate, [*at[here], at[here].min()])
            if not len(here) or not (np.ptp(at) or options.dereverb):
                out[:, -1] = audio[:, at.min()] - out[:, :-1].sum(1)
            if options.keep_background and not len(here):
                out[:, :-1] = audio[:, at] / _sharing(at)
            elif options.keep_background and not np.ptp(at):
                out[:, :-1] += out[:, -1:] / _sharing(at)
            out *= scale
            if tail is not None:
                out[:cell] = tail + ramp * (out[:cell] - tail)
            tail, span = out[-cell:], slice(first * frames, end * frames)
            yield Block(
                out[:-cell],
                activity[span],
                error[span] * np.square(scale[:-1], dtype=float) * (cell / CELL),
            )
