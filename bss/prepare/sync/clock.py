"""How one recorder's time maps onto another's."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bss.prepare.correlation import ACOUSTIC, Mono, refine_peak
from bss.prepare.sync.drift import (
    FRAME_SECONDS,
    Ratios,
    agreement,
    drift_error,
    fit_lags,
    ratios,
    search_drift,
)
from bss.prepare.sync.drops import find_jumps, with_small_drops
from bss.prepare.sync.following import HALF, LEAP, RATE, SLOPE_SECONDS, Window, follow, summed
from bss.prepare.sync.offset import best_match, find_matches
from bss.signal.warp import Piece

_SHARED = 8.0  # correlation, in standard deviations of chance, that proves sound in common
_IN_STEP = 0.012  # seconds of lag that are put down to the distance between the microphones
_SLIP = 25e-6  # seconds of slip over a whole recording that do no harm
_LEAST_DRIFT = 0.1e-6  # over a long time, a talker who shifts in a chair looks like less than this
_KNOT_SECONDS = 300


@dataclass(frozen=True)
class Clock:
    """What the first recorder has at time t, the other has at t plus a lag.

    The lag runs straight from knot to knot, and changes at once at each jump: down where the
    other recorder dropped samples, up where the first did.
    """

    knots: np.ndarray  # seconds, from 0 to the end of the first recording
    lags: np.ndarray
    jumps: tuple[tuple[float, float], ...] = ()  # (time, size), in order

    @property
    def drift(self) -> float:
        return float((self.lags[-1] - self.lags[0]) / self.knots[-1])

    def pieces(self, rate: int, other_rate: int) -> list[Piece]:
        """Return how to read the other recorder on the first's timeline."""
        pieces = []
        for start, stop in pairwise(np.union1d(self.knots, [time for time, _ in self.jumps])):
            early, late = np.interp([start, stop], self.knots, self.lags)
            slope = (late - early) / (stop - start)
            past = [(time, size) for time, size in self.jumps if time <= start]
            first = round(rate * max([start] + [time - size for time, size in past]))
            lag = early + slope * (first / rate - start) + sum(size for _, size in past)
            position, step = (first / rate + lag) * other_rate, (1 + slope) * other_rate / rate
            if step == 1 and abs(position - round(position)) < 0.05:
                position = round(position)
            pieces.append(Piece(first, round(rate * stop), position, step))
        return [piece for piece in pieces if piece.stop > piece.start]


def compare_clocks(first: Mono, other: Mono) -> Clock | None:
    """Measure the other recorder's clock against the first's; None if they share no sound."""
    # Most sound has its power below 1 kHz, where the search is quick and drift does not blur it.
    for rate in (2000, 8000):
        matches = find_matches(first, other, rate)
        if not len(matches.time):
            continue
        best = best_match(matches)
        time, lag = matches.time[best], matches.lag[best]
        start, stop = max(0, -lag), min(first.seconds, other.seconds - lag)
        if stop - start < 1.5 * FRAME_SECONDS:
            continue
        start = max(start, min(time - 6, stop - 12))
        times = _frames(start, min(stop, start + 12), 64)
        drift = search_drift(ratios(first, other, times, np.full_like(times, lag), 0), times)
        windows, seconds = follow(first, other, matches, time, lag, drift)
        if np.abs(summed(windows)).max() > _SHARED:
            return _fit(first, other, with_small_drops(windows), seconds, drift)
    return None


def _frames(start: float, stop: float, most: int) -> np.ndarray:
    count = int(np.clip((stop - start) / FRAME_SECONDS * 1.5, 2, most))
    return np.linspace(start, stop - FRAME_SECONDS, count)


