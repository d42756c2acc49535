"""Canonical correlation analysis, and the separation of coloured sources by it."""

from dataclasses import dataclass

import numpy as np

from bss.errors import BssError
from bss.models.moments import Moments, moments
from bss.models.pca import pca_of_moments

_DELAYS = (1, 2, 3, 5, 8, 13, 21, 34, 55)  # samples


@dataclass(frozen=True)
class Canonical:
    """Pairs of directions, the most correlated first. Centred rows project to unit variance."""

    first: np.ndarray  # (pairs, variables of the first table)
    second: np.ndarray  # (pairs, variables of the second table)
    correlations: np.ndarray  # (pairs,)


def cca(first: np.ndarray, second: np.ndarray) -> Canonical:
    """Find the most correlated directions in two tables that have the same rows."""
    if len(first) != len(second):
        raise BssError(f"The tables have {len(first)} and {len(second)} rows; they must match.")
    stats = moments(np.vstack([first.T, second.T]).T)
    a, b = slice(first.shape[1]), slice(first.shape[1], None)
    left, right = _whitening(stats, a), _whitening(stats, b)
    u, correlations, v = np.linalg.svd(left @ stats.covariance[a, b] @ right.T, False)
    return Canonical(u.T @ left, v @ right, np.minimum(correlations, 1))


def delayed_cca(signals: np.ndarray) -> Canonical:
    """Separate (samples, signals) by how much each source resembles itself a moment later.

    `first` is the demixing matrix and `correlations` are the sources' autocorrelations, at
    the delay where those differ most. Sources may be Gaussian, but must differ in spectrum.
    """

    def against(delay: int) -> Canonical:
        # Adding the present to the past turns an autocorrelation r into a canonical correlation
        # of sqrt((1 + r) / 2), so that r and -r are not mistaken for each other.
        fit = cca(signals[delay:], signals[delay:] + signals[:-delay])
        return Canonical(fit.first, fit.second, 2 * fit.correlations**2 - 1)

    fits = (against(delay) for delay in _DELAYS if 2 * delay < len(signals))
    return max(fits, key=lambda fit: (len(fit.first), smallest_gap(fit)))


def smallest_gap(fit: Canonical) -> float:
    """Return how far apart the two closest correlations are."""
    return float(np.min(-np.diff(fit.correlations), initial=2))


def _whitening(stats: Moments, part: slice) -> np.ndarray:
    scale = np.where(stats.deviations > 0, stats.deviations, 1)[part]
    principal = pca_of_moments(Moments(stats.mean[part], stats.correlation[part, part], 0))
    return principal.leading(principal.rank).whitening / scale
