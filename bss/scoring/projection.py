"""How much of a signal's energy filtered references explain: the algebra of BSS Eval.

Vincent, Gribonval and Fevotte (2006) project a signal on delayed copies of the references. With
G the Gram matrix of the copies and c their products with the signal, the projection's energy is
c^T G^-1 c, so the signals are needed only for their correlations.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, linalg

TAPS = 512
SIZE = 4096
HOP = SIZE - TAPS
STEP = 16 * HOP
# Band-limited or repeated references leave G singular to rounding error. The smallest loading
# that lets it be factorised is used, since any loading lowers the highest scores.
LOADINGS = (0.0, 1e-14, 1e-12, 1e-10, 1e-6)


@dataclass(frozen=True)
class Correlations:
    """sum_t a[t] b[t + lag] for lags below TAPS, with every signal scaled to an energy of 1."""

    among: np.ndarray  # (references, references, lags)
    across: np.ndarray  # (references, signals, lags)
    norms: np.ndarray  # (references + signals,): what each was divided by


def correlate(read: Callable[[int, int], np.ndarray], length: int, count: int) -> Correlations:
    """Correlate the first `count` rows of `read(start, stop)` with all of its rows, in blocks.

    `read` gives float64 (rows, stop - start), with zeros past each row's end. The references
    end by `length`, and the other signals less than TAPS later.
    """
    spectrum: np.ndarray | float = 0.0
    energy: np.ndarray | float = 0.0
    for start in range(0, length + TAPS, STEP):
        hops = min(STEP // HOP, -((start - length - TAPS) // HOP))
        rows = read(start, start + hops * HOP + TAPS)
        energy += np.einsum("rt,rt->r", rows[:, :-TAPS], rows[:, :-TAPS])
        frames = sliding_window_view(rows, SIZE, axis=1)[:, ::HOP]
        early, late = fft.rfft(frames[:count, :, :HOP], SIZE).conj(), fft.rfft(frames)
        spectrum += np.einsum("ahf,bhf->abf", early, late)
    norms = np.sqrt(np.where(energy, energy, 1))
    lags = fft.irfft(spectrum)[..., :TAPS] / np.outer(norms[:count], norms)[..., None]
    return Correlations(lags[:, :count], lags[:, count:], norms)


def explained(correlations: Correlations, references: Sequence[int]) -> np.ndarray:
    """Return the share of each signal's energy that these references explain together."""
    among = correlations.among[np.ix_(references, references)]
    products = np.concatenate([correlations.across[one].T for one in references])
    solved = linalg.solve_triangular(_factor(among), products, lower=True, check_finite=False)
    return np.sum(solved**2, axis=0)


def best_filter(correlations: Correlations) -> np.ndarray:
    """Return the taps that bring a lone reference closest to a lone signal, at their own levels."""
    taps = linalg.cho_solve((_factor(correlations.among), True), correlations.across[0, 0])
    return taps * correlations.norms[1] / correlations.norms[0]


def _factor(among: np.ndarray) -> np.ndarray:
    """Return the Cholesky factor of the block Toeplitz Gram matrix, in its lower triangle."""
    both_ways = np.concatenate([among[..., :0:-1], among.transpose(1, 0, 2)], axis=-1)
    blocks = sliding_window_view(both_ways, TAPS, axis=-1)[:, :, ::-1].transpose(0, 2, 1, 3)
    gram = np.empty((len(among) * TAPS,) * 2)
    for loading in LOADINGS:
        gram.reshape(blocks.shape)[:] = blocks
        gram[np.diag_indices_from(gram)] += loading
        factor, failed = linalg.lapack.dpotrf(gram.T, lower=True, clean=False, overwrite_a=True)
        if not failed:
            break
    return factor
