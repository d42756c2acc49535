"""Correlating two recorders in windows all along a recording, and comparing the windows.

The correlation of two recorders over a second or two has a peak for the direct sound, and around it
a pattern of echoes that belongs to the talker's place in the room. Another talker has another
pattern, while a change of the lag between the recorders moves the same pattern.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from scipy import ndimage

from bss.prepare.correlation import ACOUSTIC, SIGNIFICANT, Mono, correlate
from bss.prepare.sync.offset import Matches

RATE = 8000
HALF = 512
"""Samples of a pattern on either side of its lag: 64 ms, which hold the strong reflections."""

LEAP = 2 * ACOUSTIC
"""Seconds of change in the lag that no change of talker explains."""

_REACH = 2048  # samples within which a peak is sought around the expected lag
_WINDOWS = 160  # their pairs are then compared in a tenth of a second
_SECONDS = (1.0, 2.0)  # a window's length: within one turn, and not smeared by a drift that errs
_HEARD = SIGNIFICANT - 1  # a peak that is no accident where one is expected
_DIRECT = 12  # samples on either side of the peak that are the direct sound
_STRONGEST_ECHO = 4  # standard deviations of chance, so that no one reflection decides
_SHIFT = 256  # samples by which two peaks of one talker differ when one is a reflection
_DIRECT_WEIGHT = (
    0.3  # all talkers have a direct sound, so it only decides where there are no echoes
)
_ALIKE = 0.14  # correlation between two patterns of echoes that is no accident: 4.5 / sqrt(2 HALF)
_AS_ALIKE = (
    0.6  # neighbouring talkers share some echoes, but less than this of what each does alone
)


@dataclass(frozen=True)
class Windows:
    """The correlation of two recorders in windows that last `seconds`, in order of time."""

    seconds: float
    times: np.ndarray  # (windows,), their centres in the first recording
    lags: np.ndarray  # (windows,), seconds: that of the peak, or the expected one if there is none
    patterns: np.ndarray  # (windows, 2 HALF + 1), around the lags, in standard deviations of chance

    def heard(self) -> np.ndarray:
        """Return the windows that have a peak, but for any that leaps away from both neighbours."""
        heard = np.flatnonzero(np.abs(self.patterns[:, HALF]) > _HEARD)
        lags = self.lags[heard]
        return heard[np.abs(lags - ndimage.median_filter(lags, 3, mode="mirror")) < LEAP]

    def summed(self, lags: np.ndarray) -> np.ndarray:
        """Return the correlation around other lags in all windows together, the clearest first."""
        shifts, size = (lags - self.lags) * RATE, 4 * HALF
        weights = np.abs(self.patterns).max(axis=1).clip(min=_HEARD - 2) - _HEARD + 3
        weights = weights * (np.abs(shifts) < HALF)
        turns = np.exp(2j * np.pi * shifts[:, None] * scipy.fft.rfftfreq(size))
        total = scipy.fft.irfft(weights @ (scipy.fft.rfft(self.patterns, size) * turns))
        return total[: 2 * HALF + 1] / max(np.linalg.norm(weights), 1)


@dataclass(frozen=True)
class Pairs:
    """How the lag changes between every two windows in which the recorders share sound."""

    times: np.ndarray  # (windows,)
    change: np.ndarray  # (windows, windows), seconds from the row's lag to the column's
    weight: np.ndarray  # likewise; grows with how alike the two are
    same_talker: (
        np.ndarray
    )  # likewise, a mask; other pairs' change includes that of the direct path


def track(first: Mono, other: Mono, matches: Matches, anchor: int, drift: float) -> Windows:
    """Follow the peak of the correlation both ways from one of the matches."""
    start, stop = first.overlap(other, matches.lag[anchor])
    seconds = min(float(np.clip((stop - start) / _WINDOWS, *_SECONDS)), (stop - start) / 2)
    times = first.stretches_with_sound(start, stop, seconds, _WINDOWS) + seconds / 2
    lags, patterns = np.zeros(len(times)), np.zeros((len(times), 2 * HALF + 1), np.float32)
    later = times >= matches.time[anchor]
    for side in (np.flatnonzero(later), np.flatnonzero(~later)[::-1]):
        known = matches.time[anchor], matches.lag[anchor]
        for index, time in zip(side, times[side], strict=True):
            expected = known[1] + drift * (time - known[0])
            wide = _correlation(first, other, time - seconds / 2, seconds, expected, drift)
            lags[index], patterns[index] = expected, wide[_REACH:-_REACH]
            if np.abs(wide[HALF:-HALF]).max() < _HEARD:
                # After a long drop the lag is out of reach, and another match nearby gives it.
                rivals = matches.lag + drift * (time - matches.time)
                leaps = np.abs(rivals - expected)
                nearby = matches.score / (1 + np.abs(matches.time - time) + leaps) ** 2
                expected = rivals[np.argmax(nearby * (leaps * RATE > _REACH))]
                wide = _correlation(first, other, time - seconds / 2, seconds, expected, drift)
                if np.abs(wide[HALF:-HALF]).max() < SIGNIFICANT:
                    continue
            peak = int(np.abs(wide[HALF:-HALF]).argmax())
            lags[index] = expected + (peak - _REACH) / RATE
            patterns[index], known = wide[peak:][: 2 * HALF + 1], (time, lags[index])
    return Windows(seconds, times, lags, patterns)


def _correlation(
    first: Mono, other: Mono, start: float, seconds: float, lag: float, drift: float
) -> np.ndarray:
    """Return a window's correlation within HALF + _REACH samples of the lag at its centre."""
    count, margin = int(seconds * RATE), HALF + _REACH
    there = start + seconds / 2 + lag - (seconds / 2 + margin / RATE) * (1 + drift)
    around = other.whitened(there, count + 2 * margin, RATE, drift)
    return correlate(first.whitened(start, count, RATE), around) / np.float32(np.sqrt(count))


