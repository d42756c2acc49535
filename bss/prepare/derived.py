"""Finding channels that a device computed from its other channels.

The rank cannot tell, since microphones that are close together predict one another well too. But
each microphone has noise of its own, which a mix has not, and a room moves phase as much as
amplitude, while an array's noise suppressor and gain control change the amplitude alone.

Spectra are shaped (bins, channels, frames).
"""

import numpy as np
import scipy.fft

from bss.prepare.echo import find_leads
from bss.prepare.likeness import spectra_of, turns_phase
from bss.prepare.survey import Survey, read_excerpts
from bss.signal.base import Signal
from bss.signal.views import Channels

_TOP = 7000  # Hz; codecs replace what is higher with noise
_BAND = 16  # bins
_RIDGE = 1e-6  # relative; 60 dB down there is only rounding to be fitted
_FINE = 8  # steps in a sample at which a latency is sought
_PASSES = 3  # of fitting the weights and the changing gain in turn

# What a mix leaves unexplained, with noise counting as much as speech. A codec at 48 kb/s leaves
# -10 dB, and microphones a hand's width apart leave -2.5 dB of each other.
_MIX_DB = -8.0
# Microphones that correlate like this in the bass are a few centimetres apart. One between them is
# nearly their sum, but even at 5 mm not to within _EXACT_DB.
_COMPACT, _BASS = 0.85, 1000  # Hz
_EXACT_DB = -24.0
_ONE_SOURCE = 0.9  # squared coherence; a second source or a room's echoes bring it lower
_NOTABLE = 0.1  # of the largest weight in a mix

_STRAY = 1.2  # times the least; the raw channels of an array are alike in this
_CANDIDATES = 2  # an array offers at most a channel for listeners and one for recognisers
_NEIGHBOURS = 7  # channels that predict another bin by bin; more would fit the excerpts' noise
_PHASE_ERROR = 0.2  # radians, the median for a channel that holds nothing new
_AMPLITUDE_OVER_PHASE = 1.5  # errors in nepers over errors in radians; microphones reach 1.0


def find_derived(signal: Signal, rate: int, surveyed: Survey) -> tuple[list[int], list[int]]:
    """Return the channels that are mixes of others, and those that are processed blends.

    At least two channels remain. Where one matrix relates them, all channels are mixes of the
    sources alike, and none is returned.
    """
    if signal.shape[1] < 3:
        return [], []
    excerpts = _Excerpts(signal, rate, surveyed)
    kept, mixes, processed = list(range(signal.shape[1])), [], []
    suspects = list(kept)
    while len(kept) > 2 and suspects:
        # A microphone may be close to a sum of mixes that it dominates, so the best fit goes first.
        errors = {channel: _error_as_mix(excerpts, channel, kept) for channel in suspects}
        suspects = sorted((c for c in suspects if errors[c] < _MIX_DB), key=errors.__getitem__)
        if suspects:
            mixes.append(suspects.pop(0))
            kept.remove(mixes[-1])
    for channel in _by_level_changes(excerpts.spectra, kept)[:_CANDIDATES]:
        if len(kept) > 2 and _is_processed(excerpts, channel, kept):
            processed.append(channel)
            kept.remove(channel)
    pairs = (excerpts.spectra[:, [kept[0], other]] for other in kept[1:])
    return (mixes, processed) if (mixes or processed) and any(map(_in_a_room, pairs)) else ([], [])


