"""Measuring to a small part of a sample how the lag between two recorders changes.

While the lag is constant, a source has the same ratio between the two recorders in a frequency
bin every time that it sounds. So the lag is corrected until as many pairs of moments as possible
agree, bin by bin. Pairs that hold different sources agree under no correction and carry no
weight, which is why a change of talker is not taken for drift.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.fft

from bss.kernels.jit import kernel
from bss.prepare.correlation import Mono
from bss.prepare.sync.offset import MAX_DRIFT
from bss.signal.stft import hann

_RATE = 8000
_SIZE = 2048  # a quarter of a second holds most of a room's echo
_BINS = slice(24, 920)  # 100 to 3600 Hz
_OMEGA = (2 * np.pi * _RATE / _SIZE * np.arange(_SIZE)[_BINS]).astype(np.float32)
_TOLERANCE = np.float32(0.06)  # squared distance between log ratios at which agreement halves
_GRID = 200e-6  # seconds of slip between drifts that are tried, which the bass cannot tell apart
_EXACT = 3e-7  # seconds of change at which the fit stops
_PASSES = 20
_UNLIKE = 0.7  # the share of pairs of frames that are taken to hold different sources

FRAME_SECONDS = _SIZE / _RATE


@dataclass(frozen=True)
class Ratios:
    """The other recorder over the first, (frames, bins)."""

    level: np.ndarray  # natural logarithm of the magnitude
    phase: np.ndarray  # radians
    omega: np.ndarray  # (bins,), radians per second

    def at(self, bins: np.ndarray) -> "Ratios":
        return Ratios(self.level.take(bins, 1), self.phase.take(bins, 1), self.omega[bins])

    def delayed(self, lags: np.ndarray) -> "Ratios":
        """Return the ratios had each frame of the other recorder been read so much later."""
        turn = (lags[:, None] * self.omega).astype(np.float32)
        return replace(self, phase=self.phase + turn)


def ratios(
    first: Mono, other: Mono, times: np.ndarray, lags: np.ndarray, drifts: np.ndarray | float
) -> Ratios:
    """Compare frames that start at `times` in the first recording and `lags` later in the other."""
    frames = [
        (first.read(time, _SIZE, _RATE), other.read(time + lag, _SIZE, _RATE, drift))
        for time, lag, drift in np.broadcast(times, lags, drifts)
    ]
    spectra = scipy.fft.rfft(np.array(frames) * hann(_SIZE)).swapaxes(0, 1)[..., _BINS]
    magnitude = np.abs(spectra) + 1e-12
    # Silent cells get levels that agree with nothing.
    apart = 1e3 * np.arange(1, len(times) + 1, dtype=np.float32)[:, None]
    level = np.where(magnitude.min(axis=0) > 1e-5, np.log(magnitude[1] / magnitude[0]), apart)
    return Ratios(level, np.angle(spectra[1] * spectra[0].conj()), _OMEGA)


def search_drift(observed: Ratios, times: np.ndarray) -> float:
    """Return the steady drift under which the frames agree best, from the whole range."""
    some = observed.at(np.arange(0, len(observed.omega), 3))
    times = times - times.mean()
    steps = int(np.ceil(MAX_DRIFT * np.ptp(times) / _GRID))
    drifts = np.linspace(-MAX_DRIFT, MAX_DRIFT, 2 * steps + 1)
    # Cubes keep the many pairs of unlike frames from outvoting the few that hold one source.
    best = drifts[np.argmax([np.sum(_pair_sums(some, drift * times)[0] ** 3) for drift in drifts])]
    return float(best + fit_lags(some.delayed(best * times), times[:, None])[0])


def fit_lags(observed: Ratios, basis: np.ndarray) -> np.ndarray:
    """Return the small weights for which a further lag of basis @ weights agrees best.

    basis: (frames, weights).
    """
    scale = np.ptp(basis, axis=0) + 1e-30
    basis, weights = basis / scale, np.zeros(basis.shape[1])
    sums = _pair_sums(observed, basis @ weights)
    for _ in range(_PASSES):
        trust = _trust(sums[0])
        total, pull, stiffness, curvature = sums * trust
        safe, true = (basis.T @ _laplacian(pairs) @ basis for pairs in (stiffness, curvature))
        step = np.linalg.lstsq(safe, basis.T @ (pull.sum(axis=1) - pull.sum(axis=0)), 1e-9)[0]
        # Reweighted least squares never overshoots, but creeps; Newton's length is tried first.
        safe_bend, true_bend = step @ safe @ step, step @ true @ step
        longer = step * safe_bend / max(true_bend, safe_bend / 4, 1e-300)
        if np.ptp(basis @ longer) < _EXACT:
            return (weights + longer) / scale
        sums = _pair_sums(observed, basis @ (weights + longer))
        if np.sum(sums[0] * trust) > total.sum():
            weights += longer
        else:
            weights += step
            sums = _pair_sums(observed, basis @ weights)
    return weights / scale


def _trust(totals: np.ndarray) -> np.ndarray:
    """Weigh pairs of frames by how much better they agree than most, as those of one source do."""
    usual = np.quantile(totals[np.tril_indices(len(totals), -1)], _UNLIKE)
    return np.maximum(totals - usual, 0) ** 2


def _laplacian(pairs: np.ndarray) -> np.ndarray:
    both = pairs + pairs.T
    return np.diag(both.sum(axis=1)) - both


def _pair_sums(observed: Ratios, lags: np.ndarray) -> np.ndarray:
    phase = observed.delayed(lags).phase
    sums = np.zeros((4, len(lags), len(lags)))
    _compare(observed.level, np.cos(phase), np.sin(phase), observed.omega, sums)
    return sums


@kernel
def _compare(
    level: np.ndarray, cos: np.ndarray, sin: np.ndarray, omega: np.ndarray, sums: np.ndarray
) -> None:
    """For each pair of frames i > j, sum 1 / (tolerance + squared distance) over the bins.

    sums[:, i, j] gets that, half its slope in frame i's lag, and two measures of half its
    downward curvature: that of reweighted least squares, and the true one.
    """
    one, two, four = np.float32(1), np.float32(2), np.float32(4)
    for i in range(len(level)):
        for j in range(i):
            total = pull = stiffness = curvature = np.float32(0)
            for f in range(len(omega)):
                along = cos[i, f] * cos[j, f] + sin[i, f] * sin[j, f]
                across = sin[i, f] * cos[j, f] - cos[i, f] * sin[j, f]
                rise = level[i, f] - level[j, f]
                agreement = one / (_TOLERANCE + rise * rise + two * (one - along))
                weight = agreement * agreement * omega[f]
                total += agreement
                pull -= weight * across
                stiffness += weight * omega[f]
                curvature += weight * omega[f] * (along - four * across * across * agreement)
            sums[0, i, j], sums[1, i, j] = total, pull
            sums[2, i, j], sums[3, i, j] = stiffness, curvature
