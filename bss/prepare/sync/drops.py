"""Finding where a recorder dropped samples, and how many."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from bss.prepare.correlation import Mono, correlate, refine_peak
from bss.prepare.sync.following import (
    ALIKE,
    HALF,
    HEARD,
    RATE,
    Window,
    advanced,
    echoes,
    likeness,
    summed,
)

# Moves of the lag, in samples at the windows' rate
_LEAST = 3  # a smaller one cannot be told from a talker's turn of the head
_NEAR = 16  # the most that a change of talker gives within an array
_FAR = 160  # and between microphones 3.5 m apart


def with_small_drops(windows: list[Window]) -> list[Window]:
    """Return the windows with their lags moved wherever all patterns move together for good."""
    splits = list(range(1, len(windows)))
    while splits:
        moves = [(*_move(windows, at, width), at) for at, width in product(splits, (1, 2, 6))]
        score, shift, split = max(moves)
        if score <= 0:
            break
        windows = windows[:split] + [_moved(window, shift) for window in windows[split:]]
        # A window beside the split may have the drop in it, and would show it a second time.
        splits = [at for at in splits if abs(at - split) > 2]
    return windows


def _moved(window: Window, samples: float) -> Window:
    lag, jump = window.lag + samples / RATE, window.jump + samples / RATE
    return replace(window, lag=lag, jump=jump, pattern=advanced(window.pattern, samples))


def _move(windows: list[Window], split: int, width: int) -> tuple[float, float]:
    """Return how surely, or 0, and by how many samples the pattern moves between two windows."""
    before, after = summed(windows[:split][-width:]), summed(windows[split:][:width])
    if min(np.abs(before).max(), np.abs(after).max()) < HEARD:
        return 0, 0
    away = np.abs(np.arange(-HALF, HALF + 1))
    whole = likeness(before, np.pad(after, HALF))
    in_place = whole[away < _LEAST].max()
    if whole.max() <= in_place:
        return 0, 0
    early, late = echoes(before), echoes(after)
    alike = np.minimum(whole, likeness(early, np.pad(late, HALF)))
    # Chance alone gives a pattern unit variance, which limits how alike two can be.
    clarity = np.sqrt(np.prod([max(1 - 0.9 / np.mean(rest**2), 0.1) for rest in (early, late)]))
    # Talkers share many echoes at microphones that are close together, and few at distant ones.
    needed = np.where(away > _NEAR, 0.14, max(ALIKE, 0.6 * clarity) if width > 2 else 1)
    column = int(np.argmax(alike / needed))
    if alike[column] < needed[column]:
        column = int(whole.argmax())
        if away[column] < _FAR or whole[column] < 0.3:
            return 0, 0
    # A talker who is heard at one lag on both sides, however long apart, shows that none was lost.
    before, after = summed(windows[:split]), summed(windows[split:])
    if away[column] < _FAR:
        before, after = echoes(before), echoes(after)
    stayed = before @ after / np.linalg.norm(before) / np.linalg.norm(after)
    if stayed > 0.7 * (alike if away[column] < _FAR else whole / 2)[column]:
        return 0, 0
    return float(alike[column] + whole[column] - in_place), refine_peak(whole, column) - HALF


def find_jumps(
    first: Mono, other: Mono, windows: list[Window], seconds: float, drift: float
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
    first: Mono,
    other: Mono,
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
            heard = correlate(pattern, other.whitened(there, count + 2 * HALF, RATE, drift))
            fits.append(heard * first.whitened(now, count, RATE))
        lead = total + np.cumsum(fits[0] - fits[1], dtype=float)
        if lead.max() > best:
            moment, best = time + int(lead.argmax()) / RATE, lead.max()
        total = lead[-1]
    return float(moment)
