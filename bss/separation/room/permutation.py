"""Putting the sources of every frequency bin in the same order."""

import numpy as np

from bss.kernels import simd, tiles
from bss.kernels.jit import kernel
from bss.kernels.linalg import TINY
from bss.kernels.simd import LANES, real, reals, sqrt, where_positive
from bss.kernels.threads import spread

Array = np.ndarray
_GROUPS = 8  # of tiles; each makes one band per lane
_BANDS = _GROUPS * LANES
_REACH = 8  # bands over which activity stays alike


@kernel
def _activity(start: int, stop: int, power: Array, scale: Array, out: Array) -> None:
    power, scale, out = reals(power), reals(scale), reals(out)
    sources, frames = power.shape[1:]
    for i in range(start, stop):
        for t in range(frames):
            everyone = real(TINY)
            for n in range(sources):
                everyone += power[i, n, t] * scale[i, n]
            for n in range(sources):
                out[i, n, t] = power[i, n, t] * scale[i, n] / everyone
        for n in range(sources):
            row, mean, energy = out[i, n], real(0), real(1e-9)
            for t in range(frames):
                mean += row[t]
            for t in range(frames):
                row[t] -= mean * (1 / frames)
                energy += row[t] * row[t]
            norm = 1 / sqrt(energy)
            for t in range(frames):
                row[t] *= norm


@kernel
def _swap(test: Array, rows: Array, a: int, b: int) -> None:
    for t in range(rows.shape[1]):
        first, second = rows[a, t], rows[b, t]
        rows[a, t] = where_positive(test, second, first)
        rows[b, t] = where_positive(test, first, second)


@kernel
def _follow(
    start: int, stop: int, activity: Array, order: Array, centres: Array, sums: Array
) -> None:
    activity, order, centres, sums = reals(activity), reals(order), reals(centres), reals(sums)
    count, sources, frames = activity.shape
    for group in range(start, stop):
        centre = centres[group]
        for i in range(count * group // _GROUPS, count * (group + 1) // _GROUPS):
            rows = activity[i]
            for a in range(sources):
                for b in range(a + 1, sources):
                    gain = real(0)
                    for t in range(frames):
                        gain += (rows[a, t] - rows[b, t]) * (centre[b, t] - centre[a, t])
                    _swap(gain, rows, a, b)
                    _swap(gain, order[i], a, b)
                for t in range(frames):
                    sums[group, a, t] += rows[a, t]


def _join_blocks(bands: Array) -> None:
    """Swap two sources in all of (bands, sources, frames) above a cut, while that helps.

    Halves of the spectrum that disagree are each content bin by bin, and only move as a whole.
    """
    count, sources, frames = bands.shape
    unit = (bands / (np.linalg.norm(bands, axis=-1, keepdims=True) + 1e-9)).reshape(-1, frames)
    alike = (unit @ unit.T).reshape(count, sources, count, sources).swapaxes(1, 2)
    apart = np.arange(count) - np.arange(count)[:, None]
    alike = (
        alike * (np.exp(-np.abs(apart) / _REACH) * (apart > 0)).astype(np.float32)[..., None, None]
    )
    for _ in range(2 * sources):
        # across[c] sums the pairs of a band up to c and a band above it.
        across = np.cumsum(alike.sum(1) - alike.sum(0), 0)[:-1]
        kept = np.einsum("cii->ci", across)
        gain = across + across.mT - kept[:, :, None] - kept[:, None]
        cut, a, b = np.unravel_index(gain.argmax(), gain.shape)
        if gain[cut, a, b] < 1e-3:
            break
        swap, above = np.arange(sources), slice(cut + 1, None)
        swap[[a, b]] = b, a
        bands[above], alike[above] = bands[above][:, swap], alike[above][:, :, swap]
        alike[:, above] = alike[:, above][..., swap]


def reordering(power: Array, scale: Array, widths: tuple[float, ...]) -> Array:
    """Return real permutation matrices, (tiles, sources, sources, 8), that align the bins.

    Sawada, Araki and Makino (2007): a source's share of the power rises and falls at the same
    times in every bin. Each pass swaps a bin's sources wherever that brings their shares nearer
    to the mean of the bins around, which span the pass's width as a share of the whole band.
    The passes of the last width also swap whole blocks of the spectrum.

    power * scale is each source's power on a common scale; scale is (tiles, sources, 8).
    """
    count, sources, frames, _ = power.shape
    activity = simd.empty(*power.shape)
    spread(_activity, count, power, scale, activity)
    order = tiles.by_tile(np.tile(np.eye(sources, dtype=np.float32), (count * LANES, 1, 1)))
    centres = np.zeros((_GROUPS, sources, frames, LANES), np.float32)
    distance = abs(np.arange(_BANDS)[:, None] - np.arange(_BANDS))
    for width in (*widths, None):
        sums = np.zeros_like(centres)
        spread(_follow, _GROUPS, activity, order, centres, sums)
        if width:
            near = (distance <= width * _BANDS / 2).astype(np.float32)
            bands = tiles.by_bin(sums)
            if width == widths[-1]:
                _join_blocks(bands)
            mean = np.tensordot(near, bands, 1)
            centres = tiles.by_tile(mean / (np.linalg.norm(mean, axis=-1, keepdims=True) + 1e-9))
    return order
