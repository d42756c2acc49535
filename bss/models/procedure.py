"""A factor analysis from extraction to validation, on the correlation scale."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bss.models import diagnostics, rotation
from bss.models.comparison import folds
from bss.models.factor import Factors, maximum_likelihood, principal_axes
from bss.models.generative import Scoring
from bss.models.moments import Moments, as_moments, moments

EXTRACTIONS: dict[str, Callable[[Moments, int], Factors]] = {
    "ml": maximum_likelihood,
    "axes": principal_axes,
}
ROTATIONS: dict[str, Callable[[np.ndarray], rotation.Rotated]] = {
    "varimax": rotation.varimax,
    "promax": rotation.promax,
    "none": rotation.unrotated,
}
SALIENT = 0.3  # the loading from which a variable counts towards a factor's scale


@dataclass(frozen=True)
class FactorReport:
    """Matrices are (variables, factors), and variables are counted from 0."""

    extraction: str
    rotation: str
    converged: bool
    loadings: np.ndarray
    communalities: np.ndarray
    unique_variances: np.ndarray
    heywood: tuple[int, ...]  # the variables whose unique variance fell to its floor
    variance_shares: np.ndarray  # of all the variance, for each factor
    factor_correlations: np.ndarray
    score_weights: dict[Scoring, np.ndarray]  # standardised rows times these give the scores
    fit: diagnostics.Fit
    alpha: tuple[float | None, ...]  # of each factor's own variables; None if under two
    congruence: np.ndarray | None  # between two random halves; None without enough rows


def factor_procedure(
    data: np.ndarray | Moments, factors: int, *, extraction: str = "ml", rotate: str = "varimax"
) -> FactorReport:
    """Analyse (rows, variables), or their moments, whose correlation matrix has full rank."""

    def solve(stats: Moments) -> tuple[Factors, rotation.Rotated]:
        model = EXTRACTIONS[extraction](stats.standardised, factors)
        return model, ROTATIONS[rotate](model.loadings)

    whole = as_moments(data)
    correlation, (model, turned) = whole.correlation, solve(whole)
    congruence = None
    if not isinstance(data, Moments) and len(data) >= 4 * data.shape[1]:
        half = folds(len(data), 2)
        one, other = (solve(moments(data[half == side]))[1].loadings for side in (0, 1))
        congruence = diagnostics.congruence(diagnostics.matched(turned.loadings, one), other)
    kinds: tuple[Scoring, ...] = ("regression", "bartlett")
    return FactorReport(
        extraction=extraction,
        rotation=rotate,
        converged=model.converged,
        loadings=turned.loadings,
        communalities=model.communalities,
        unique_variances=model.unique,
        heywood=tuple(np.flatnonzero(model.heywood).tolist()),
        variance_shares=np.mean(turned.loadings * (turned.loadings @ turned.correlations), axis=0),
        factor_correlations=turned.correlations,
        score_weights={kind: turned.turn(model.score_weights(kind).T) for kind in kinds},
        fit=diagnostics.goodness_of_fit(correlation, model, whole.count),
        alpha=tuple(_alpha(correlation, turned.loadings, factor) for factor in range(factors)),
        congruence=congruence,
    )


def _alpha(correlation: np.ndarray, loadings: np.ndarray, factor: int) -> float | None:
    """Standardised alpha of the variables that load most on a factor, reversed where negative."""
    sizes = np.abs(loadings)
    own = (sizes.argmax(axis=1) == factor) & (sizes[:, factor] >= SALIENT)
    if own.sum() < 2:
        return None
    signs = np.sign(loadings[own, factor])
    return diagnostics.cronbach_alpha(correlation[np.ix_(own, own)] * np.outer(signs, signs))
