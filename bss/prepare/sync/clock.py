"""How one recorder's time maps onto another's."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from bss.prepare.correlation import ACOUSTIC, SIGNIFICANT, Mono, refine_peak
from bss.prepare.sync.curve import Curve, doubt, fit_curve
from bss.prepare.sync.drift import FRAME_SECONDS, fit_lags, ratios, search_drift
from bss.prepare.sync.drops import moment_of_drop
from bss.prepare.sync.offset import best_match, find_matches
from bss.prepare.sync.windows import HALF, LEAP, RATE, Pairs, Windows, compare, track
from bss.signal.warp import Piece

# Most sound has its power below 1 kHz, where the search is quick and drift does not blur it.
_SEARCH_RATES = (2000, 8000)
_GUESS_SECONDS, _GUESS_FRAMES = 12, 64  # in which the whole range of drifts is tried
_FRAMES = 192  # on which the fit is made exact; the cost grows with their square
_SMEAR = 60e-6  # seconds of drift within a window that blur its pattern
# Seconds of lag that are put down to the distance between the microphones: in files of one length,
# which one device is likely to have made, and in others
_IN_STEP, _ON_A_TABLE = 0.012, 0.004
_HARMLESS = 25e-6  # seconds of slip over a whole recording, a tenth of a period at 4 kHz
_LEAST_DRIFT = 0.1e-6  # over a long time, a talker who shifts in a chair looks like less than this
_WHOLE = 0.05  # samples; a shift this near to a whole number is one


@dataclass(frozen=True)
class Clock:
    """What the first recorder has at time t, the other has at t + constant + curve(t) seconds.

    The lag steps down where the other recorder dropped samples, and up where the first did.
    """

    constant: float = 0.0
    curve: Curve = field(default_factory=Curve)

    def lag(self, time: float) -> float:
        return float(self.constant + self.curve(np.array([time]))[0])

    def drift(self, time: float) -> float:
        """Return how much faster the other clock runs just after a time."""
        bends = self.curve.bends
        return float(self.curve.drift + bends[bends[:, 0] <= time, 1].sum())

    def time_of(self, there: float) -> float:
        """Return when the first recorder has what the other has at a time."""
        time = there - self.constant
        for _ in range(3 + len(self.curve.steps)):
            time = there - self.lag(time)
        return time

    def then(self, onward: "Clock") -> "Clock":
        """Return the clock of a third recorder, given its clock against the other."""
        steps, bends = (
            np.vstack([own, *[(self.time_of(time), amount) for time, amount in theirs]])
            for own, theirs in (
                (self.curve.steps, onward.curve.steps),
                (self.curve.bends, onward.curve.bends),
            )
        )
        curve = Curve((1 + self.curve.drift) * (1 + onward.curve.drift) - 1, steps, bends)
        return Clock(self.lag(0) + onward.lag(self.lag(0)) - Clock(0, curve).lag(0), curve)

    def pieces(self, rate: int, other_rate: int, start: int, stop: int) -> list[Piece]:
        """Return how to read the other recorder as samples `start` to `stop` of the first."""
        steps = self.curve.steps
        changes = np.round(rate * np.append(steps[:, 0], self.curve.bends[:, 0])).astype(int)
        pieces = []
        for since, until in pairwise(np.union1d([start, stop], changes.clip(start, stop)).tolist()):
            middle = (since + until) / 2 / rate
            # The other recorder has nothing for the time that it dropped.
            resumed = rate * (steps[:, 0] - steps[:, 1])[steps[:, 0] < middle]
            first, drift = round(resumed.max(initial=since)), self.drift(middle)
            position = (
                first / rate + self.lag(middle) + drift * (first / rate - middle)
            ) * other_rate
            step = (1 + drift) * other_rate / rate
            if step == 1 and abs(position - round(position)) < _WHOLE:
                position = round(position)
            pieces.append(Piece(first - start, until - start, position, step))
        return [piece for piece in pieces if piece.stop > piece.start]


def compare_clocks(first: Mono, other: Mono) -> Clock | None:
    """Measure the other recorder's clock against the first's; None if they share no sound."""
    for rate in _SEARCH_RATES:
        matches = find_matches(first, other, rate)
        if not len(matches.time):
            continue
        best = best_match(matches)
        start, stop = first.overlap(other, matches.lag[best])
        if stop - start < 1.5 * FRAME_SECONDS:
            continue
        start = max(start, min(matches.time[best] - _GUESS_SECONDS / 2, stop - _GUESS_SECONDS))
        times = _frames(first, start, min(stop, start + _GUESS_SECONDS), _GUESS_FRAMES)
        drift = search_drift(ratios(first, other, times, matches.lag[best] + 0 * times, 0), times)
        for _ in range(2):
            windows = track(first, other, matches, best, drift)
            pairs = compare(windows)
            curve, guess = fit_curve(pairs, drift), drift
            drift = Clock(0, curve).drift(matches.time[best])
            if abs(drift - guess) * windows.seconds < _SMEAR:
                break
        clock = Clock(float(np.median(windows.lags - curve(windows.times))), curve)
        if np.abs(_pattern(clock, windows)).max() > SIGNIFICANT:
            return _finished(first, other, clock, windows, pairs)
    return None


def _frames(first: Mono, start: float, stop: float, most: int) -> np.ndarray:
    """Return the starts of frames that overlap by a third at most."""
    hop = FRAME_SECONDS * 2 / 3
    return first.stretches_with_sound(start, stop - FRAME_SECONDS + hop, hop, most)


def _pattern(clock: Clock, windows: Windows) -> np.ndarray:
    return windows.summed(clock.constant + clock.curve(windows.times))


def _finished(first: Mono, other: Mono, clock: Clock, windows: Windows, pairs: Pairs) -> Clock:
    """Make a clock exact to a small part of a sample, and drop a drift that is in doubt."""
    start, stop = windows.times[[0, -1]] + np.array([-0.5, 0.5]) * windows.seconds
    pattern = _pattern(clock, windows)
    curve = replace(clock.curve, steps=_timed_steps(first, other, clock, windows, pattern))
    frames = _frames(first, start, stop, _FRAMES)
    centres = frames + FRAME_SECONDS / 2
    drifts = np.array([clock.drift(time) for time in centres])
    lags = clock.constant + curve(centres) - drifts * FRAME_SECONDS / 2
    basis = curve.basis(centres)
    exact = curve.moved(fit_lags(ratios(first, other, frames, lags, drifts), basis))

    seconds = stop - start
    feigned = doubt(clock.curve, pairs, seconds) * (1 + len(curve.bends))
    slip = min(np.ptp(each.smooth()(np.linspace(start, stop))) for each in (curve, exact))
    if slip < max(_HARMLESS, _LEAST_DRIFT * seconds, feigned):
        exact = Curve(steps=exact.steps)
    clock = Clock(clock.constant + float(np.mean(curve(centres) - exact(centres))), exact)

    direct, arrivals = _direct_sound(clock, windows, pattern)
    if exact.drift or len(exact.bends):
        return Clock(direct, exact)
    in_step = abs(direct) < _ON_A_TABLE
    if (first.shape, first.rate) == (other.shape, other.rate) and abs(direct) < ACOUSTIC:
        in_step |= min(arrivals) < _IN_STEP and max(arrivals) > -_IN_STEP
    # Without drift, samples are moved and not resampled.
    exact.steps[:, 1] = np.round(exact.steps[:, 1] * other.rate) / other.rate
    return Clock(0.0 if in_step else round(direct * other.rate) / other.rate, exact)


def _timed_steps(
    first: Mono, other: Mono, clock: Clock, windows: Windows, pattern: np.ndarray
) -> np.ndarray:
    """Return a clock's steps, which lie between windows, at their exact times and in order."""
    steps: list[list[float]] = []
    for time, size in sorted(clock.curve.steps.tolist()):
        # A window beside the step may have the drop in it, or only another talker.
        near = np.searchsorted(windows.times, time) + np.array([-3, 2])
        since, until = windows.times[near.clip(0, len(windows.times) - 1)]
        lag, drift = clock.lag(time) - clock.drift(time) * (time - since), clock.drift(time)
        between = since, until + windows.seconds / 2
        moment = moment_of_drop(first, other, pattern, between, lag, size, drift)
        if steps and moment < steps[-1][0] + windows.seconds:  # the window between them was wrong
            steps[-1][1] += size
        elif moment < windows.times[-1]:
            steps.append([moment, size])
    return np.reshape(steps, (-1, 2))


def _direct_sound(clock: Clock, windows: Windows, pattern: np.ndarray) -> tuple[float, list[float]]:
    """Return the constant that lines up the direct sound, and those of all strong arrivals."""
    strength, heard = np.abs(pattern), windows.heard()
    direct = clock.constant + (refine_peak(pattern, int(strength.argmax())) - HALF) / RATE
    arrivals = clock.constant + (np.flatnonzero(strength > strength.max() / 3) - HALF) / RATE
    # Recorders that are apart each hear their own talker first, and the truth lies between.
    peaks = np.sort(windows.lags[heard] - clock.curve(windows.times[heard]))
    peaks = peaks[len(peaks) // 10 : len(peaks) - len(peaks) // 10]  # a reflection may be strongest
    if len(peaks) and _ON_A_TABLE < np.ptp(peaks) < LEAP:
        direct = float(peaks[0] + peaks[-1]) / 2
    return direct, [direct, *arrivals]
