"""Judging a separation without references.

Two signs are read from the outputs. A clean output has an envelope of its own (novelty), and
shares no fixed phase relation with another output (leak). The thresholds are calibrated against
true SDR by benchmarks/verdicts.py.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bss.models.gaussianity import kurtosis
from bss.separation.matrix.choice import one_matrix_explains
from bss.separation.matrix.fit import SECOND_ORDER, MatrixFit
from bss.separation.result import Verdict
from bss.separation.room import counting
from bss.signal.stft import stft, window_size

Array = np.ndarray
_GOOD_DB = 54.0  # of `_Signs.clarity`
_MOST_NOVEL_DB = 14.0
_DISTINCT_DB, _CLEAR_DB = 3.6, 4.5  # the least novelty of any output, to pass and to be good

_CAUSES = {
    "single": (
        "Only one source was found: one is all there is, or several sound from one place.",
        "If there are several, seat them apart or move the microphones between them.",
    ),
    "noise": (
        "Background noise is loud beside the sources.",
        "Move the microphones nearer, switch off fans, or add a microphone.",
    ),
    "fewer": (
        "An output holds only echoes of the others: there are fewer sources than outputs, "
        "or two of them sound from one place.",
        "Ask for fewer sources, or seat people in different directions from the microphones.",
    ),
    "alike": (
        "The outputs hold much the same sound.",
        "Leave the method on auto, and record raw channels with the microphones further apart.",
    ),
    "crowd": (
        "With more sources than microphones, sounds that coincide cannot be fully parted.",
        "Record with at least as many microphones as sources.",
    ),
    "short": (
        "The recording is too short to learn the room from.",
        "Give 10 s or more in which every source is heard.",
    ),
    "gaussian": (
        "Two or more outputs are steady Gaussian noises, which this method leaves mixed.",
        "If their spectra differ, leave the method on auto; if not, nothing can part them.",
    ),
    "spectra": (
        "Two or more outputs are steady Gaussian noises, told apart by their spectra alone.",
        "A longer recording parts them better.",
    ),
    "uncorrelated": (
        "PCA and factor analysis only make the outputs uncorrelated, which blends can be too.",
        "Leave the method on auto: ICA also finds the rotation that makes them independent.",
    ),
    "panned": (
        "The mix seems to hold more sources than channels, as a music master does.",
        "One matrix parts only as many as there are channels; try giving the number of sources.",
    ),
    "gap": (
        "For part of the time, fewer microphones were running than there are sources.",
        "Keep every recorder running from start to end.",
    ),
    "leak": (
        "There may be more sources than outputs, a very echoing room, or movement.",
        "Give the number of sources, add microphones, or move them nearer and keep them still.",
    ),
}


def active_share(sources: Array, rate: float) -> Array:
    """Return the share of 50 ms frames in which each source is within 20 dB of its loud ones."""
    size = max(1, round(0.05 * rate))
    frames = sources[: len(sources) // size * size].reshape(-1, size, sources.shape[1])
    power = np.einsum("fsk,fsk->fk", frames, frames, dtype=float)
    loud = np.sum(power**2, 0) / (power.sum(0) + 1e-300)
    return np.mean(power > 0.01 * loud, 0)


@dataclass(frozen=True)
class _Signs:
    outputs: int
    novelty: Array  # dB, of each output that is not steady noise
    leak: float  # dB
    floor: float  # dB; those outputs' quiet frames against their mean
    shared: float  # dB; how much of an output is in step with another, as one matrix would leak it

    @property
    def clarity(self) -> float:
        # Hushed pauses make any output novel, and each further output takes some from the rest.
        novelty = np.minimum(self.novelty, _MOST_NOVEL_DB)
        return novelty.mean() + novelty.max() - self.leak + 2 * self.outputs


def _shared(y: Array) -> float:
    """Return the largest part of two outputs that is in or against phase beyond chance."""
    size = np.abs(y) + 1e-20
    doubled = (y * y / size / np.sqrt(np.sum(size**2, (0, 2)))[:, None]).swapaxes(0, 1)
    doubled = doubled.reshape(y.shape[1], -1)
    return float(20 * np.log10(np.abs(np.tril((doubled @ doubled.conj().T).real, -1)).max() + 1e-9))


def _leak(y: Array) -> float:
    """Return how far the phase between two outputs persists over frames that do not overlap."""
    power = y.real**2 + y.imag**2
    mean = power.mean(2, keepdims=True) + 1e-20
    everyone = (power / mean).sum(1, keepdims=True)
    y = y / np.sqrt(mean * (everyone + 0.1 * y.shape[1]))
    weight = mean.sum((1, 2)) ** 0.3
    shared = np.zeros(y.shape[1])
    for pair in map(list, combinations(range(y.shape[1]), 2)):
        cross = y[:, pair[0]] * y[:, pair[1]].conj()
        shared[pair] += sum(weight @ np.vecdot(cross[:, n:], cross[:, :-n]).real for n in (2, 3, 4))
    own = 3 * weight @ np.square(y.real**2 + y.imag**2).sum(2) + 1e-20
    return float(10 * np.log10(max(np.max(shared / own), 10**-3.2)))


def _floor(bands: Array) -> Array:
    return 10 * np.log10(np.quantile(bands, 0.1, -1).sum(0) / bands.mean(-1).sum(0))


def _without_bangs(y: Array, reach: int) -> Array:
    """Leave out the frames near a clap or a knock, which say nothing of the rest."""
    power = np.sum(y.real**2 + y.imag**2, (0, 1))
    bangs = np.flatnonzero(power > 6 * np.quantile(power, 0.95))
    calm = np.all(np.abs(np.arange(len(power))[:, None] - bangs) > reach, axis=1)
    return np.ascontiguousarray(y[..., calm]) if 0.6 < calm.mean() < 1 else y


def _read(sources: Array, rate: int) -> _Signs:
    size = window_size(min(0.096, len(sources) / rate / 12), rate)
    window = size / rate
    y = stft(sources / np.abs(sources).max(), size, size // 2)[: round(6000 * window) + 1, :, 1:-1]
    y = np.ascontiguousarray(y[..., np.abs(y[len(y) // 8]).any(0)])  # without digital silence
    y = _without_bangs(y, round(1.2 / window))
    bands = counting.envelopes(y.real**2 + y.imag**2, window)
    each = [counting.novelty(bands[:, [k]], np.delete(bands, k, 1)) for k in range(y.shape[1])]
    own, steady = np.array(each)[..., 0].T
    noise = counting.is_loud_noise(steady, counting.relative_levels(bands)) & (own < 4)
    noise &= _floor(bands) > -14
    lively = noise.all() | ~noise
    return _Signs(
        outputs=len(own),
        novelty=own[lively],
        leak=_leak(y[round(100 * window) : round(4000 * window)]),
        floor=float(_floor(bands[:, lively].sum(1))),
        shared=_shared(y),
    )


def _unmixed(signs: _Signs, sources: Array, audio: Array, rate: int) -> bool:
    """Say whether a mix by one matrix came apart, which shows even for music and steady tones."""
    if signs.shared > -25 or sources.shape[1] > audio.shape[1]:
        return False
    steady = signs.floor > -2.2 and np.count_nonzero(np.abs(kurtosis(sources)) < 1) < 2
    return (steady or signs.novelty.min() > _DISTINCT_DB) and one_matrix_explains(audio, rate)


def judge(sources: Array, audio: Array, rate: int) -> Verdict:
    """Rate (samples, sources) that were separated from (samples, channels) audio."""
    single = sources.shape[1] == 1
    signs = _read(np.hstack([sources, audio[:, :1] - sources]) if single else sources, rate)
    worst, noisy = signs.novelty.min(), signs.floor > -13
    if not single and _unmixed(signs, sources, audio, rate):
        return Verdict("good", None, None)
    if worst < _DISTINCT_DB:
        if single:
            return Verdict("partial", *_CAUSES["noise" if signs.floor > -8 else "single"])
        clear = np.count_nonzero(signs.novelty > _CLEAR_DB)
        cause = "noise" if noisy else "fewer" if clear else "alike"
        return Verdict("partial" if clear > 1 else "failed", *_CAUSES[cause])
    if sources.shape[1] > audio.shape[1]:  # masks make any output look clean
        return Verdict("partial", *_CAUSES["crowd"])
    if worst > _CLEAR_DB and signs.clarity > _GOOD_DB:
        return Verdict("good", None, None)
    cause = "short" if len(audio) < 5 * rate else "noise" if noisy else "leak"
    return Verdict("partial", *_CAUSES[cause])


def for_matrix(verdict: Verdict, fit: MatrixFit, counted: bool) -> Verdict:
    """Correct the verdict on one matrix, whose outputs hold no echoes and may be Gaussian.

    counted: whether the number of outputs was found rather than asked for.
    """
    outputs, channels = fit.demixing.shape
    if fit.method in SECOND_ORDER and outputs > 1:
        lucky = verdict.rating == "good"  # as when the sources' directions are at right angles
        return Verdict("partial" if lucky else "failed", *_CAUSES["uncorrelated"])
    if verdict.rating == "good" or fit.tones >= outputs:
        return Verdict("good", None, None)
    if fit.gaussian > 1:  # envelopes say nothing of those
        cause = "gaussian" if fit.arbitrary else "spectra"
        return Verdict("failed" if fit.arbitrary >= outputs else "partial", *_CAUSES[cause])
    if counted and outputs == channels and verdict.cause != _CAUSES["noise"][0]:
        return Verdict(verdict.rating, *_CAUSES["panned"])
    return verdict


def for_gaps(verdict: Verdict, share: float) -> Verdict:
    """Correct the verdict for the share of the time with fewer microphones than sources."""
    spoilt = verdict.rating == "good" and share > 0.1
    return Verdict("partial", *_CAUSES["gap"]) if spoilt else verdict
