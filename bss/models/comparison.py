"""Which Gaussian model describes a table best."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bss.models.factor import maximum_likelihood, most_factors
from bss.models.generative import LatentGaussian, free_loadings, full_gaussian, ppca
from bss.models.moments import Moments, as_moments, moments
from bss.models.pca import pca_of_moments


@dataclass(frozen=True)
class Candidate:
    model: str
    factors: int | None
    parameters: int
    log_likelihood: float  # per row, of the rows it was fitted to
    held_out: float | None  # per row, of rows it has not seen; None if only moments were given
    bic: float  # lower is better


def folds(rows: int, count: int, seed: int = 0) -> np.ndarray:
    """Deal rows at random into folds. Long tables go in runs, as neighbours may be near copies."""
    runs = np.arange(rows) * min(rows, 1000) // rows
    return np.random.default_rng(seed).permutation(runs[-1] + 1)[runs] % count


def compare_models(
    data: np.ndarray | Moments, counts: Iterable[int], *, parts: int = 5
) -> list[Candidate]:
    """Score PPCA and factor analysis with each count of factors, and the full Gaussian.

    data: (rows, variables), or their moments.
    counts: those that the variables cannot determine are left out.
    """
    whole, splits = as_moments(data), []
    rows, width = whole.count, len(whole.mean)
    if not isinstance(data, Moments):
        fold = folds(rows, parts)
        splits = [(moments(data[fold != i]), moments(data[fold == i])) for i in range(parts)]

    def judge(
        name: str, factors: int | None, free: int, fit: Callable[[Moments], LatentGaussian]
    ) -> Candidate:
        own = rows * fit(whole).mean_log_likelihood(whole)
        unseen = sum(b.count * fit(a).mean_log_likelihood(b) for a, b in splits)
        bic = (width + free) * np.log(rows) - 2 * own
        held_out = float(unseen / rows) if splits else None
        return Candidate(name, factors, width + free, own / rows, held_out, float(bic))

    def with_factors(count: int) -> Iterable[Candidate]:
        free = free_loadings(width, count)
        if count < width:
            yield judge("PPCA", count, free + 1, lambda s: ppca(pca_of_moments(s, count)))
        if count <= most_factors(width):
            yield judge("factor analysis", count, free + width, partial(_factors, count))

    candidates = [candidate for count in counts for candidate in with_factors(count)]
    return [*candidates, judge("full Gaussian", None, width * (width + 1) // 2, full_gaussian)]


def _factors(count: int, stats: Moments) -> LatentGaussian:
    # PPCA's noise has no floor to speak of, so the customary one would be a handicap.
    return maximum_likelihood(stats, count, tolerance=1e-7, floor=1e-8)
