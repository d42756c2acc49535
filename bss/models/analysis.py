"""Every model fitted to one table: the work of `bss analyze`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bss.errors import BssError
from bss.models import diagnostics, gaussianity, selection
from bss.models.comparison import Candidate, compare_models
from bss.models.factor import most_factors
from bss.models.ica import fastica
from bss.models.moments import Moments, moments, project
from bss.models.pca import Principal, count_by_elbow, count_by_share, pca_of_moments
from bss.models.procedure import FactorReport, factor_procedure
from bss.signal.base import Progress

MAX_VARIABLES = 200
_SPARE_ROWS = 5  # beyond one for each variable


@dataclass(frozen=True)
class Choices:
    """What the user may choose. Counts left as None are worked out."""

    standardise: bool = True  # PCA on correlations rather than covariances
    share: float = 0.9
    components: int | None = None
    factors: int | None = None
    extraction: str = "ml"
    rotation: str = "varimax"
    pick: int | None = None


@dataclass(frozen=True)
class Screening:
    correlation: np.ndarray
    kmo: diagnostics.Adequacy
    bartlett: diagnostics.ChiSquare


@dataclass(frozen=True)
class Components:
    standardised: bool
    variances: np.ndarray  # with rows - 1 as the divisor
    shares: np.ndarray
    axes: np.ndarray  # (variables, components)
    share: float
    by_share: int
    by_elbow: int


@dataclass(frozen=True)
class FactorCounts:
    eigenvalues: np.ndarray  # of the correlation matrix
    chance: np.ndarray  # what independent variables reach one time in twenty
    kaiser: int
    scree: int
    parallel: int
    most: int  # that so many variables can determine


@dataclass(frozen=True)
class Independent:
    """Components of unit variance, the strongest first, in the variables' own units."""

    mixing: np.ndarray  # (variables, components)
    demixing: np.ndarray  # (components, variables)
    kurtosis: np.ndarray
    negentropy: np.ndarray
    gaussian: np.ndarray  # true where a component cannot be told from Gaussian
    converged: bool


@dataclass(frozen=True)
class Analysis:
    """What `bss analyze` reports, field for field as its JSON has it."""

    variables: tuple[str, ...]
    rows: int
    means: np.ndarray
    deviations: np.ndarray  # with rows - 1 as the divisor
    kurtosis: np.ndarray
    screening: Screening
    pca: Components
    factor_counts: FactorCounts
    factor_analysis: FactorReport | None  # None where no factor can be found
    models: tuple[Candidate, ...]
    ica: Independent
    subsets: dict[str, selection.Subset]  # "forward" and "backward", if asked for
    notes: tuple[str, ...]


def usable(data: np.ndarray, names: Sequence[str], source: str) -> tuple[list[int], list[str]]:
    """Return the variables that add something to those before them, and notes on the others."""
    rows, width = data.shape
    if width > MAX_VARIABLES:
        raise BssError(
            f"{source} has {width} variables and the limit is {MAX_VARIABLES}; choose some with "
            "--columns."
        )
    if rows < width + _SPARE_ROWS:
        raise BssError(
            f"{source} has {rows} complete rows and its {width} variables need "
            f"{width + _SPARE_ROWS}; supply more rows, or choose fewer variables with --columns."
        )
    left, kept, notes = moments(data).correlation if width else np.eye(0), [], []
    varies = np.diag(left) > 0
    for index, name in enumerate(names):
        if left[index, index] > 1e-10:
            kept.append(index)
            left = left - np.outer(left[index], left[index]) / left[index, index]
        else:
            cause = "follows exactly from those before it" if varies[index] else "never changes"
            notes.append(f"Left out {name}, which {cause}.")
    if len(kept) < 2:
        raise BssError(
            f"{source} has {'only one' if kept else 'no'} column or channel that varies in its own "
            "way; supply two or more."
        )
    return kept, notes


