"""Following the lag between two recorders through a recording.

The correlation of two recorders over a few seconds has a peak for the direct sound, and around
it a pattern of echoes that belongs to the talker's place in the room. Another talker has another
pattern, while a change of lag moves the same pattern.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from bss.prepare.correlation import ACOUSTIC, Mono, correlate, refine_peak
from bss.prepare.sync.offset import Matches

RATE = 8000
HALF = 1024  # samples of a pattern on either side of its lag
SLOPE_SECONDS = 30  # over longer than this, the windows' lags give the drift well
LEAP = 1.5 * ACOUSTIC  # seconds of change in the lag that no change of talker explains
HEARD = 7.0  # a correlation peak, in standard deviations of chance, that is no accident
ALIKE = 0.2  # correlation between two patterns of echoes that is no accident

_REACH = 2048  # samples by which a pattern is sought around the expected lag
_WINDOWS = 160
_REMEMBERED = 32


@dataclass(frozen=True)
class Window:
    """What was found in a stretch that is centred on `time` in the first recording."""

    time: float
    lag: float
    jump: float  # the part of the lag that is owed to dropped samples
    pattern: np.ndarray  # correlation around the lag, in standard deviations of chance
    strength: float  # its peak


def follow(
    first: Mono, other: Mono, matches: Matches, time: float, lag: float, drift: float
) -> tuple[list[Window], float]:
    """Walk both ways from a moment of known lag. Return windows in order, and their duration.

    Leaps are followed. A smaller drop passes for a change of talker here, since one window cannot
    tell the two apart.
    """
    start, stop = max(0, -lag), min(first.seconds, other.seconds - lag)
    count = int(np.clip((stop - start) // 1, 1, _WINDOWS))
    seconds = min(3, (stop - start) / count)
    times = np.linspace(start + seconds / 2, stop - seconds / 2, count)
    windows: list[Window] = []
    for side in (times[times >= time], times[times < time][::-1]):
        last = windows[0] if windows else Window(time, lag, 0, np.zeros(0), 0)
        for now in side:
            windows.append(_Step(first, other, now, seconds, drift).take(last, windows, matches))
            if windows[-1].strength > HEARD:
                last = windows[-1]
                drift = _steady_drift(windows, drift)
    return sorted(windows, key=lambda window: window.time), seconds


def summed(windows: list[Window]) -> np.ndarray:
    """Return the correlation of all the windows together, leaning on those that hold the most."""
    weights = np.array([max(window.strength - 4, 1) for window in windows], np.float32)
    return weights @ np.array([window.pattern for window in windows]) / np.linalg.norm(weights)


def echoes(pattern: np.ndarray) -> np.ndarray:
    """Return a correlation without its direct sound, and with its other peaks cut down."""
    peak = int(np.abs(pattern).argmax())
    rest = pattern.clip(-4, 4)
    rest[max(peak - 12, 0) : peak + 13] = 0
    return rest


def likeness(patterns: np.ndarray, wide: np.ndarray) -> np.ndarray:
    """Return the correlation coefficient of each pattern with a wider one, at each shift."""
    running = np.cumsum(wide**2)
    energy = np.max(running[2 * HALF :] - running[: -2 * HALF]) * np.sum(patterns**2, axis=-1)
    return correlate(patterns, wide) / np.sqrt(energy[..., None] + 1e-9)


def advanced(values: np.ndarray, samples: float) -> np.ndarray:
    """Return a sequence moved earlier, around a circle."""
    size = scipy.fft.next_fast_len(len(values), real=True)
    turn = np.exp(2j * np.pi * samples * scipy.fft.rfftfreq(size)).astype(np.complex64)
    return scipy.fft.irfft(scipy.fft.rfft(values, size) * turn, size)[: len(values)]


@dataclass(frozen=True)
class _Step:
    first: Mono
    other: Mono
    time: float
    seconds: float
    drift: float

    def take(self, last: Window, known: list[Window], matches: Matches) -> Window:
        """Find the lag here, given the last window in which anything was heard."""
        lag = expected = last.lag + self.drift * (self.time - last.time)
        here = wide = self._correlation(lag)
        if np.abs(here).max() < HEARD:
            rival = np.argmax(matches.score / (1 + np.abs(matches.time - self.time)) ** 2)
            far = matches.lag[rival] + self.drift * (self.time - matches.time[rival])
            if np.abs(there := self._correlation(far)).max() > 1.2 * HEARD:
                lag, wide = far, there

        slack = 1.5e-4 + 3e-6 * abs(self.time - last.time)
        shift = _shift(wide, known, lag - expected, slack)
        if shift is None:
            lag, shift, wide = expected, 0.0, here
        lag += shift / RATE
        jump = last.jump + (lag - expected if abs(lag - expected) > LEAP / 2 else 0)
        pattern = advanced(wide, shift)[_REACH:-_REACH]
        return Window(self.time, lag, jump, pattern, float(np.abs(pattern).max()))

    def _correlation(self, lag: float) -> np.ndarray:
        count, margin = int(self.seconds * RATE), HALF + _REACH
        start = self.time - self.seconds / 2
        there = self.time + lag - (self.seconds / 2 + margin / RATE) * (1 + self.drift)
        around = self.other.whitened(there, count + 2 * margin, RATE, self.drift)
        return correlate(self.first.whitened(start, count, RATE), around) / np.float32(
            np.sqrt(count)
        )


def _shift(wide: np.ndarray, known: list[Window], moved: float, slack: float) -> float | None:
    """Return the samples by which a correlation lies beside known patterns, if it can be told.

    moved: seconds by which its centre is from the expected lag.
    slack: seconds by which the expected lag may be wrong though nothing was dropped.
    """
    heard = [window.pattern for window in known if window.strength > HEARD]
    peak = int(np.abs(wide).argmax())
    if not heard or abs(wide[peak]) < HEARD:
        return None
    some = np.unique(np.linspace(0, len(heard) - 1, _REMEMBERED).round().astype(int))
    patterns = np.array([heard[index] for index in some])
    away = np.abs(np.arange(-_REACH, _REACH + 1) / RATE + moved)
    alike = likeness(patterns, wide)

    usual = np.abs(np.abs(patterns).argmax(axis=1) + _REACH - peak - moved * RATE) / RATE
    if np.median(usual) > LEAP and abs(wide[peak]) > 1.2 * HEARD:
        row, column = divmod(int(np.where(away > LEAP / 2, alike, 0).argmax()), alike.shape[1])
        if alike[row, column] > np.median(alike[:, away <= slack].max(axis=1, initial=0)):
            return refine_peak(alike[row], column) - _REACH
    fits = np.minimum(alike, likeness(np.array([echoes(row) for row in patterns]), echoes(wide)))
    fits[:, away > slack] = 0
    row, column = divmod(int(fits.argmax()), alike.shape[1])
    # Neighbouring talkers share some echoes, but much less than a talker does with itself.
    sure = fits[row, column] > ALIKE and alike[row, column] > 0.6
    return refine_peak(alike[row], column) - _REACH if sure else None


def _steady_drift(windows: list[Window], drift: float) -> float:
    """Return the slope of the lags, once they span long enough to improve on an estimate."""
    times, lags = np.array([(w.time, w.lag - w.jump) for w in windows if w.strength > HEARD]).T
    return float(np.polyfit(times, lags, 1)[0]) if np.ptp(times) > SLOPE_SECONDS else drift
