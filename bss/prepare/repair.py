"""Restoring invalid and clipped samples, and removing DC offsets."""

from collections.abc import Sequence

import numpy as np
import scipy.fft
import scipy.linalg

from bss.prepare.survey import FLAT_RUN, Survey
from bss.signal.base import Signal, as_float
from bss.signal.views import padded

_HOP_SECONDS = 0.048
_ORDER = 32
_PASSES = 3
# The cost of a fit grows with the cube of the channels in it, and a few neighbours tell the most.
_GROUP = 4


class Repaired:
    """A float32 view of some channels of a signal, with what its survey found put right.

    Repairs are made on a fixed grid, so a sample does not depend on how the view is sliced.
    """

    def __init__(self, signal: Signal, rate: float, found: Survey, channels: Sequence[int]) -> None:
        self.shape = (signal.shape[0], len(channels))
        self._signal = signal
        every = list(channels) == list(range(signal.shape[1]))
        self._channels = slice(None) if every else list(channels)
        self._offset, self._floor, self._ceiling = (
            values[self._channels].astype(np.float32)
            for values in (found.offset, found.floor, found.ceiling)
        )
        self._damaged = bool((found.invalid + found.clipped)[self._channels].any())
        self._hop = max(4 * _ORDER, round(_HOP_SECONDS * rate))

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.shape[0])
        if stop <= start or not (self._damaged or self._offset.any()):
            return as_float(self._signal[start:stop][:, self._channels])
        hop = self._hop
        first = start // hop * hop - 2 * hop
        raw = as_float(padded(self._signal, first, -(-stop // hop) * hop + 2 * hop))
        raw = raw[:, self._channels]
        audio = _without_offset(raw, self._offset)
        if self._damaged:
            side = (raw >= self._ceiling).astype(np.int8) - (raw <= self._floor)
            invalid = ~np.isfinite(raw)
            side[invalid], audio[invalid] = 0, 0
            audio = _restore(audio, invalid | (side != 0), side, hop)
        return audio[start - first : stop - first]


def describe(found: Survey, length: int, channel: int, name: str) -> list[str]:
    """Say what `Repaired` does to one channel."""
    notes = []
    if 0 < (count := found.invalid[channel]) < length:
        plural = "s" * int(count > 1)
        notes.append(f"Repaired {count} NaN or infinite sample{plural} in {name}.")
    if count := found.clipped[channel]:
        share = np.format_float_positional(100 * count / length, 2, fractional=False, trim="-")
        notes.append(f"{share}% of {name} is clipped; its peaks were rebuilt where possible.")
    if abs(offset := found.offset[channel]) > 1e-3 * (found.high - found.low)[channel]:
        notes.append(f"Removed a DC offset of {offset:.2g} from {name}.")
    return notes


def _without_offset(raw: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Subtract offsets. Digital silence, with or without the offset on it, comes out as zeros."""
    audio = raw - offset
    for channel in np.flatnonzero(offset):
        row = raw[:, channel]
        edges = np.flatnonzero(np.diff(row[1:] == row[:-1], prepend=False, append=False))
        starts, stops = edges[::2], edges[1::2] + 1
        level = np.abs(row[starts] - offset[channel])
        silent = (stops - starts >= FLAT_RUN) & (level <= abs(offset[channel]))
        for start, stop in zip(starts[silent], stops[silent], strict=True):
            audio[start:stop, channel] = 0
    return audio


def _restore(audio: np.ndarray, unknown: np.ndarray, side: np.ndarray, hop: int) -> np.ndarray:
    """Fill in the unknown samples of all but the outer two hops, each hop from its surroundings."""
    restored = audio.copy()
    channels = audio.shape[1]
    margin = hop // 2
    for members in np.array_split(np.arange(channels), -(-channels // _GROUP)):
        group = slice(members[0], members[-1] + 1)
        hit = unknown[2 * hop : -2 * hop, group].reshape(len(audio) // hop - 4, -1).any(axis=1)
        for start in (2 + np.flatnonzero(hit)) * hop:
            around = np.s_[start - margin : start + hop + margin, group]
            filled = interpolate(audio[around], unknown[around], side[around])
            restored[start : start + hop, group] = filled[margin:-margin]
    return restored


def interpolate(audio: np.ndarray, unknown: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Return a short stretch with its unknown samples set to their most likely values.

    Alternates between fitting a multichannel linear predictor and choosing the samples that
    minimise its error (the method of Janssen, Veldhuis and Vries, for several channels).

    audio: (samples, channels), holding a first guess at the unknown samples.
    unknown: a mask of the same shape. A channel that is mostly unknown is left as it is.
    side: 1 where the true value is known to be above the guess, -1 below, otherwise 0.
    """
    unknown = unknown & (unknown.mean(axis=0) < 0.6)
    unknown[:_ORDER] = unknown[-_ORDER:] = False
    times, channels = np.nonzero(unknown)
    if not len(times):
        return audio
    scale = np.abs(audio).max(axis=0).astype(float)
    scale[scale == 0] = 1
    x = audio / scale
    guess, sign = x[times, channels], side[times, channels]

    # Unknowns further apart than the predictor's order do not interact: the system is banded.
    index = np.arange(len(times))
    width = np.max(np.searchsorted(times, times + _ORDER, side="right") - index)
    partner = np.minimum(index + np.arange(width)[:, None], index[-1])
    lag = np.minimum(times[partner] - times, _ORDER + 1)
    entries = (lag * x.shape[1] + channels) * x.shape[1] + channels[partner]
    nearby = times[:, None] + np.arange(-_ORDER, _ORDER + 1)
    for _ in range(_PASSES):
        precision = _precision(x)
        both_ways = np.concatenate([precision[_ORDER:0:-1].transpose(0, 2, 1), precision[:-1]])
        slope = np.einsum("ulc,ulc->u", x[nearby], both_ways.transpose(1, 0, 2)[channels])
        step = scipy.linalg.solveh_banded(
            precision.ravel()[entries], slope, lower=True, check_finite=False
        )
        best = x[times, channels] - step
        x[times, channels] = np.where(sign * (best - guess) < 0, guess, best)
    return np.where(unknown, x * scale, audio)


def _precision(x: np.ndarray) -> np.ndarray:
    """Return the inverse covariance between x[t] and x[t + lag] under a linear predictor of x.

    The shape is (order + 2, channels, channels), and the last lag is zero.
    """
    length, channels = x.shape
    size = scipy.fft.next_fast_len(length + _ORDER, real=True)
    taper = np.sin(np.pi * (np.arange(length) + 0.5) / length)
    spectra = scipy.fft.rfft(x.T * taper, size)
    lags = scipy.fft.irfft(spectra.conj()[:, None] * spectra, size)
    order = np.arange(_ORDER + 1)
    gram = lags[:, :, order[:, None] - order].transpose(2, 0, 3, 1)
    gram = gram.reshape(len(order) * channels, -1)
    gram[np.diag_indices_from(gram)] += 1e-8 * max(gram.max(), 1)
    # The first block column of the inverse is the prediction error filter times its precision.
    column = np.linalg.solve(gram, np.eye(len(gram), channels)).reshape(-1, channels, channels)
    whitening = column @ np.linalg.inv(np.linalg.cholesky(column[0])).T
    filters = scipy.fft.rfft(whitening, 4 * _ORDER, axis=0)
    precision = scipy.fft.irfft(filters @ filters.conj().transpose(0, 2, 1), axis=0)[: _ORDER + 2]
    precision[-1] = 0
    return precision
