"""Spectra laid out for the vector kernels.

Tiled spectra are float32, (tiles, channels, frames, 16): one complex number of `simd` per tile,
channel and frame. Lane j of tile i is bin j * tiles + i, so neighbouring bins are in
neighbouring tiles and smoothing over frequency needs no shuffles. Spare lanes repeat the top bin.
Powers and weights have the same layout with a last axis of 8.
"""

import numpy as np

from bss.dsp import simd, stft
from bss.dsp.jit import kernel
from bss.dsp.simd import LANES
from bss.dsp.threads import spread


@kernel
def _pack(spectra: np.ndarray, first: int, out: np.ndarray) -> None:
    channels, frames, bins = spectra.shape
    for channel in range(channels):
        for tile in range(len(out)):
            for frame in range(frames):
                for lane in range(LANES):
                    value = spectra[
                        channel, frame, np.uint64(min(lane * len(out) + tile, bins - 1))
                    ]
                    out[tile, channel, np.uint64(first + frame), lane] = value.real
                    out[tile, channel, np.uint64(first + frame), LANES + lane] = value.imag


@kernel
def _unpack(tiled: np.ndarray, channel: int, first: int, out: np.ndarray) -> None:
    for tile in range(len(tiled)):
        rows = tiled[tile, channel, first:]
        for frame in range(out.shape[1]):
            for lane in range(LANES):
                value = complex(rows[frame, lane], rows[frame, LANES + lane])
                out[0, frame, lane, tile] = value


def analyse(audio: np.ndarray, size: int, hop: int | None = None) -> np.ndarray:
    """Return the tiled spectra of (samples, channels) audio."""
    hop = hop or size // 4
    waves = np.ascontiguousarray(audio.T, np.float32)
    frames = stft.frame_count(len(audio), hop)
    out = simd.empty(-(-(size // 2 + 1) // LANES), len(waves), frames, 2 * LANES)

    def work(start: int, stop: int) -> None:
        for first, end in stft.batches(start, stop, size, len(waves)):
            _pack(stft.transform(waves, size, hop, first, end), first, out)

    spread(work, frames)
    return out


def synthesise(tiled: np.ndarray, size: int, length: int, hop: int | None = None) -> np.ndarray:
    """Return `length` samples of audio from tiled spectra."""

    def read(channel: int, first: int, end: int) -> np.ndarray:
        spectra = np.empty((1, end - first, LANES, len(tiled)), np.complex64)
        _unpack(tiled, channel, first, spectra)
        return spectra.reshape(1, end - first, -1)[..., : size // 2 + 1]

    return stft.overlap_add(read, *tiled.shape[1:3], size, hop or size // 4, length)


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
