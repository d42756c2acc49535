"""Finding roughly where two recordings hold the same sound, at any offset."""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from bss.prepare.correlation import ACOUSTIC, Mono

MAX_DRIFT = 260e-6
"""The largest difference between two clocks that is searched for."""

_PROBES = 24
_PROBE_SAMPLES = 6144  # longer probes would be smeared by drift
_CELL = 1024  # one match is kept per this many lags
_MATCHES_PER_PROBE = 512
_CHANCE = 3  # standard deviations that the best lag in a cell reaches anyway
_CANDIDATES = 300
_AS_GOOD = 0.85  # of the best support; the repeats of a loop differ by no more


@dataclass(frozen=True)
class Matches:
    """Moments of the first recording that seem to come `lag` seconds later in the other."""

    probe: np.ndarray  # which of the stretches that were looked for
    time: np.ndarray
    lag: np.ndarray
    score: np.ndarray  # correlation, in standard deviations of chance


def find_matches(first: Mono, other: Mono, rate: float) -> Matches:
    """Look for stretches of the shorter recording all through the longer, at a low rate."""
    short, long = (first, other) if first.seconds <= other.seconds else (other, first)
    count = min(_PROBE_SAMPLES, int(short.seconds * rate))
    hop = count / rate / 2  # seconds; probes overlap by up to a half
    times = short.stretches_with_sound(0, short.seconds - hop, hop, _PROBES)
    starts = np.unique(np.round(times * rate))
    size = 1 << (16 if long.seconds * rate > 1 << 16 else 15)
    step = (size - count) // _CELL * _CELL
    probes = [short.whitened(start / rate, count, rate) for start in starts]
    templates = scipy.fft.rfft(probes, size).conj() / np.float32(np.sqrt(count))

    scores, places = np.empty((2, len(starts), 0))
    for origin in range(-count, int(long.seconds * rate), step):
        block = scipy.fft.rfft(long.whitened(origin / rate, step + count, rate), size)
        cells = np.abs(scipy.fft.irfft(templates * block)[:, :step]).reshape(len(starts), -1, _CELL)
        best = cells.argmax(axis=2)
        scores = np.hstack([scores, np.take_along_axis(cells, best[..., None], 2)[..., 0]])
        places = np.hstack([places, origin + best + np.arange(0, step, _CELL)])
        if scores.shape[1] > 2 * _MATCHES_PER_PROBE:
            top = np.argpartition(-scores, _MATCHES_PER_PROBE)[:, :_MATCHES_PER_PROBE]
            scores, places = (np.take_along_axis(values, top, 1) for values in (scores, places))

    probe, column = np.nonzero(scores > _CHANCE)
    in_short = (starts[probe] + count / 2) / rate
    in_long = (places[probe, column] + count / 2) / rate
    time, there = (in_short, in_long) if short is first else (in_long, in_short)
    return Matches(probe, time, there - time, scores[probe, column])


def best_match(matches: Matches) -> int:
    """Return the index of the match that most others agree with.

    Looped sound matches at many lags about equally well, and then the smallest is taken.
    """
    strongest = np.argsort(-matches.score)[:_CANDIDATES]
    candidates = np.union1d(strongest, np.argsort(np.abs(matches.lag))[: 2 * _PROBES])
    support = np.array([np.sum(_agreeing(matches, index) ** 2) for index in candidates])
    good = candidates[support >= _AS_GOOD * support.max()]
    nearest = good[np.abs(matches.lag[good]).argmin()]
    return int(np.argmax(matches.score * _near(matches, nearest)))


def _near(matches: Matches, index: int) -> np.ndarray:
    slack = ACOUSTIC + MAX_DRIFT * np.abs(matches.time - matches.time[index])
    return np.abs(matches.lag - matches.lag[index]) < slack


def _agreeing(matches: Matches, index: int) -> np.ndarray:
    """Return by how much each probe's best match that agrees with one match exceeds chance."""
    near = _near(matches, index)
    best = np.zeros(_PROBES)
    np.maximum.at(best, matches.probe[near], matches.score[near] - _CHANCE)
    return best
