"""The STFT between audio and tiled spectra."""

from dataclasses import dataclass

import numpy as np

from bss.kernels import simd
from bss.kernels.jit import kernel
from bss.kernels.simd import LANES
from bss.kernels.threads import spread
from bss.signal import stft


@kernel
def _pack(spectra: np.ndarray, lowest: int, first: int, out: np.ndarray) -> None:
    channels, frames, bins = spectra.shape
    for channel in range(channels):
        for tile in range(len(out)):
            rows = out[tile, channel, first:]
            for frame in range(frames):
                for lane in range(LANES):
                    place = np.uint64(min(lowest + lane * len(out) + tile, bins - 1))
                    value = spectra[channel, frame, place]
                    rows[frame, lane], rows[frame, LANES + lane] = value.real, value.imag


@kernel
def _unpack(tiled: np.ndarray, channel: int, lowest: int, first: int, out: np.ndarray) -> None:
    for tile in range(len(tiled)):
        rows = tiled[tile, channel, first:]
        for frame in range(out.shape[1]):
            for lane in range(LANES):
                place = np.uint64(lowest + lane * len(tiled) + tile)
                out[0, frame, place] = complex(rows[frame, lane], rows[frame, LANES + lane])


@dataclass(frozen=True)
class Grid:
    """A short-time Fourier transform between audio of a known length and tiled spectra."""

    length: int
    size: int
    overlap: int = 4  # frames that cover each sample
    lowest: int = 0  # bins below this one are left out,
    highest: int | None = None  # and so are those from this one up

    @classmethod
    def timed(
        cls, length: int, rate: float, window: float, overlap: int = 4, lowest: float = 0
    ) -> "Grid":
        """Return the grid with a window of about so many seconds, from `lowest` Hz up."""
        size = stft.window_size(window, rate)
        return cls(length, size, overlap, int(lowest * size / rate))

    @property
    def hop(self) -> int:
        return self.size // self.overlap

    @property
    def window(self) -> np.ndarray:
        return stft.sine(self.size) if self.overlap == 2 else stft.hann(self.size)

    @property
    def frames(self) -> int:
        return stft.frame_count(self.length, self.hop)

    def analyse(self, audio: np.ndarray) -> np.ndarray:
        """Return the tiled spectra of (samples, channels) audio."""
        waves = np.ascontiguousarray(audio.T, np.float32)
        tiles = -(-((self.highest or self.size // 2 + 1) - self.lowest) // LANES)
        out = simd.empty(tiles, len(waves), self.frames, 2 * LANES)

        def work(start: int, stop: int) -> None:
            for first, end in stft.batches(start, stop, self.size, len(waves)):
                spectra = stft.transform(waves, self.window, self.hop, first, end)
                _pack(spectra, self.lowest, first, out)

        spread(work, self.frames)
        return out

    def synthesise(self, tiled: np.ndarray) -> np.ndarray:
        """Return (samples, channels) audio from tiled spectra."""

        def read(channel: int, first: int, end: int) -> np.ndarray:
            bins = max(self.lowest + LANES * len(tiled), self.size // 2 + 1)
            spectra = np.zeros((1, end - first, bins), np.complex64)
            _unpack(tiled, channel, self.lowest, first, spectra)
            return spectra[..., : self.size // 2 + 1]

        return stft.overlap_add(
            read, tiled.shape[1], self.frames, self.window, self.hop, self.length
        )