def _fit(first: Mono, other: Mono, windows: list[Window], seconds: float, drift: float) -> Clock:
    """Turn the windows' lags into a clock that is exact to a small part of a sample."""
    times, lags = np.array([(w.time, w.lag - w.jump + windows[0].jump) for w in windows]).T
    if np.ptp(times) > SLOPE_SECONDS:
        drift = np.polyfit(times, lags, 1)[0]
    else:
        lags = np.mean(lags - drift * times) + drift * times
    moments, sizes = np.array(find_jumps(first, other, windows, seconds, drift)).reshape(-1, 2).T
    frames = _frames(times[0] - seconds / 2, times[-1] + seconds / 2, 192)
    steps = (frames[:, None] + FRAME_SECONDS / 2 > moments).astype(float)
    rough = np.interp(frames, times, lags - drift * times) + drift * frames
    found = ratios(first, other, frames, rough + steps @ sizes, drift)

    real = _real_jumps(found, steps, sizes)
    found = found.delayed(-steps @ (sizes * ~real))
    knots, lags, corrections = _curve(found, frames, rough, steps[:, real])
    sizes = sizes[real] + corrections

    pattern = np.abs(summed(windows))
    direct = (refine_peak(summed(windows), int(pattern.argmax())) - HALF) / RATE
    drift = (lags[-1] - lags[0]) / np.ptp(knots)
    ends = np.concatenate([[0], knots[1:-1], [first.seconds]])
    at_ends = np.interp(ends, knots, lags - drift * knots) + drift * ends + direct
    if not drift:
        arrivals = lags[0] + (np.flatnonzero(pattern > pattern.max() / 3) - HALF) / RATE
        in_step = abs(at_ends[0]) < ACOUSTIC and arrivals[0] < _IN_STEP and arrivals[-1] > -_IN_STEP
        at_ends[:] = 0 if in_step else round(at_ends[0] * other.rate) / other.rate
        sizes = np.round(sizes * other.rate) / other.rate
    return Clock(ends, at_ends, tuple(zip(moments[real].tolist(), sizes.tolist(), strict=True)))


def _real_jumps(found: Ratios, steps: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return a mask of the jumps that are too large for a change of talker, or aid agreement."""
    real = np.ones(len(sizes), bool)
    small = np.abs(sizes) < LEAP
    if small.any():
        best = agreement(found, np.zeros(len(steps)))
        for doubted in (small, *np.diag(small)[small]):
            without = agreement(found, -steps @ (sizes * (doubted | ~real)))
            if without > best:
                real, best = real & ~doubted, without
    return real


def _curve(
    found: Ratios, frames: np.ndarray, rough: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return knots, the lags at them, and what to add to each jump.

    The lag is constant, straight or bent: the simplest that the frames do not speak against.
    """

    def fit(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        knots = np.linspace(frames[0], frames[-1], count)
        hats = np.array([np.interp(frames, knots, row) for row in np.eye(count)]).T
        start = np.linalg.lstsq(hats, rough)[0]
        basis = np.hstack([hats, steps])
        change = fit_lags(found.delayed(hats @ start - rough), basis, np.zeros(basis.shape[1]))
        return knots, start + change[:count], change[count:]

    knots, lags, corrections = fit(2)
    seconds = np.ptp(frames)
    straightened = found.delayed(np.interp(frames, knots, lags) - rough + steps @ corrections)
    error = drift_error(straightened, frames)
    doubt = max(_SLIP, seconds * max(_LEAST_DRIFT, 2 * error))
    if np.abs(lags).max() < ACOUSTIC:
        # Files that start together mostly share a clock, and a short clip says little against it.
        doubt = max(doubt, 3.5 * seconds * error, 3e-4 / seconds**1.5)
    if np.ptp(lags) < doubt:
        return knots, np.full(2, lags.mean()), corrections
    if seconds > 2 * _KNOT_SECONDS:
        bent = fit(1 + int(seconds / _KNOT_SECONDS))
        if np.ptp(bent[1] - np.interp(bent[0], knots, lags)) > 2 * _SLIP:
            return bent
    return knots, lags, corrections
