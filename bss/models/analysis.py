"""Every model fitted to one table: the work of `bss analyze`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bss.errors import BssError
from bss.models import diagnostics, gaussianity, selection
from bss.models.comparison import Candidate, compare_models
from bss.models.factor import most_factors
from bss.models.ica import Unmixing, fastica
from bss.models.moments import Moments, as_moments, project
from bss.models.pca import Principal, count_by_elbow, count_by_share, pca_of_moments
from bss.models.procedure import FactorReport, factor_procedure
from bss.signal.base import Progress

MAX_VARIABLES = 200
SPARE_ROWS = 5  # beyond one for each variable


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
class Recording:
    """What the separator makes of a recording's channels."""

    seconds: float  # that were analysed
    one_matrix: bool | None  # False for a room; None for what is too brief, or only steady noise
    sources: int | None  # above the sensor noise; None unless one matrix explains the recording


@dataclass(frozen=True)
class Analysis:
    """What `bss analyze` reports, field for field as its JSON has it.

    Whatever needs the rows themselves is None for a correlation matrix.
    """

    recording: Recording | None  # None for a table
    variables: tuple[str, ...]
    rows: int
    means: np.ndarray | None
    deviations: np.ndarray | None  # with rows - 1 as the divisor
    kurtosis: np.ndarray | None
    screening: Screening
    pca: Components
    factor_counts: FactorCounts
    factor_analysis: FactorReport | None  # None where no factor can be found
    models: tuple[Candidate, ...]
    ica: Independent | None
    subsets: dict[str, selection.Subset]  # "forward" and "backward", if asked for
    notes: tuple[str, ...]


def usable(
    data: np.ndarray | Moments, names: Sequence[str], source: str
) -> tuple[list[int], list[str]]:
    """Return the variables that add something to those before them, and notes on the others.

    This is a Cholesky factorisation of the correlations that passes over zero pivots.
    """
    rows, width = data.count if isinstance(data, Moments) else len(data), len(names)
    if width > MAX_VARIABLES:
        raise BssError(
            f"{source} has {width} variables and the limit is {MAX_VARIABLES}; choose some with "
            "--columns."
        )
    if rows < width + SPARE_ROWS:
        raise BssError(
            f"{source} has {rows} complete rows and its {width} variables need "
            f"{width + SPARE_ROWS}; supply more rows, choose fewer variables with --columns, or "
            "give --cases for a correlation matrix."
        )
    partial, kept, notes = as_moments(data).correlation if width else np.eye(0), [], []
    varies = np.diag(partial) > 0
    for index, name in enumerate(names):
        if partial[index, index] > 1e-10:
            kept.append(index)
            partial = partial - np.outer(partial[index], partial[index]) / partial[index, index]
        elif isinstance(data, Moments) and partial[index, index] < -1e-10:
            raise BssError(
                f"No data can have the correlations in {source}: those of {name} contradict the "
                "ones before it; check them for slips, or leave it out with --columns."
            )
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
    data: np.ndarray | Moments,
    names: Sequence[str],
    choices: Choices,
    progress: Progress = lambda share: None,
    *,
    recording: Recording | None = None,
    unmixing: Unmixing | None = None,
) -> Analysis:
    """Analyse float64 (rows, variables), or their moments. All the variables must be `usable`.

    recording: what is known of it, if the rows are samples. Its sources are then the factors.
    unmixing: a (components, variables) matrix that ICA has already found, to report as it is.
    """
    stats, table = as_moments(data), None if isinstance(data, Moments) else data
    rows = stats.count
    _check(choices, len(names))
    correlation, unbiased = stats.correlation, rows / (rows - 1)
    standard = pca_of_moments(stats.standardised)
    principal = standard if choices.standardise else pca_of_moments(stats)
    variances = principal.variances * (1 if choices.standardise else unbiased)
    counts = _count_factors(correlation, standard.variances, rows)
    likely = (recording and recording.sources) or counts.parallel
    factors, report = choices.factors or min(likely, counts.most), None
    if factors:
        report = factor_procedure(
            data, factors, extraction=choices.extraction, rotate=choices.rotation
        )
    progress(0.2)
    models = compare_models(data, range(max(factors - 2, 0), factors + 3))
    progress(0.5)
    independent = None
    if table is not None:
        if choices.components or unmixing is None:
            unmixing = _fastica(table, stats, standard.leading(choices.components or standard.rank))
        independent = _independent(table, stats, unmixing)
    progress(0.9)
    searches = {"forward": selection.forward, "backward": selection.backward}
    return Analysis(
        recording=recording,
        variables=tuple(names),
        rows=rows,
        means=None if table is None else stats.mean,
        deviations=None if table is None else stats.deviations * unbiased**0.5,
        kurtosis=None if table is None else gaussianity.kurtosis(table),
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
        notes=(
            *(() if recording else _factor_notes(names, counts, report)),
            *(_ica_notes(independent) if independent else ()),
        ),
    )


def factor_scores(data: np.ndarray, analysis: Analysis) -> dict[str, np.ndarray]:
    """Return the rows' scores on each factor by each method, under names like "F1 bartlett"."""
    if analysis.factor_analysis is None:
        raise BssError("There are no factor scores, since no factor was found; try --factors 1.")
    standard = (data - data.mean(axis=0)) / data.std(axis=0, ddof=1)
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


def _fastica(data: np.ndarray, stats: Moments, standard: Principal) -> Unmixing:
    """Run FastICA on these principal components of the standardised rows."""
    whitening = standard.whitening / stats.deviations
    white = project(data, stats.mean, whitening).T.astype(np.float32)
    fit = fastica(white, np.random.default_rng(0).standard_normal((len(white), len(white))))
    return replace(fit, matrix=fit.matrix @ whitening)


def _independent(data: np.ndarray, stats: Moments, unmixing: Unmixing) -> Independent:
    """Order components by the variance that they explain, give them signs, and measure them."""
    cross = unmixing.matrix @ stats.covariance
    mixing = np.linalg.solve(cross @ unmixing.matrix.T, cross).T
    standard = mixing / stats.deviations[:, None]
    signs = np.where(standard.sum(axis=0) < 0, -1, 1)
    order = np.argsort(-np.square(standard).sum(axis=0))
    demixing = (signs[:, None] * unmixing.matrix)[order]
    sources = project(data, stats.mean, demixing)
    return Independent(
        mixing=(mixing * signs)[:, order],
        demixing=demixing,
        kurtosis=gaussianity.kurtosis(sources),
        negentropy=gaussianity.negentropy(sources),
        gaussian=gaussianity.looks_gaussian(sources),
        converged=unmixing.converged,
    )


def _factor_notes(
    names: Sequence[str], counts: FactorCounts, report: FactorReport | None
) -> Iterator[str]:
    if not counts.most:
        yield "Factor analysis needs three or more variables, so it was left out."
    elif report is None:
        yield "No factor stands out from chance; --factors fits some all the same."
    else:
        if report.heywood:
            which = ", ".join(names[index] for index in report.heywood)
            yield (
                f"Heywood case: the unique variance of {which} fell to its floor, "
                "which points to too many factors, too few rows or no noise."
            )
        if not report.converged:
            yield "Factor analysis did not converge; try fewer factors."


def _ica_notes(ica: Independent) -> Iterator[str]:
    if ica.gaussian.sum() > 1:
        yield (
            f"{ica.gaussian.sum()} of ICA's components cannot be told from Gaussian, so their "
            "split among themselves is arbitrary; any others are still recovered."
        )
    elif not ica.converged:
        yield "ICA did not converge; try fewer --components."
