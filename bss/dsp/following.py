"""Following the lag between two recorders through a recording, across dropped samples.

The correlation of two recorders over a few seconds has a peak for the direct sound, and around
it a pattern of echoes that belongs to the talker's place in the room. Another talker has another
pattern, while dropped samples move the same pattern to another lag.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from bss.dsp.listening import ACOUSTIC, Ear, correlate, summit
from bss.dsp.offset import Matches

RATE = 8000
HALF = 1024  # samples of a pattern on either side of its lag
SLOPE_SECONDS = 30  # over longer than this, the windows' lags give the drift well

_REACH = 2048  # samples by which a pattern is sought around the expected lag
_WINDOWS = 160
_REMEMBERED = 32
_HEARD = 7.0  # a correlation peak, in standard deviations of chance, that is no accident
_ALIKE = 0.18  # correlation between two patterns of echoes that is no accident


@dataclass(frozen=True)
class Window:
    """What was found in a stretch that is centred on `time` in the first recording."""

    time: float
    lag: float
    jump: float  # the part of the lag that is owed to dropped samples
    pattern: np.ndarray  # correlation around the lag, in standard deviations of chance

    @property
    def strength(self) -> float:
        return float(np.abs(self.pattern).max())


def follow(
    first: Ear, other: Ear, matches: Matches, time: float, lag: float, drift: float
) -> tuple[list[Window], float]:
    """Walk both ways from a moment of known lag. Return windows in order, and their duration."""
    start, stop = max(0, -lag), min(first.seconds, other.seconds - lag)
    count = int(np.clip((stop - start) // 1, 1, _WINDOWS))
    seconds = min(3, (stop - start) / count)
    times = np.linspace(start + seconds / 2, stop - seconds / 2, count)
    windows: list[Window] = []
    for side in (times[times >= time], times[times < time][::-1]):
        last = windows[0] if windows else Window(time, lag, 0, np.zeros(1))
        for now in side:
            walker = _Step(first, other, now, seconds, drift)
            windows.append(walker.take(last, windows, matches))
            if windows[-1].strength > _HEARD:
                last = windows[-1]
                drift = _steady_drift(windows, drift)
    return sorted(windows, key=lambda window: window.time), seconds


def summed(windows: list[Window]) -> np.ndarray:
    """Return the correlation of all the windows together, leaning on those that hold the most."""
    weights = np.array([max(window.strength - 4, 1) for window in windows])
    return weights @ np.array([window.pattern for window in windows]) / np.linalg.norm(weights)


@dataclass(frozen=True)
class _Step:
    first: Ear
    other: Ear
    time: float
    seconds: float
    drift: float

    def take(self, last: Window, known: list[Window], matches: Matches) -> Window:
        """Find the lag here, given the last window in which anything was heard."""
        expected = last.lag + self.drift * (self.time - last.time)
        jump, lag = last.jump, expected
        wide = self._correlation(lag)
        if np.abs(wide).max() < _HEARD and len(matches.time):
            rival = np.argmax(matches.score / (1 + np.abs(matches.time - self.time)) ** 2)
            far = matches.lag[rival] + self.drift * (self.time - matches.time[rival])
            if np.abs(there := self._correlation(far)).max() > 2 * _HEARD:
                lag, wide = far, there

        slack = 3e-4 + 3e-6 * abs(self.time - last.time)
        # The last window may straddle a drop, and would then match both of its sides.
        others = [window for window in known if window is not last or lag != expected]
        shift = _shift(wide, others, lag - expected, slack)
        if shift is None:
            lag, shift = expected, 0.0
        lag += shift / RATE
        if abs(lag - expected) > slack:
            jump += lag - expected
        return Window(self.time, lag, jump, _delayed(wide, -shift)[_REACH:-_REACH])

    def _correlation(self, lag: float) -> np.ndarray:
        count, margin = int(self.seconds * RATE), HALF + _REACH
        start = self.time - self.seconds / 2
        there = self.time + lag - (self.seconds / 2 + margin / RATE) * (1 + self.drift)
        around = self.other.white(there, count + 2 * margin, RATE, self.drift)
        return correlate(self.first.white(start, count, RATE), around) / np.float32(np.sqrt(count))


def _shift(wide: np.ndarray, known: list[Window], moved: float, slack: float) -> float | None:
    """Return the samples by which a correlation lies beside known patterns, if it can be told.

    moved: seconds by which its centre is from the expected lag.
    slack: seconds by which the expected lag may be wrong though nothing was dropped.
    """
    heard = [window.pattern for window in known if window.strength > _HEARD]
    peak = int(np.abs(wide).argmax())
    if not heard or abs(wide[peak]) < _HEARD:
        return None
    some = np.unique(np.linspace(0, len(heard) - 1, _REMEMBERED).round().astype(int))
    patterns = np.array(heard)[some]
    away = np.abs(np.arange(-_REACH, _REACH + 1) / RATE + moved)

    whole = _likeness(patterns, wide, peak)
    echoes = _likeness(np.array([_echoes(pattern) for pattern in patterns]), _echoes(wide), peak)
    alike = np.minimum(whole, echoes)
    votes = np.sum(np.maximum(alike, 0) ** 3, axis=0)
    in_place = np.where(away <= slack, votes, 0)
    column = int((in_place if in_place.max() > votes.max() / 3 else votes).argmax())
    row = alike[:, column].argmax()
    if alike[row, column] < _ALIKE:
        # Without echoes to go by, only a move that no change of talker explains is believed.
        row, column = divmod(int(whole.argmax()), whole.shape[1])
        if away[column] < 1.5 * ACOUSTIC or abs(wide[peak]) < 2 * _HEARD:
            return None
    return summit(whole[row], column) - _REACH


def _likeness(patterns: np.ndarray, wide: np.ndarray, peak: int) -> np.ndarray:
    """Return the correlation coefficient of each pattern with a correlation, at each shift."""
    energy = np.sum(wide[max(peak - HALF, 0) : peak + HALF] ** 2) * np.sum(patterns**2, axis=1)
    return correlate(patterns, wide) / np.sqrt(energy[:, None] + 1e-9)


def _echoes(pattern: np.ndarray) -> np.ndarray:
    """Return a correlation without its direct sound, and with its other peaks cut down."""
    peak = int(np.abs(pattern).argmax())
    echoes = pattern.clip(-4, 4)
    echoes[max(peak - 12, 0) : peak + 13] = 0
    return echoes


def _delayed(values: np.ndarray, samples: float) -> np.ndarray:
    size = scipy.fft.next_fast_len(len(values), real=True)
    turn = np.exp(-2j * np.pi * samples * scipy.fft.rfftfreq(size)).astype(np.complex64)
    return scipy.fft.irfft(scipy.fft.rfft(values, size) * turn, size)[: len(values)]


def _steady_drift(windows: list[Window], drift: float) -> float:
    """Return the slope of the lags, once they span long enough to improve on an estimate."""
    heard = [(w.time, w.lag - w.jump) for w in windows if w.strength > _HEARD]
    times, lags = np.array(heard).T
    return float(np.polyfit(times, lags, 1)[0]) if np.ptp(times) > SLOPE_SECONDS else drift


def locate_jump(
    first: Ear,
    other: Ear,
    before: Window,
    after: Window,
    pattern: np.ndarray,
    seconds: float,
    drift: float,
) -> float:
    """Return the moment of the first recording up to which the earlier window's lag holds."""
    missing = max(before.jump - after.jump, 0)
    start, stop = before.time - seconds / 2, after.time + seconds / 2 - missing
    moment, best, total = start, 0.0, 0.0
    for time in np.arange(start, stop, 16):
        count = int(min(16, stop - time) * RATE) + 1
        fits = []
        for window, now in ((before, time), (after, time + missing)):
            there = now + window.lag + drift * (now - window.time) - HALF / RATE
            heard = correlate(pattern, other.white(there, count + 2 * HALF, RATE, drift))
            fits.append(heard * first.white(now, count, RATE))
        lead = total + np.cumsum(fits[0] - fits[1], dtype=float)
        if lead.max() > best:
            moment, best = time + lead.argmax() / RATE, lead.max()
        total = lead[-1]
    return float(moment)