class _Excerpts:
    """The spectra of a survey's excerpts, scaled so that every band and moment counts alike."""

    def __init__(self, signal: Signal, rate: int, surveyed: Survey) -> None:
        self._signal, self._surveyed = signal, surveyed
        bins = min(round(_TOP * surveyed.frame / rate), surveyed.frame // 2) // _BAND * _BAND
        self._omega = 2 * np.pi * np.arange(1, max(bins, _BAND) + 1) / surveyed.frame
        self._spans = np.array([channel.span for channel in surveyed.channels], np.float32)
        spectra = self._transform(surveyed.excerpts / self._spans[:, None, None])
        power = _band_power(spectra) + np.float32(_RIDGE**2)
        level = power.mean(axis=(0, 2), keepdims=True)
        cell = np.mean(power / level, axis=1, keepdims=True) + np.float32(_RIDGE)
        self._scale = ((level * cell) ** -0.5).repeat(_BAND, axis=0)
        self.spectra = spectra * self._scale
        self._covariance = self.spectra @ self.spectra.conj().mT
        self._gram = self._covariance.real.sum(axis=0, dtype=float)
        self.bass = self._covariance[: round(_BASS * surveyed.frame / rate)].real.sum(axis=0)
        late = np.round(-rate * find_leads(signal, rate, surveyed))
        self._late = late * (late > surveyed.frame / 4)  # a smaller latency shows within a frame

    def _transform(self, excerpts: np.ndarray) -> np.ndarray:
        spectra = spectra_of(excerpts)[..., : len(self._omega)]
        return np.ascontiguousarray(spectra.transpose(2, 0, 1))

    def _advanced(self, channel: int, samples: float) -> np.ndarray:
        """Return a channel's spectra, (bins, frames), had it been read so much later."""
        surveyed, whole = self._surveyed, round(samples)
        spectra = self.spectra[:, channel]
        if whole:
            one, starts = (
                Channels(self._signal, [channel]),
                surveyed.chosen * surveyed.frame + whole,
            )
            later = read_excerpts(one, [surveyed.channels[channel]], starts, surveyed.frame)
            spectra = self._transform(later / self._spans[channel])[:, 0] * self._scale[:, channel]
        return spectra * np.exp(1j * self._omega * (samples - whole))[:, None].astype(np.complex64)

    def in_step(self, channel: int, others: list[int], least: float = 0.0) -> list[np.ndarray]:
        """Return a channel's spectra as they are, and without the latency that it may have.

        That is the lag d > 0 at which real weights on the others explain the largest share of its
        power, r(d)' G^-1 r(d) for its correlations r with them and their Gram matrix G. Spectra
        for which that share is under `least` are not returned.
        """
        size, lags, shares = _FINE * self._surveyed.frame, [], []
        inverse = np.linalg.inv(_with_ridge(self._gram[np.ix_(others, others)]))
        crosses = {0.0: self._covariance[:, channel, others]}
        if late := self._late[channel]:
            crosses[late] = np.vecdot(
                self.spectra[:, others], self._advanced(channel, late)[:, None]
            )
        for around, cross in crosses.items():
            lagged = scipy.fft.irfft(np.pad(cross, ((1, 0), (0, 0))), size, axis=0) * (size / 2)
            lags.append(around + scipy.fft.fftfreq(size) * self._surveyed.frame)
            shares.append(np.vecdot(lagged @ inverse, lagged))
        lag, share = np.concatenate(lags), np.concatenate(shares)
        best = {0, int(np.argmax(share * (lag > 0)))}
        power = self._gram[channel, channel]
        return [self._advanced(channel, lag[at]) for at in best if share[at] >= least * power]


def _error_as_mix(excerpts: _Excerpts, channel: int, kept: list[int]) -> float:
    """Return the dB of a channel that a mix of the other kept ones leaves, or 0 if it is none."""
    others, least = [other for other in kept if other != channel], 0.0
    # A limiter's changing gain may hide this much from a fixed fit, and no more.
    for wanted in excerpts.in_step(channel, others, least=0.5):
        error, weights = _fit_mix(wanted, excerpts.spectra[:, others])
        inputs = np.compress(weights >= _NOTABLE * weights.max(), others)
        bass = excerpts.bass[np.ix_(inputs, inputs)]
        compact = np.all(bass >= _COMPACT * np.sqrt(np.outer(np.diag(bass), np.diag(bass))))
        if error < _EXACT_DB or not compact:
            least = min(least, error)
    return least


def _fit_mix(wanted: np.ndarray, given: np.ndarray) -> tuple[float, np.ndarray]:
    """Fit y[f, t] = g[t] sum_c w[c] x[f, c, t] with w >= 0, where g is a limiter's gain.

    Returns the median over bands of the share that is left, in dB, and w.
    """
    from scipy.optimize import nnls  # slow to load, and two channels do not need it

    frames = np.ascontiguousarray(given.transpose(2, 1, 0)).view(np.float32)
    grams = (frames @ frames.mT).astype(float)
    crosses = np.vecdot(frames, np.ascontiguousarray(wanted.T).view(np.float32)[:, None])
    gain = np.ones(len(frames))
    for _ in range(_PASSES):
        root = np.linalg.cholesky(_with_ridge(np.tensordot(gain**2, grams, 1)))
        weights = nnls(root.T, np.linalg.solve(root, gain @ crosses))[0]
        gain = crosses @ weights / (grams @ weights @ weights + _RIDGE)
    error = wanted - weights.astype(np.float32) @ given * gain.astype(np.float32)
    left, total = (_band_power(each).sum(axis=1) + _RIDGE for each in (error, wanted))
    return float(10 * np.log10(np.median(left / total))), weights


def _by_level_changes(spectra: np.ndarray, kept: list[int]) -> list[int]:
    """Return the kept channels whose level in a band strays from the others', furthest first."""
    level = np.log(_band_power(spectra)[:, kept] + _RIDGE)
    others = (level.sum(axis=1, keepdims=True) - level) / (len(kept) - 1)
    stray = (level - others).std(axis=2).mean(axis=0)
    return [kept[index] for index in np.argsort(-stray) if stray[index] > _STRAY * stray.min()]


def _is_processed(excerpts: _Excerpts, channel: int, kept: list[int]) -> bool:
    """Say whether a channel is a fixed beam of the others, times a real gain that changes."""
    others = [other for other in kept if other != channel]
    given = excerpts.spectra[:, others[:_NEIGHBOURS]]
    phase, amplitude = min(_fit_beam(wanted, given) for wanted in excerpts.in_step(channel, others))
    return phase < _PHASE_ERROR and amplitude > _AMPLITUDE_OVER_PHASE * max(phase, _PHASE_ERROR / 4)


def _fit_beam(wanted: np.ndarray, given: np.ndarray) -> tuple[float, float]:
    """Fit y[f, t] = g[band, t] sum_c w[f, c] x[f, c, t], with complex w and real g.

    Returns how far y is from the beam alone in the louder half of the cells: the median error of
    the phase in radians, and that of the amplitude in nepers.
    """
    scaled = given
    for _ in range(_PASSES):
        adjoint = scaled.conj()
        weights = np.linalg.solve(_with_ridge(adjoint @ scaled.mT), adjoint @ wanted[..., None])
        beam = (weights.mT.astype(np.complex64) @ given)[:, 0]
        gain = np.sqrt(_band_power(wanted) / (_band_power(beam) + np.float32(_RIDGE)))
        scaled = given * gain.repeat(_BAND, axis=0)[:, None]
    power = np.sum(np.abs(given) ** 2, axis=1)
    loud = np.argsort(power, axis=1)[:, power.shape[1] // 2 :]
    wanted, beam = (np.take_along_axis(each, loud, 1) for each in (wanted, beam))
    ratio = wanted / (beam + np.float32(_RIDGE))
    nepers = np.log(np.abs(ratio) + np.float32(_RIDGE))
    nepers -= np.median(nepers, axis=1, keepdims=True)
    radians = np.where(wanted != 0, np.angle(ratio), np.pi)  # silence is no agreement
    return float(np.median(np.abs(radians))), float(np.median(np.abs(nepers)))


def _in_a_room(pair: np.ndarray) -> bool:
    """Say whether two channels differ by more than one matrix, or one source's delay, explains."""
    cross, power = np.vecdot(pair[:, 0], pair[:, 1]), np.vecdot(pair, pair).real + _RIDGE
    coherence = np.median(np.abs(cross) ** 2 / power.prod(axis=1))
    spectra = pair.transpose(1, 2, 0)
    # Two talkers who each leak into the other's microphone turn the phase opposite ways.
    mirrored = np.where(np.abs(spectra[0]) > np.abs(spectra[1]), spectra, spectra.conj())
    return bool(coherence < _ONE_SOURCE) and (turns_phase(spectra) or turns_phase(mirrored))


def _band_power(spectra: np.ndarray) -> np.ndarray:
    """Return the mean power in each band of bins, which are the first axis."""
    power = spectra.real**2 + spectra.imag**2
    return power.reshape(-1, _BAND, *power.shape[1:]).mean(axis=1)


def _with_ridge(grams: np.ndarray) -> np.ndarray:
    """Return Gram matrices, (..., n, n), that can be inverted whatever their rank."""
    largest = np.abs(grams).max(axis=(-2, -1), keepdims=True)
    return grams + np.eye(grams.shape[-1]) * _RIDGE * (largest + 1) * grams.shape[-1]
