"""Estimates laid over their references as the scores matched them, ready to draw or play."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from bss.errors import BssError
from bss.scoring.metrics import Comparison, Score, decibels
from bss.scoring.projection import TAPS, best_filter, correlate
from bss.signal.base import Progress, part
from bss.signal.tracks import Track, at_rate
from bss.views.overview import Overview, overview, rows_of

REFERENCE, ESTIMATE, RESIDUAL, TARGET, ERROR = range(5)  # the rows of `Pair.rows`
SDR_WINDOW = 0.5  # seconds, at the least
PAUSE_DB = 30.0  # below a source's mean power it counts as pausing, and has no SDR


@dataclass(frozen=True)
class _Moved:
    track: Track
    gain: float
    delay: int
    span: tuple[int, int]

    @property
    def shape(self) -> tuple[int, int]:
        return self.span[1], 1

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.span[1])
        block = self.track.read(start + self.delay, stop + self.delay) * self.gain
        block[: max(0, self.span[0] - start)] = 0
        return np.nan_to_num(block, copy=False, posinf=0, neginf=0)[:, None]


def moved(
    track: Track, gain: float = 1.0, delay: int = 0, span: tuple[int, int] | None = None
) -> Track:
    """Return a track scaled, `delay` samples earlier, and silent outside `span` or where NaN."""
    return replace(track, signal=_Moved(track, gain, delay, span or (0, len(track))), channel=0)


@dataclass(frozen=True)
class Pair:
    """A reference and its estimate, which has the reference's timing, sign and RMS level."""

    score: Score
    reference: Track
    estimate: Track | None = None
    gain: float = 1.0  # that the estimate was given
    taps: np.ndarray | None = None  # the filter that BSS Eval allows the reference

    @property
    def lack(self) -> str:
        """Why a reference without an estimate has no score."""
        return "Silent, so unscorable" if self.score.silent else "No estimate"

    def rows(self, start: int, stop: int) -> np.ndarray:
        """Return the reference, the estimate, their difference, and the two sides of the SDR."""
        rows = np.zeros((5, stop - start))
        rows[REFERENCE] = self.reference.read(start, stop)
        span, delay = self.score.span, self.score.delay
        if self.estimate is None or self.taps is None or span is None or delay is None:
            return rows
        scored, lag = moved(self.reference, span=span), delay - self.score.shift
        heard = scored.read(start + lag - TAPS, stop + lag)
        rows[ESTIMATE] = self.estimate.read(start, stop)
        rows[RESIDUAL] = rows[ESTIMATE] - heard[TAPS - lag :][: stop - start]
        size = fft.next_fast_len(len(heard), real=True)
        target = fft.irfft(fft.rfft(heard, size) * fft.rfft(self.taps, size), size)
        rows[TARGET] = target[TAPS : len(heard)]
        rows[ERROR] = rows[ESTIMATE] - rows[TARGET]
        # The last `lag` samples of an estimate that is late may never have been recorded.
        rows[TARGET:, : max(0, span[0] - start)] = 0
        rows[TARGET:, max(0, span[1] - lag - start) :] = 0
        return rows


@dataclass(frozen=True)
class Overlay:
    """Everything that was compared, at one rate and on the references' timeline."""

    comparison: Comparison
    pairs: tuple[Pair, ...]
    spare: tuple[Track, ...]  # estimates without a reference
    mixture: Track | None
    rate: int
    length: int

    def overviews(self, progress: Progress | None = None) -> list[Overview]:
        """Return an overview of each pair's rows."""
        return [
            overview(pair.rows, self.length, self.rate, pictured=2, progress=step)
            for pair, step in zip(self.pairs, _steps(progress, len(self.pairs)), strict=True)
        ]


def _steps(progress: Progress | None, count: int) -> list[Progress]:
    return [part(progress, done / count, (done + 1) / count) for done in range(count)]


def overlay(
    comparison: Comparison,
    references: Sequence[Track],
    estimates: Sequence[Track],
    mixture: Track | None = None,
    rename: Callable[[str], str] = str,
    progress: Progress | None = None,
) -> Overlay:
    """Match the tracks as `compare_tracks` did. `rename` is applied to all names and notes."""
    rate = comparison.rate
    if rate is None:
        raise BssError("Give bss.compare the sample rate, which pictures and players need.")
    references, estimates, mixtures = (
        [replace(track, name=rename(track.name)) for track in at_rate(side, rate)]
        for side in (references, estimates, [mixture] if mixture else [])
    )
    scores = tuple(
        replace(
            one, reference=rename(one.reference), estimate=one.estimate and rename(one.estimate)
        )
        for one in comparison.sources
    )
    comparison = replace(comparison, sources=scores, notes=tuple(map(rename, comparison.notes)))
    steps = _steps(progress, len(scores))
    pairs = tuple(
        Pair(score, one) if index is None else _pair(score, one, estimates[index], step)
        for score, one, index, step in zip(
            scores, references, comparison.pairing, steps, strict=True
        )
    )
    # A spare estimate keeps its level among the others, whatever scale they all came in.
    usual = float(np.median([abs(pair.gain) for pair in pairs if pair.estimate] or [1]))
    spare = [moved(one, usual) for k, one in enumerate(estimates) if k not in comparison.pairing]
    mixture = mixtures[0] if mixtures else None
    return Overlay(comparison, pairs, tuple(spare), mixture, rate, max(map(len, references)))


def _pair(score: Score, reference: Track, estimate: Track, progress: Progress) -> Pair:
    assert score.span is not None and score.delay is not None
    (start, stop), lag = score.span, score.delay - score.shift
    tracks = (
        moved(reference, 1, start, (0, stop - start)),
        moved(estimate, 1, start + score.shift, (0, stop - start + lag)),
    )

    def read(first: int, last: int) -> np.ndarray:
        progress(min(1, first / (stop - start)))
        return rows_of(tracks)(first, last)

    correlations = correlate(read, stop - start, 1)
    # The gain of least squares would shrink a bad estimate until it could not be seen or heard.
    gain = float(correlations.norms[0] / correlations.norms[1]) * (-1 if score.inverted else 1)
    matched = moved(estimate, gain, score.delay, score.span)
    return Pair(score, reference, matched, gain, gain * best_filter(correlations))


def running_sdr(view: Overview, rate: int) -> np.ndarray:
    """Return the SDR in dB around each column of a pair's overview; NaN where the source pauses.

    The filter is that of the whole recording, so these are the parts of the score in the table.
    """
    columns = view.energy.shape[1]
    width = int(np.clip(SDR_WINDOW * rate / view.step, columns / 100, columns / 4)) | 1
    target, error = (np.convolve(row, np.ones(width), "same") for row in view.energy[TARGET:])
    sounding = (target > target.mean() * 10 ** (-PAUSE_DB / 10)) & (view.energy[TARGET] > 0)
    scale = target.max() or 1
    return np.where(sounding, decibels(target / scale, error / scale), np.nan)
