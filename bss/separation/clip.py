"""Separating a clip that fits in memory by one of the methods for rooms."""

from dataclasses import dataclass

import numpy as np

from bss.dsp.resample import fit_length, resample
from bss.dsp.signal import Progress, part
from bss.dsp.stft import window_size
from bss.separation import classic, cluster, refit, room, treble
from bss.separation.placement import Estimate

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


def separate_clip(audio: np.ndarray, rate: int, plan: Plan, progress: Progress) -> Estimate:
    """Separate screened float32 (samples, channels) audio of any level and rate."""
    level = np.sqrt(np.mean(np.square(audio, dtype=float)))
    audio = audio / np.float32(level)
    seconds = len(audio) / rate
    window = plan.window or room.first_window(seconds)
    search_rate = rate if plan.method in classic.METHODS else min(rate, RATE)
    low, size = resample(audio, rate, search_rate), window_size(window, search_rate)
    searching = part(progress, 0, 0.9)

    if plan.method == "room":
        found = room.separate(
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
