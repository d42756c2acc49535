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
    spare = short.seconds * rate - count
    starts = np.linspace(0, spare, min(_PROBES, 1 + int(np.ceil(1.5 * spare / count)))).round()
    size = 1 << (16 if long.seconds * rate > 1 << 16 else 15)
    hop = (size - count) // _CELL * _CELL
    probes = [short.whitened(start / rate, count, rate) for start in starts]
    templates = scipy.fft.rfft(probes, size).conj() / np.float32(np.sqrt(count))

    scores, places = np.empty((2, len(starts), 0))
    for origin in range(-count, int(long.seconds * rate), hop):
        block = scipy.fft.rfft(long.whitened(origin / rate, hop + count, rate), size)
        cells = np.abs(scipy.fft.irfft(templates * block)[:, :hop]).reshape(len(starts), -1, _CELL)
        best = cells.argmax(axis=2)
        scores = np.hstack([scores, np.take_along_axis(cells, best[..., None], 2)[..., 0]])
        places = np.hstack([places, origin + best + np.arange(0, hop, _CELL)])
        if scores.shape[1] > 2 * _MATCHES_PER_PROBE:
            top = np.argpartition(-scores, _MATCHES_PER_PROBE)[:, :_MATCHES_PER_PROBE]
            scores, places = (np.take_along_axis(values, top, 1) for values in (scores, places))

    probe, column = np.nonzero(scores > 3)
    in_short = (starts[probe] + count / 2) / rate
    in_long = (places[probe, column] + count / 2) / rate
    time, there = (in_short, in_long) if short is first else (in_long, in_short)
    return Matches(probe, time, there - time, scores[probe, column])


def best_match(matches: Matches) -> int:
    """Return the index of the match that most others agree with.

    Looped sound matches at many lags about equally well, and then the smallest is taken.
    """
    strongest = np.argsort(-matches.score)[:300]
    candidates = np.union1d(strongest, np.argsort(np.abs(matches.lag))[: 2 * _PROBES])
    support = np.array([np.sum(_agreeing(matches, index) ** 2) for index in candidates])
    good = candidates[support >= 0.85 * support.max()]
    nearest = good[np.abs(matches.lag[good]).argmin()]
    return int(np.argmax(matches.score * _near(matches, nearest)))


def _near(matches: Matches, index: int) -> np.ndarray:
    slack = ACOUSTIC + MAX_DRIFT * np.abs(matches.time - matches.time[index])
    return np.abs(matches.lag - matches.lag[index]) < slack


def _agreeing(matches: Matches, index: int) -> np.ndarray:
    """Return by how much each probe's best match that agrees with one match exceeds chance."""
    near = _near(matches, index)
    best = np.zeros(_PROBES)
    np.maximum.at(best, matches.probe[near], matches.score[near] - 3)
    return best
