"""Which Gaussian model describes a table best."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from bss.models.factor import maximum_likelihood, most_factors
from bss.models.generative import LatentGaussian, free_loadings, full_gaussian, ppca
from bss.models.moments import Moments, moments
from bss.models.pca import pca_of_moments


@dataclass(frozen=True)
class Candidate:
    model: str
    factors: int | None
    parameters: int
    log_likelihood: float  # per row, of the rows it was fitted to
    held_out: float  # per row, of rows it has not seen; higher is better
    bic: float  # lower is better


def folds(rows: int, count: int, seed: int = 0) -> np.ndarray:
    """Deal rows at random into folds. Long tables go in runs, as neighbours may be near copies."""
    runs = np.arange(rows) * min(rows, 1000) // rows
    return np.random.default_rng(seed).permutation(runs[-1] + 1)[runs] % count


def compare_models(data: np.ndarray, counts: Iterable[int], *, parts: int = 5) -> list[Candidate]:
    """Score PPCA and factor analysis with each count of factors, and the full Gaussian.

    Counts that the variables cannot determine are left out.
    """
    rows, width = data.shape
    fold = folds(rows, parts)
    whole, seen = moments(data), [moments(data[fold != part]) for part in range(parts)]

    def judge(
        name: str, factors: int | None, free: int, fit: Callable[[Moments], LatentGaussian]
    ) -> Candidate:
        own = float(fit(whole).log_likelihood(data).sum())
        unseen = sum(fit(s).log_likelihood(data[fold == i]).sum() for i, s in enumerate(seen))
        bic = (width + free) * np.log(rows) - 2 * own
        return Candidate(name, factors, width + free, own / rows, float(unseen / rows), float(bic))

    def with_factors(count: int) -> Iterable[Candidate]:
        free = free_loadings(width, count)
        if count < width:
            yield judge("PPCA", count, free + 1, lambda s: ppca(pca_of_moments(s, count)))
        if count <= most_factors(width):
            yield judge(
                "factor analysis", count, free + width, lambda s: maximum_likelihood(s, count)
            )

    found = [candidate for count in counts for candidate in with_factors(count)]
    return [*found, judge("full Gaussian", None, width * (width + 1) // 2, full_gaussian)]