def analyse(
    data: np.ndarray,
    names: Sequence[str],
    choices: Choices,
    progress: Progress = lambda share: None,
) -> Analysis:
    """Analyse float64 (rows, variables), all of which are `usable`."""
    stats = moments(data)
    rows, width = data.shape
    _check(choices, width)
    correlation, unbiased = stats.correlation, rows / (rows - 1)
    standard = pca_of_moments(Moments(np.zeros(width), correlation, rows))
    principal = standard if choices.standardise else pca_of_moments(stats)
    variances = principal.variances * (1 if choices.standardise else unbiased)
    counts = _count_factors(correlation, standard.variances, rows)
    factors = choices.factors or min(counts.parallel, counts.most)
    report = None
    if factors:
        report = factor_procedure(
            data, factors, extraction=choices.extraction, rotate=choices.rotation
        )
    progress(0.2)
    models = compare_models(data, range(max(factors - 2, 0), factors + 3))
    progress(0.5)
    independent = _independent(data, stats, standard.leading(choices.components or standard.rank))
    progress(0.9)
    searches = {"forward": selection.forward, "backward": selection.backward}
    return Analysis(
        variables=tuple(names),
        rows=rows,
        means=stats.mean,
        deviations=stats.deviations * unbiased**0.5,
        kurtosis=gaussianity.kurtosis(data),
        screening=Screening(
            correlation, diagnostics.kmo(correlation), diagnostics.sphericity(correlation, rows)
        ),
        pca=Components(
            standardised=choices.standardise,
            variances=variances,
            shares=principal.shares,
            axes=principal.axes.T,
            share=choices.share,
            by_share=count_by_share(variances, choices.share),
            by_elbow=count_by_elbow(variances),
        ),
        factor_counts=counts,
        factor_analysis=report,
        models=tuple(models),
        ica=independent,
        subsets={name: run(stats, choices.pick) for name, run in searches.items() if choices.pick},
        notes=tuple(_notes(names, counts, report, independent)),
    )


def factor_scores(data: np.ndarray, analysis: Analysis) -> dict[str, np.ndarray]:
    """Return the rows' scores on each factor by each method, under names like "F1 bartlett"."""
    if analysis.factor_analysis is None:
        raise BssError("There are no factor scores, since no factor was found; try --factors 1.")
    standard = (data - analysis.means) / analysis.deviations
    return {
        f"F{index + 1} {kind}": standard @ column
        for kind, weights in analysis.factor_analysis.score_weights.items()
        for index, column in enumerate(weights.T)
    }


def _check(choices: Choices, width: int) -> None:
    if not 0 < choices.share <= 1:
        raise BssError(f"--variance is a share above 0 and up to 1, like 0.9, not {choices.share}.")
    limits = (
        ("--factors", choices.factors, most_factors(width)),
        ("--components", choices.components, width),
        ("--pick", choices.pick, width),
    )
    for option, count, most in limits:
        if count is not None and not 1 <= count <= most:
            advice = f"choose from 1 to {most}" if most else "that needs three or more"
            raise BssError(f"{option} cannot be {count} with {width} variables; {advice}.")


def _count_factors(correlation: np.ndarray, eigenvalues: np.ndarray, rows: int) -> FactorCounts:
    chance = diagnostics.chance_eigenvalues(len(correlation), rows)
    return FactorCounts(
        eigenvalues=eigenvalues,
        chance=chance,
        kaiser=diagnostics.count_by_kaiser(correlation),
        scree=count_by_elbow(eigenvalues),
        parallel=diagnostics.count_by_parallel_analysis(correlation, chance),
        most=most_factors(len(correlation)),
    )


def _independent(data: np.ndarray, stats: Moments, standard: Principal) -> Independent:
    whitening = standard.whitening / stats.deviations
    white = project(data, stats.mean, whitening).T.astype(np.float32)
    fit = fastica(white, np.random.default_rng(0).standard_normal((len(white), len(white))))
    demixing = fit.matrix @ whitening
    shape = demixing @ stats.covariance / stats.deviations
    demixing *= np.where(shape.sum(axis=1) < 0, -1, 1)[:, None]
    demixing = demixing[np.argsort(-np.vecdot(shape, shape))]
    sources = project(data, stats.mean, demixing)
    return Independent(
        mixing=stats.covariance @ demixing.T,
        demixing=demixing,
        kurtosis=gaussianity.kurtosis(sources),
        negentropy=gaussianity.negentropy(sources),
        gaussian=gaussianity.looks_gaussian(sources),
        converged=fit.converged,
    )


def _notes(
    names: Sequence[str], counts: FactorCounts, report: FactorReport | None, ica: Independent
) -> list[str]:
    notes = []
    if not counts.most:
        notes.append("Factor analysis needs three or more variables, so it was left out.")
    elif report is None:
        notes.append("No factor stands out from chance; --factors fits some all the same.")
    else:
        if report.heywood:
            which = ", ".join(names[index] for index in report.heywood)
            notes.append(
                f"Heywood case: the unique variance of {which} fell to its floor, "
                "which points to too many factors, too few rows or no noise."
            )
        if not report.converged:
            notes.append("Factor analysis did not converge; try fewer factors.")
    if ica.gaussian.sum() > 1:
        notes.append(
            f"{ica.gaussian.sum()} of ICA's components cannot be told from Gaussian, so their "
            "split among themselves is arbitrary; any others are still recovered."
        )
    elif not ica.converged:
        notes.append("ICA did not converge; try fewer --components.")
    return notes
