"""Measuring how the lag between two recorders changes over time.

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
_SIZE = 2048
_BINS = slice(24, 920)
_OMEGA = (2 * np.pi * _RATE / _SIZE * np.arange(_SIZE)[_BINS]).astype(np.float32)
_TOLERANCE = np.float32(0.06)  # squared distance between log ratios at which agreement halves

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


def ratios(first: Mono, other: Mono, times: np.ndarray, lags: np.ndarray, drift: float) -> Ratios:
    """Compare frames that start at `times` in the first recording and `lags` later in the other."""
    frames = [
        [first.read(time, _SIZE, _RATE) for time in times],
        [other.read(time, _SIZE, _RATE, drift) for time in times + lags],
    ]
    spectra = scipy.fft.rfft(np.array(frames) * hann(_SIZE))[..., _BINS]
    magnitude = np.abs(spectra) + 1e-12
    # Silent cells get levels that agree with nothing.
    apart = 1e3 * np.arange(1, len(times) + 1, dtype=np.float32)[:, None]
    level = np.where(magnitude.min(axis=0) > 1e-5, np.log(magnitude[1] / magnitude[0]), apart)
    return Ratios(level, np.angle(spectra[1] * spectra[0].conj()), _OMEGA)


def agreement(found: Ratios, lags: np.ndarray) -> float:
    """Return how well the frames agree if each is given a further lag."""
    # Cubes keep the many pairs of unlike frames from outvoting the few that hold one source.
    return float(np.sum(_pair_sums(found, lags)[0] ** 3))


def search_drift(found: Ratios, times: np.ndarray) -> float:
    """Return the steady drift under which the frames agree best, from the whole range."""
    some = found.at(np.arange(0, len(found.omega), 3))
    times = times - times.mean()
    steps = int(np.ceil(MAX_DRIFT * np.ptp(times) / 200e-6))
    drifts = np.linspace(-MAX_DRIFT, MAX_DRIFT, 2 * steps + 1)
    start = drifts[np.argmax([agreement(some, drift * times) for drift in drifts])]
    return float(fit_lags(some, times[:, None], np.array([start]))[0])


def fit_lags(found: Ratios, basis: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return the weights, near `start`, for which a further lag of basis @ weights agrees best."""
    weights = start.astype(float)
    sums = _pair_sums(found, basis @ weights)
    for _ in range(20):
        trust = _trust(sums[0])
        total, pull, stiffness, curvature = sums * trust
        safe, true = (basis.T @ _laplacian(pairs) @ basis for pairs in (stiffness, curvature))
        step = np.linalg.lstsq(safe, basis.T @ (pull.sum(axis=1) - pull.sum(axis=0)), 1e-12)[0]
        # Reweighted least squares never overshoots, but creeps; Newton's length is tried first.
        safe_bend, true_bend = step @ safe @ step, step @ true @ step
        longer = step * safe_bend / max(true_bend, safe_bend / 4, 1e-300)
        if np.ptp(basis @ longer) < 3e-7:
            return weights + longer
        sums = _pair_sums(found, basis @ (weights + longer))
        if np.sum(sums[0] * trust) > total.sum():
            weights += longer
        else:
            weights += step
            sums = _pair_sums(found, basis @ weights)
    return weights


def drift_error(found: Ratios, times: np.ndarray) -> float:
    """Return the standard error of a drift that has been undone.

    It is judged by how the bands differ on it, and by how near and far pairs of frames do: a
    change of talker shifts the lag by the same amount however long ago it was, and drift does not.
    """
    band = np.arange(len(found.omega)) // 16 % 8
    parts = [found.at(np.flatnonzero(band == index)) for index in range(8)]
    sums = np.array([_pair_sums(part, 0 * times) for part in parts])
    apart = times[:, None] - times
    lever = _trust(sums[:, 0].sum(axis=0)) * apart
    pulls, bends = sums[:, 1] * lever, sums[:, 3].sum(axis=0) * lever * apart
    near = apart < np.ptp(times) / 3
    if min(bends.sum(), bends[near].sum()) <= 0:
        return np.inf
    scatter = np.std(pulls.sum(axis=(1, 2)), ddof=1) * np.sqrt(8) / bends.sum()
    return float(max(scatter, abs(pulls[:, near].sum()) / bends[near].sum() / 2))


def _trust(totals: np.ndarray) -> np.ndarray:
    """Weigh pairs of frames by how much better they agree than most, as those of one source do."""
    usual = np.quantile(totals[np.tril_indices(len(totals), -1)], 0.7)
    return np.maximum(totals - usual, 0) ** 2


def _laplacian(pairs: np.ndarray) -> np.ndarray:
    both = pairs + pairs.T
    return np.diag(both.sum(axis=1)) - both


def _pair_sums(found: Ratios, lags: np.ndarray) -> np.ndarray:
    phase = found.delayed(lags).phase
    sums = np.zeros((4, len(lags), len(lags)))
    _compare(found.level, np.cos(phase), np.sin(phase), found.omega, sums)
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
