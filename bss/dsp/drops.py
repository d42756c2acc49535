"""Finding where a recorder dropped samples, and how many."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from bss.dsp.following import ALIKE, HALF, HEARD, RATE, Window, advanced, echoes, likeness, summed
from bss.dsp.listening import Ear, correlate, summit

_LEAST = 3  # samples at the windows' rate; a smaller move cannot be told from a talker's


def with_small_drops(windows: list[Window]) -> list[Window]:
    """Return the windows with their lags moved wherever all patterns move together for good."""
    for _ in windows:
        moves = [(*_move(windows, split), split) for split in range(1, len(windows))]
        score, shift, split = max(moves, default=(0, 0, 0))
        if not score:
            break
        windows = windows[:split] + [_moved(window, shift) for window in windows[split:]]
    return windows


def _moved(window: Window, samples: float) -> Window:
    lag, jump = window.lag + samples / RATE, window.jump + samples / RATE
    return replace(window, lag=lag, jump=jump, pattern=advanced(window.pattern, samples))


def _move(windows: list[Window], split: int) -> tuple[float, float]:
    """Return how surely, or 0, and by how many samples the pattern moves between two windows."""
    before, after = summed(windows[:split][-6:]), summed(windows[split:][:6])
    if min(np.abs(before).max(), np.abs(after).max()) < HEARD:
        return 0, 0
    whole = likeness(before, np.pad(after, HALF))
    column = int(whole.argmax())
    in_place = whole[HALF - _LEAST + 1 : HALF + _LEAST].max()
    if whole[column] <= in_place:
        return 0, 0
    early, late = echoes(before), echoes(after)
    alike = likeness(early, np.pad(late, HALF))[column]
    # Chance alone gives a pattern unit variance, which limits how alike two can be.
    clarity = np.sqrt(np.prod([max(1 - 0.9 / np.mean(rest**2), 0.1) for rest in (early, late)]))
    if alike < max(ALIKE, 0.6 * clarity):
        return 0, 0
    # A talker who is heard at one lag on both sides, however far away, shows that none was lost.
    early, late = echoes(summed(windows[:split])), echoes(summed(windows[split:]))
    if early @ late > 0.7 * alike * np.linalg.norm(early) * np.linalg.norm(late):
        return 0, 0
    return float(whole[column] - in_place), summit(whole, column) - HALF


def find_jumps(
    first: Ear, other: Ear, windows: list[Window], seconds: float, drift: float
) -> list[tuple[float, float]]:
    """Return the time and size of each change in the windows' `jump`."""
    jumps = []
    clear = np.median([window.strength for window in windows]) / 2
    for index, (before, after) in enumerate(pairwise(windows)):
        if before.jump == after.jump:
            continue
        # A window with little sound, or with the drop in it, may have the wrong side's lag.
        early = [w for w in windows[: index + 1] if w.jump == before.jump and w.strength > clear]
        late = [w for w in windows[index + 1 :] if w.jump == after.jump and w.strength > clear]
        sides = (early or [before])[-3:][0], (late or [after])[:3][-1]
        time = _moment(first, other, sides, summed(windows), seconds, drift)
        jumps.append((time, after.jump - before.jump))
    return sorted(jumps)


def _moment(
    first: Ear,
    other: Ear,
    sides: tuple[Window, Window],
    pattern: np.ndarray,
    seconds: float,
    drift: float,
) -> float:
    """Return the time in the first recording up to which the earlier window's lag holds."""
    before, after = sides
    missing = max(before.jump - after.jump, 0)
    start, stop = before.time - seconds / 2, after.time + seconds / 2 - missing
    moment, best, total = start, 0.0, 0.0
    for time in np.arange(start, stop, 16).tolist():
        count = int(min(16, stop - time) * RATE) + 1
        fits = []
        for window, now in ((before, time), (after, time + missing)):
            there = now + window.lag + drift * (now - window.time) - HALF / RATE
            heard = correlate(pattern, other.white(there, count + 2 * HALF, RATE, drift))
            fits.append(heard * first.white(now, count, RATE))
        lead = total + np.cumsum(fits[0] - fits[1], dtype=float)
        if lead.max() > best:
            moment, best = time + int(lead.argmax()) / RATE, lead.max()
        total = lead[-1]
    return float(moment)
