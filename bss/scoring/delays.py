"""Finding by how much an estimate lags its reference."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import fft

from bss.errors import BssError
from bss.signal.tracks import Track

EXCERPT = 1 << 17  # samples of a track by which its delay is found
MAX_DELAY = 1 << 20
# Unrelated speech and music seldom reach this many standard deviations of the correlation.
CLEAR_PEAK = 12.0


def loudest_excerpts(tracks: Sequence[Track]) -> list[int | None]:
    """Return where each track's loudest excerpt starts, or None if all its samples are the same."""
    starts: list[int | None] = [None] * len(tracks)
    loudest = [0.0] * len(tracks)
    for start in range(0, max(map(len, tracks)), EXCERPT):
        for index, track in enumerate(tracks):
            if start >= len(track):
                continue
            samples = track.read(start, min(start + EXCERPT, len(track)))
            if not np.isfinite(samples).all():
                raise BssError(f"There are NaN or infinite samples in {track.name}; repair them.")
            loudness = np.abs(np.diff(samples)).sum()
            if loudness > loudest[index]:
                loudest[index], starts[index] = loudness, max(0, min(start, len(track) - EXCERPT))
    return starts


def find_delays(
    references: Sequence[Track], tracks: Sequence[Track], excerpts: Sequence[int]
) -> list[int]:
    """Return how many samples each track lags the reference it is most like; 0 if like none."""
    length = max(map(len, references))

    @lru_cache(len(references) if length <= MAX_DELAY else 0)
    def heard(index: int, first: int, last: int, size: int) -> np.ndarray:
        return _whitened(references[index].read(first, last), size).conj()

    delays = []
    for track, start in zip(tracks, excerpts, strict=True):
        first = max(0, min(start, length) - MAX_DELAY)
        last = min(length, start + EXCERPT + MAX_DELAY)
        excerpt = track.read(start, min(start + EXCERPT, len(track)))
        size = fft.next_fast_len(last - first + len(excerpt), real=True)
        spectrum = _whitened(excerpt, size)
        peaks = [(CLEAR_PEAK, 0)]
        for index in range(len(references)):
            match = np.abs(fft.irfft(heard(index, first, last, size) * spectrum, size))
            lag = int(match.argmax())
            height = match[lag] / max(np.sqrt(np.mean(match**2)), 1e-30)
            peaks.append((height, (lag if lag < len(excerpt) else lag - size) + start - first))
        delays.append(max(peaks)[1])
    return delays


def _whitened(samples: np.ndarray, size: int) -> np.ndarray:
    """Return a spectrum flat enough that a pitch period does not pass for a delay."""
    samples = samples - samples.mean()
    spectrum = fft.rfft((samples / (np.abs(samples).max() or 1)).astype(np.float32), size)
    level = np.abs(spectrum)
    # Bands that hold nothing stay quiet, or their rounding noise would outvote the rest.
    return spectrum * (1 / (level + 0.1 * level.mean() + 1e-30))
