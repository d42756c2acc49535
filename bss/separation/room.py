"""The room recipe, on a clip that fits in memory. docs/method.md explains it."""

from dataclasses import replace

import numpy as np

from bss.dsp import linalg, tiles
from bss.dsp.signal import Progress, part
from bss.dsp.stft import window_size
from bss.dsp.tiles import Grid
from bss.separation import counting, crosstalk, demix, refit
from bss.separation.kernels import normalise
from bss.separation.placement import MOST_SOURCES, Estimate, microphones_for

Array = np.ndarray
_USUAL_CHANNELS = 8  # the search is cubic in channels, and more than these add little


def first_window(seconds: float) -> float:
    """Return the window for the blind search: long enough for a room, if the clip allows."""
    return min(0.256, 0.09 * seconds**0.5, seconds / 10)


def _deliver(
    audio: Array, grid: Grid, filters: Array, dry: Array, microphones: tuple[int, ...], size: int
) -> Array:
    """Stages 3 and 4: give dry sources their room back and share out the rest."""

    def all_at(m: int) -> Array:
        return refit.complete(grid.synthesise(refit.images(filters, dry, m)), audio[:, [m]], size)

    return refit.at_microphones(microphones, all_at)


def _search(
    audio: Array, rate: float, size: int, sources: int | None, sweeps: int, progress: Progress
) -> Estimate:
    """Return a first estimate of every source found, and of at least `sources`."""
    grid = Grid(len(audio), size)
    x = grid.analyse(audio)
    for channels in (max(_USUAL_CHANNELS, sources or 0), MOST_SOURCES):
        y = demix.demix(x, channels, sweeps, progress)
        chosen = counting.choose(x, y, sources, size / rate)
        if sources or len(chosen) < channels or channels >= audio.shape[1]:
            break
    dry = tiles.rows(y, chosen)
    normalise(dry)
    filters = refit.room_filters(x, dry, max(2, min(8, grid.frames // (6 * len(chosen)))))
    levels = refit.levels(filters, dry)
    microphones = microphones_for(levels)
    return Estimate(
        _deliver(audio, grid, filters, dry, microphones, size // 2), levels, microphones
    )


def _refit(
    audio: Array, rate: float, estimate: Estimate, window: float, share_size: int
) -> Estimate:
    """Stages 2 to 4."""
    grid = Grid(len(audio), window_size(window, rate))
    x, sources = grid.analyse(audio), estimate.sources.shape[1]
    channels = min(MOST_SOURCES, max(sources, grid.frames // 8))
    white = linalg.whiten(x, channels)
    # Spare channels could cancel a source with the frame that overlaps it most.
    past = [2] if white.shape[1] > sources else [1]
    if window < 0.6 and white.shape[1] == 2 and grid.frames > 60:
        past = [1, 2]
    dry = refit.beamform(white, grid.analyse(estimate.sources), past)
    normalise(dry)
    filters = refit.room_filters(x, dry, 2 if window > 0.6 else 2 + len(past))
    return replace(
        estimate, sources=_deliver(audio, grid, filters, dry, estimate.microphones, share_size)
    )


def _refit_windows(seconds: float, channels: int, sources: int) -> list[float]:
    """Return the refits' windows. Longer ones hold more of the room but leave fewer frames."""
    supported = 0.134 * seconds**0.75
    if channels > sources:
        return [min(0.768, 0.7 * supported if seconds > 4 else supported)]
    longest = min(1.024, supported * (1.35 if channels == 2 and seconds > 7 else 1))
    return [0.512, longest] if longest > 0.6 else [longest]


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
    found = estimate.sources.shape[1]
    if found == 1:
        return estimate
    for longer in _refit_windows(seconds, channels, found):
        estimate = _refit(audio, rate, estimate, longer, size // 2)
    progress(0.8)
    if seconds < 6:  # too few gaps to tell a leak from chance
        return estimate
    long, short = Grid(length, window_size(longer, rate)), Grid(length, window_size(0.064, rate), 2)
    together = len(set(estimate.microphones)) == 1
    return replace(estimate, sources=crosstalk.cancel(estimate.sources, long, short, together))
