"""Separating a clip that fits in memory by one of the methods for rooms."""

from dataclasses import dataclass

import numpy as np

from bss.separation.placement import MOST_SOURCES, Estimate
from bss.separation.room import classic, cluster, recipe, refit, treble
from bss.separation.room.kernels import normalise
from bss.signal.base import Progress, part
from bss.signal.grid import Grid
from bss.signal.resample import fit_length, resample
from bss.signal.stft import window_size

METHODS = ("room", "cluster", *classic.METHODS)
RATE = 16000  # the blind search runs at this rate or below, and `treble` does the rest


@dataclass(frozen=True)
class Plan:
    """What the caller asked for. None leaves the choice to the method."""

    method: str
    sources: int | None = None
    iterations: int | None = None
    window: float | None = None  # seconds
    dereverb: bool = False


def _most_telling(audio: np.ndarray, count: int) -> list[int]:
    """Return the first channel, then each time the one that those before it explain least."""
    slopes = np.diff(audio, axis=0)  # or the bass, alike everywhere, would decide
    gram = (slopes.T @ slopes).astype(float)
    power, chosen = np.diag(gram) + 1e-30, [0]
    while len(chosen) < count:
        last = gram[chosen[-1]].copy()
        gram -= np.outer(last, last) / (last[chosen[-1]] + 1e-9 * power[chosen[-1]])
        unexplained = np.diag(gram) / power
        unexplained[chosen] = -1
        chosen.append(int(unexplained.argmax()))
    return sorted(chosen)


def _separate_many(audio: np.ndarray, rate: int, plan: Plan, progress: Progress) -> Estimate:
    """Separate from some of the channels, since time and memory grow with their square."""
    used = _most_telling(audio, MOST_SOURCES)
    found = separate_clip(audio[:, used], rate, plan, progress)
    grid = Grid.timed(len(audio), rate, recipe.first_window(len(audio) / rate), overlap=2)
    y = grid.analyse(found.sources / np.abs(found.sources).max())
    normalise(y)
    groups = np.array_split(audio / np.abs(audio).max(), audio.shape[1] // 8, axis=1)
    levels = [refit.levels(refit.room_filters(grid.analyse(group), y, 1), y) for group in groups]
    return Estimate(found.sources, np.vstack(levels), tuple(used[m] for m in found.microphones))


def separate_clip(audio: np.ndarray, rate: int, plan: Plan, progress: Progress) -> Estimate:
    """Separate screened float32 (samples, channels) audio of any level and rate."""
    if audio.shape[1] > MOST_SOURCES:
        return _separate_many(audio, rate, plan, progress)
    level = np.sqrt(np.mean(np.square(audio, dtype=float)))
    audio = audio / np.float32(level)
    seconds = len(audio) / rate
    window = plan.window or recipe.first_window(seconds)
    search_rate = rate if plan.method in classic.METHODS else min(rate, RATE)
    low, size = resample(audio, rate, search_rate), window_size(window, search_rate)
    searching = part(progress, 0, 0.9)

    if plan.method == "room":
        found = recipe.separate(
            low, search_rate, plan.sources, plan.window, plan.iterations, searching
        )
    elif plan.method == "cluster":
        sources = plan.sources or audio.shape[1]
        found = cluster.separate(low, size, sources, plan.iterations or cluster.SWEEPS, searching)
    else:
        sweeps = plan.iterations or 50
        found = classic.separate(low, size, plan.method, plan.sources, sweeps, rate, searching)

    out = found.sources
    if plan.dereverb:
        out = refit.dereverberate(out, low, window_size(min(0.128, seconds / 16), search_rate))
    if search_rate < rate:
        high = audio - fit_length(resample(low, search_rate, rate), len(audio))
        above = treble.separate(high, rate, out, search_rate, found.microphones)
        out = fit_length(resample(out, search_rate, rate), len(audio)) + above
    kept = slice(plan.sources)
    return Estimate(
        out[:, kept] * np.float32(level), found.levels[:, kept], found.microphones[kept]
    )
