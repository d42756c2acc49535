"""Spectra laid out for the vector kernels.

Tiled spectra are float32, (tiles, channels, frames, 16): one complex number of `simd` per tile,
channel and frame. Lane j of tile i is bin j * tiles + i, so neighbouring bins are in
neighbouring tiles and smoothing over frequency needs no shuffles. Spare lanes repeat the top bin.
Powers and weights have the same layout with a last axis of 8.
"""

from collections.abc import Sequence

import numpy as np

from bss.kernels import simd
from bss.kernels.simd import LANES


def by_bin(tiled: np.ndarray) -> np.ndarray:
    """Return any tiled array, real or complex, as an ordinary one with bins first."""
    if tiled.shape[-1] > LANES:
        tiled = tiled[..., :LANES] + 1j * tiled[..., LANES:]
    return np.moveaxis(tiled, -1, 0).reshape(-1, *tiled.shape[1:-1])


def by_tile(values: np.ndarray) -> np.ndarray:
    """Undo `by_bin`."""
    lanes = np.moveaxis(values.reshape(LANES, -1, *values.shape[1:]), 0, -1)
    parts = [lanes.real, lanes.imag] if np.iscomplexobj(values) else [lanes]
    out = simd.empty(*lanes.shape[:-1], len(parts) * LANES)
    return np.concatenate(parts, axis=-1, out=out)


def rows(tiled: np.ndarray, chosen: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return a contiguous copy of some channels."""
    return np.take(tiled, chosen, 1, simd.empty(len(tiled), len(chosen), *tiled.shape[2:]), "clip")
