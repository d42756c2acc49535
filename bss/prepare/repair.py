"""Restoring invalid and clipped samples, and removing DC offsets."""

from collections.abc import Sequence

import numpy as np
import scipy.fft
import scipy.linalg

from bss.prepare.coverage import inside
from bss.prepare.survey import Channel
from bss.signal.base import Signal, as_float
from bss.signal.views import padded

# Clean recordings carry a small offset of their own, which belongs to their sources.
_LEAST_OFFSET = 0.15  # of the RMS level
_NOTABLE_OFFSET = 1e-3  # of the range
_HOP_SECONDS = 0.048  # with its margins, about as long as speech stays predictable
_ORDER = 32  # of the linear predictor
_PASSES = 3
_MOST_UNKNOWN = 0.6  # with more of its samples missing, a stretch cannot fit its own predictor
# The cost of a fit grows with the cube of the channels in it, and a few neighbours tell the most.
_GROUP = 4


class Repaired:
    """A float32 view of a signal without its DC offsets and its invalid and clipped samples.

    Repairs are made on a fixed grid, so a sample does not depend on how the view is sliced.

    channels, excerpts: of this signal, as a survey gives them.
    """

    def __init__(
        self, signal: Signal, rate: float, channels: Sequence[Channel], excerpts: np.ndarray
    ) -> None:
        self.shape, self._signal, self._channels = signal.shape, signal, channels
        mean, span, self._floor, self._ceiling = np.array(
            [(each.mean, each.span, each.floor, each.ceiling) for each in channels], np.float32
        ).T
        unit = excerpts / np.where(span > 0, span, np.float32(np.inf))[:, None, None]
        level = np.sqrt(np.einsum("ces,ces->c", unit, unit) / unit[0].size) * span
        self._offset = mean * np.any((np.abs(mean) > _LEAST_OFFSET * level) & (span > 0))
        self._damaged = any(each.invalid or each.clipped for each in channels)
        self._hop = max(4 * _ORDER, round(_HOP_SECONDS * rate))

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.shape[0])
        if stop <= start or not (self._damaged or self._offset.any()):
            return as_float(self._signal[start:stop])
        hop = self._hop
        first, last = (start // hop - 2) * hop, (-(-stop // hop) + 2) * hop
        raw = padded(self._signal, first, last)
        audio = raw - self._offset
        for row, channel, offset in zip(audio.T, self._channels, self._offset, strict=True):
            if offset:
                row[: max(-first, 0)] = row[self.shape[0] - first :] = 0
            if offset and len(channel.silences):
                row[inside(channel.silences, np.arange(first, last))] = 0
        if self._damaged:
            side = (raw >= self._ceiling).astype(np.int8) - (raw <= self._floor)
            invalid = ~np.isfinite(raw)
            side[invalid], audio[invalid] = 0, 0
            audio = _restore(audio, invalid | (side != 0), side, hop)
        return audio[start - first : stop - first]

    def describe(self, names: Sequence[str]) -> list[str]:
        """Say what is done to each channel."""
        notes, length = [], self.shape[0]
        for channel, offset, name in zip(self._channels, self._offset, names, strict=True):
            if 0 < (count := channel.invalid) < length:
                notes.append(
                    f"Repaired {count} NaN or infinite sample{'s' * (count > 1)} in {name}."
                )
            if channel.clipped:
                percent = 100 * channel.clipped / length
                share = np.format_float_positional(percent, 2, fractional=False, trim="-")
                notes.append(
                    f"{share}% of {name} is clipped; its peaks were rebuilt where possible."
                )
            if abs(offset) > _NOTABLE_OFFSET * channel.span > 0:
                notes.append(f"Removed a DC offset of {offset:.2g} from {name}.")
        return notes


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
    unknown = unknown & (unknown.mean(axis=0) < _MOST_UNKNOWN)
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
