"""The room recipe, on a clip that fits in memory. docs/method.md explains it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bss.kernels import tiles
from bss.separation.placement import Estimate, microphones_for
from bss.separation.room import counting, crosstalk, demix, refit, rests
from bss.separation.room.kernels import normalise
from bss.signal.base import Progress, part
from bss.signal.grid import Grid
from bss.signal.stft import window_size

Array = np.ndarray
_COUNTING_CHANNELS = 8  # dimensions in which sources are first looked for, if no number is given


def first_window(seconds: float) -> float:
    """Return the window for the blind search: long enough for a room, if the clip allows."""
    return min(0.256, 0.09 * seconds**0.5, seconds / 10)


def _search(
    audio: Array, rate: float, size: int, sources: int | None, sweeps: int, progress: Progress
) -> Estimate:
    """Return a first estimate of every source found, and of at least `sources`."""
    grid = Grid(len(audio), size)
    x = grid.analyse(audio)
    # A few spare dimensions soak up echoes and noise; more only fit chance, and cost their cube.
    spare = 1 if grid.frames < 80 else 2
    channels = min(audio.shape[1], sources + spare if sources else _COUNTING_CHANNELS)
    y = demix.demix(x, channels, sweeps, part(progress, 0, 0.8))
    chosen = counting.choose(x, y, sources, size / rate)
    full = len(chosen) == channels < audio.shape[1]
    if full or (grid.frames < 120 and len(chosen) + spare < channels):
        channels = audio.shape[1] if full else len(chosen) + spare
        y = demix.demix(x, channels, sweeps, part(progress, 0.8, 1))
        chosen = counting.choose(x, y, len(chosen), size / rate)
    dry = tiles.rows(y, chosen)
    normalise(dry)
    filters = refit.room_filters(x, dry, refit.most_taps(dry, 8))
    levels = refit.levels(filters, dry)
    microphones = microphones_for(levels)
    return Estimate(refit.deliver(x, grid, filters, dry, microphones), levels, microphones)


def refit_windows(seconds: float, channels: int, sources: int) -> list[float]:
    """Return the refits' windows. Longer ones hold more of the room but leave fewer frames."""
    supported = 0.134 * seconds**0.75
    if channels > sources:
        return [min(0.768, 0.7 * supported if seconds > 4 else supported)]
    longest = min(1.024, supported * (1.35 if channels == 2 and seconds > 7 else 1))
    return [0.512, longest] if longest > 0.6 else [longest]


def finish(
    audio: Array,
    rate: float,
    estimate: Array,
    microphones: Sequence[int],
    window: float,
    *,
    lowest: float = 0,
    steps: int = 3,
) -> Array:
    """Make the last refit, from `lowest` Hz up, and then cancel crosstalk in so many steps."""
    seconds = len(audio) / rate
    share = window_size(first_window(seconds) / 2, rate)
    out = refit.improve(audio, rate, estimate, microphones, window, lowest=lowest, share=share)
    if seconds < 4:  # with so few gaps, a leak cannot be told from chance
        return out
    long = Grid.timed(len(audio), rate, window, lowest=lowest)
    short = Grid.timed(len(audio), rate, 0.064, overlap=2, lowest=lowest)
    together = len(set(microphones)) == 1
    out = crosstalk.cancel(out, long, short, together, steps)
    return rests.hush(out, Grid(len(audio), share, 2), rate) if together else out


def separate(
    audio: Array,
    rate: float,
    sources: int | None,
    window: float | None,
    sweeps: int | None,
    progress: Progress,
) -> Estimate:
    """Separate (samples, channels) audio of about unit power, at a rate of up to 16 kHz.

    Sources come surest first. There may be more than were asked for: the others must be
    separated too if they are to be left out.
    """
    length, channels = audio.shape
    seconds = length / rate
    size = window_size(window or first_window(seconds), rate)
    estimate = _search(audio, rate, size, sources, sweeps or demix.SWEEPS, part(progress, 0, 0.6))
    out, microphones = estimate.sources, estimate.microphones
    if out.shape[1] == 1:
        return estimate
    *earlier, longest = refit_windows(seconds, channels, out.shape[1])
    for longer in earlier:
        out = refit.improve(audio, rate, out, microphones, longer)
    progress(0.7)
    return replace(estimate, sources=finish(audio, rate, out, microphones, longest))
