"""Learning from a separated sample how to separate the rest of the recording.

The room recipe's result is nearly a linear function of the microphones, so least squares turns it
into filters. With more sources than microphones it is not, and spatial covariances serve instead.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from bss.kernels import linalg, tiles
from bss.separation.long.resting import Gate
from bss.separation.long.scan import spaced
from bss.separation.room import clip, cluster, refit
from bss.separation.room.kernels import power_of, share_out
from bss.separation.room.spatial import posterior
from bss.signal.grid import Grid
from bss.signal.stft import window_size

Array = np.ndarray
REACH = 1.3  # seconds on either side that an output sample depends on
_WINDOW = 1.024  # seconds
_LAGS = (-1, 0, 1)
MASK_WINDOWS = (0.256, 0.128, 0.512, 0.192)  # seconds; one pass with each
TURN_WINDOWS = (0.256, 0.512)  # as good and twice as fast, for people who take turns


def rms(audio: Array) -> np.float32:
    """Return the level of audio, however quiet or loud, as a number that is safe to divide by."""
    return np.float32(
        max(np.sqrt(np.einsum("tc,tc->", audio, audio, dtype=float) / audio.size), 1e-30)
    )


def adds_up(sources: Array, audio: Array) -> bool:
    """Say whether the sources add up to the first channel."""
    return bool(rms(sources.sum(1, keepdims=True) - audio[:, :1]) < 0.01 * rms(audio[:, :1]))


def sizes(seconds: float, rate: int) -> tuple[int, int]:
    """Return the window for a sample so long, in samples at its rate and at the search's.

    The search's rate is made to fit, so that both windows have the same bins.
    """
    size = window_size(min(_WINDOW, seconds / 16), rate)
    return size, min(size, 8 * fft.prev_fast_len(int(size * clip.RATE / rate / 8), real=True))


def regression(audio: Array, sources: Array, size: int, lags: tuple[int, ...] = _LAGS) -> Array:
    """Return the filters, (bins, sources, lags, channels), that make the sources from the audio."""
    grid, level, count = Grid(len(audio), size), rms(audio), sources.shape[1]
    x = grid.analyse(audio / level)
    whitener = linalg.whitener(x, max(count, grid.frames // (4 * len(lags))))
    x = linalg.apply(whitener, x)
    found = tiles.by_bin(linalg.regress(grid.analyse(sources / level), x, lags, loading=1e-4))
    found = found.reshape(len(found), count, len(lags), -1) @ tiles.by_bin(whitener)[:, None]
    return found.astype(np.complex64)


def with_treble(low: Array, audio: Array, sources: Array, size: int) -> Array:
    """Continue filters from the search's rate up to that of this audio and its sources."""
    # Treble dies away well within one window, so a short sample and no lags are enough.
    high = regression(audio, sources, size, (0,))
    filters = np.zeros((len(high), *low.shape[1:]), np.complex64)
    filters[:, :, [_LAGS.index(0)]] = high
    edge = round(0.9 * len(low))
    filters[:edge] = low[:edge]
    return filters


@dataclass(frozen=True)
class Filters:
    """Separates audio by tiled linear filters."""

    taps: Array
    size: int
    whole: bool  # whether the outputs are made to add up to the first channel
    gate: Gate | None

    @classmethod
    def of(cls, filters: Array, size: int, whole: bool, gate: Gate | None = None) -> "Filters":
        return cls(tiles.by_tile(filters.reshape(*filters.shape[:2], -1)), size, whole, gate)

    @property
    def nbytes(self) -> int:
        return self.taps.nbytes

    def __call__(self, audio: Array) -> Array:
        if self.whole and self.taps.shape[1] == 1:
            return audio[:, :1]
        grid, level = Grid(len(audio), self.size), rms(audio)
        x = grid.analyse(audio / level)
        y = linalg.apply(self.taps, x, _LAGS)
        x = tiles.rows(x, [0])
        if self.gate:
            self.gate.close(y, self.size, float(level))
        if not self.whole:
            return grid.synthesise(y) * level
        # The last output is what the others leave, which saves its transform.
        y = tiles.rows(share_out(y, x), range(y.shape[1] - 1))
        others = grid.synthesise(y).T * level
        return np.vstack([others, audio[:, 0] - others.sum(0)]).T


def _few(audio: Array) -> Array:
    """Return as many channels as masks can take, evenly spread from the first."""
    many = audio.shape[1] > cluster.MOST_CHANNELS
    return audio[:, spaced(audio.shape[1], cluster.MOST_CHANNELS)] if many else audio


def _shapes(audio: Array, sources: Array, size: int) -> Array:
    grid, level = Grid(len(audio), size), rms(audio)
    return cluster.shapes_of(grid.analyse(audio / level), power_of(grid.analyse(sources / level)))


@dataclass(frozen=True)
class Masks:
    """Separates audio by giving each time-frequency point to the source that it points at."""

    gains: Array  # of the channels, over the first
    sizes: tuple[int, ...]
    shapes: tuple[Array, ...]  # spatial covariances, for each window size
    dry_size: int | None  # the window for removing reverberation, if it is to go

    @classmethod
    def of(
        cls, audio: Array, sources: Array, rate: int, windows: tuple[float, ...], dereverb: bool
    ) -> "Masks":
        audio, shrink = _few(audio), min(1, len(audio) / rate / 8)
        gains = np.array([rms(channel[:, None]) for channel in audio.T]) / rms(audio[:, :1])
        sizes = tuple(window_size(window * shrink, rate) for window in windows)
        shapes = tuple(_shapes(audio / gains, sources, size) for size in sizes)
        return cls(gains, sizes, shapes, window_size(0.128 * shrink, rate) if dereverb else None)

    def with_bass(self, audio: Array, sources: Array, ratio: float) -> "Masks":
        """Learn the lower bins again, from a longer sample at `ratio` times the rate."""
        shapes = []
        for size, high in zip(self.sizes, self.shapes, strict=True):
            low = _shapes(_few(audio) / self.gains, sources, 4 * round(size * ratio / 4))
            both, edge = tiles.by_bin(high).copy(), round(0.45 * size * ratio)
            both[:edge] = tiles.by_bin(low)[:edge]
            shapes.append(tiles.by_tile(both))
        return replace(self, shapes=tuple(shapes))

    @property
    def nbytes(self) -> int:
        return sum(shapes.nbytes for shapes in self.shapes)

    def __call__(self, audio: Array) -> Array:
        level = rms(audio)
        audio, out = _few(audio) / (self.gains * level), None
        for size, shapes in zip(self.sizes, self.shapes, strict=True):
            grid = Grid(len(audio), size)
            x = grid.analyse(audio)
            if out is None:
                mask = np.ones((1, shapes.shape[1], 1, tiles.LANES), np.float32)
                for _ in range(4):
                    mask = posterior(x, shapes, cluster.presence(mask))[0]
                power = mask * power_of(tiles.rows(x, [0]))
            else:
                power = power_of(grid.analyse(out))
            out = grid.synthesise(cluster.extract(x, power, shapes))
        assert out is not None
        return (refit.dereverberate(out, audio, self.dry_size) if self.dry_size else out) * level