def compare(windows: Windows) -> Pairs:
    """Find for every two windows the shift at which their patterns are most alike."""
    heard = windows.heard()
    whole = windows.patterns[heard]
    echoes = whole.clip(-_STRONGEST_ECHO, _STRONGEST_ECHO)
    echoes[:, HALF - _DIRECT : HALF + _DIRECT + 1] = 0
    size = scipy.fft.next_fast_len(2 * HALF + _SHIFT + 1, real=True)
    unit = np.array(
        [each / (np.linalg.norm(each, axis=1)[:, None] + 1) for each in (echoes, whole)]
    )
    spectra = scipy.fft.rfft(unit, size)
    omega = (2 * np.pi * scipy.fft.rfftfreq(size)).astype(np.float32)
    reach = np.r_[-_SHIFT : _SHIFT + 1]
    shifts, scores, alike = np.zeros((3, len(heard), len(heard)))
    for late in range(1, len(heard)):
        of_echoes, of_whole = spectra[:, :late].conj() * spectra[:, late, None]
        cross = of_echoes + np.float32(_DIRECT_WEIGHT) * of_whole
        shift = reach[scipy.fft.irfft(cross, size)[:, reach].argmax(axis=1)].astype(np.float32)
        for _ in range(2):  # Newton's steps to the peak between the samples
            turns = np.exp(1j * shift[:, None] * omega)
            turned = cross * turns
            shift -= np.clip(turned.imag @ omega / (abs(turned.real @ omega**2) + 1e-9), -0.5, 0.5)
        shifts[:late, late] = shift
        scores[:late, late] = turned.real.sum(axis=1) * 2 / size
        alike[:late, late] = (of_echoes * turns).real.sum(axis=1) * 2 / size
    alike += alike.T
    best = alike.max(axis=1, initial=0)
    lags = windows.lags[heard]
    return Pairs(
        times=windows.times[heard],
        change=lags - lags[:, None] + (shifts - shifts.T) / RATE,
        # Cubes keep the many pairs of different talkers from outvoting those of one.
        weight=(scores + scores.T).clip(min=0) ** 3,
        same_talker=alike > np.maximum(_ALIKE, _AS_ALIKE * np.sqrt(np.outer(best, best))),
    )
