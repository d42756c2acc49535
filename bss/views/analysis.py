"""The tables of `bss analyze`."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from bss.models.analysis import Analysis
from bss.models.diagnostics import ChiSquare
from bss.models.procedure import FactorReport
from bss.views.terminal import say, table

_WIDEST = 12  # columns of a matrix that a terminal can show
_EXTRACTIONS = {"ml": "maximum likelihood", "axes": "principal axes"}

_Columns = dict[str, Sequence[object]]


def show_analysis(analysis: Analysis) -> None:
    say(f"{analysis.rows} rows of {len(analysis.variables)} variables")
    _screening(analysis)
    _components(analysis)
    if analysis.factor_analysis:
        _factors(analysis, analysis.factor_analysis)
    _models(analysis)
    _independent(analysis)
    if analysis.subsets:
        _heading("Best subset, by the share of every variable's variance that it predicts")
    for search, subset in analysis.subsets.items():
        names = ", ".join(analysis.variables[index] for index in subset.variables)
        say(f"{search.capitalize()}: {names} ({subset.explained:.1%})")
    if analysis.notes:
        _heading("Notes")
    for note in analysis.notes:
        say(note)


def _screening(analysis: Analysis) -> None:
    screening = analysis.screening
    _heading("Variables")
    columns: _Columns = {
        "Mean": [f"{value:.4g}" for value in analysis.means],
        "Deviation": [f"{value:.4g}" for value in analysis.deviations],
        "Kurtosis": _fixed(analysis.kurtosis, 2),
        "KMO": _fixed(screening.kmo.variables, 2),
    }
    _columns("Variable", analysis.variables, columns)
    say(f"KMO {screening.kmo.overall:.3f}. Bartlett's sphericity: {_test(screening.bartlett)}.")
    _heading("Correlations")
    _triangle(analysis.variables, screening.correlation)


def _components(analysis: Analysis) -> None:
    pca, counts = analysis.pca, analysis.factor_counts
    _heading(f"PCA of the {'correlations' if pca.standardised else 'covariances'}")
    columns: _Columns = {
        "Variance": [f"{value:.4g}" for value in pca.variances],
        "Share": [f"{value:.1%}" for value in pca.shares],
        "Together": [f"{value:.1%}" for value in np.cumsum(pca.shares)],
    }
    _columns("Component", _labels("PC", len(pca.shares)), columns)
    say(
        f"Keep {pca.by_share} for {100 * pca.share:g}% of the variance, "
        f"or {pca.by_elbow} by the elbow."
    )
    say()
    _columns("Axes", analysis.variables, _matrix("PC", pca.axes[:, : pca.by_share]))
    _heading("Number of factors")
    say(
        f"Kaiser's rule {counts.kaiser}, scree {counts.scree}, "
        f"parallel analysis {counts.parallel}; these variables can determine at most {counts.most}."
    )


def _factors(analysis: Analysis, report: FactorReport) -> None:
    names, labels = analysis.variables, _labels("F", report.loadings.shape[1])
    turned = "unrotated" if report.rotation == "none" else report.rotation
    _heading(f"Factor analysis: {_EXTRACTIONS[report.extraction]}, {turned}")
    columns = _matrix("F", report.loadings)
    columns["Communality"] = _fixed(report.communalities)
    columns["Unique"] = _fixed(report.unique_variances)
    _columns("Loadings", names, columns)
    say()
    columns = {
        "Variance": [f"{value:.1%}" for value in report.variance_shares],
        "Cronbach's alpha": _fixed(report.alpha),
    }
    if report.congruence is not None:
        columns["Split-half congruence"] = _fixed(report.congruence)
    if report.rotation == "promax":
        columns |= _matrix("r with F", report.factor_correlations)
    _columns("Factor", labels, columns)
    for kind, weights in report.score_weights.items():
        say()
        _columns(f"{kind.capitalize()} score weights", names, _matrix("F", weights))
    fit = report.fit
    _heading("Fit")
    say(f"Are these factors enough? {_test(fit.chi_square).capitalize()}.")
    rmsea = "" if fit.rmsea is None else f"RMSEA {fit.rmsea:.3f}. "
    say(f"{rmsea}Residual correlations, with a root mean square of {fit.rms_residual:.3f}:")
    _triangle(names, fit.residuals)


def _models(analysis: Analysis) -> None:
    _heading("Gaussian models, by log-likelihood per row")
    models = analysis.models
    best = {
        "held out": max(models, key=lambda m: m.held_out),
        "BIC": min(models, key=lambda m: m.bic),
    }
    columns: _Columns = {
        "Factors": [model.factors for model in models],
        "Parameters": [model.parameters for model in models],
        "Fitted": _fixed(model.log_likelihood for model in models),
        "Held out": _fixed(model.held_out for model in models),
        "BIC": _fixed((model.bic for model in models), 1),
        "Best by": [", ".join(by for by in best if best[by] is model) for model in models],
    }
    _columns("Model", [model.model for model in models], columns)


def _independent(analysis: Analysis) -> None:
    ica = analysis.ica
    _heading("ICA")
    columns: _Columns = {
        "Kurtosis": _fixed(ica.kurtosis, 2),
        "Negentropy": _fixed(ica.negentropy, 4),
        "Gaussian": ["could be" if alike else "no" for alike in ica.gaussian],
    }
    _columns("Component", _labels("IC", len(ica.kurtosis)), columns)
    say()
    shape = ica.mixing / analysis.deviations[:, None]
    _columns("Standardised mixing", analysis.variables, _matrix("IC", shape))


def _heading(text: str) -> None:
    say()
    say(f"== {text}")


def _labels(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{index + 1}" for index in range(count)]


def _fixed(values: Iterable[float | None], digits: int = 3) -> list[object]:
    return [None if value is None else f"{value:z.{digits}f}" for value in values]


def _matrix(prefix: str, matrix: np.ndarray) -> _Columns:
    count = matrix.shape[1]
    columns: _Columns = {
        label: _fixed(matrix[:, i]) for i, label in enumerate(_labels(prefix, min(count, _WIDEST)))
    }
    if count > _WIDEST:
        columns[f"{count - _WIDEST} more in --json"] = [""] * len(matrix)
    return columns


def _columns(corner: str, labels: Sequence[str], columns: _Columns) -> None:
    table([corner, *columns], zip(labels, *columns.values(), strict=True))


def _triangle(names: Sequence[str], matrix: np.ndarray) -> None:
    """Show a symmetric matrix below its diagonal, or only its largest entries if it is wide."""
    if len(names) <= _WIDEST:
        columns: _Columns = {
            f"({j + 1})": [""] * (j + 1) + _fixed(matrix[j + 1 :, j], 2)
            for j in range(len(names) - 1)
        }
        _columns("Variable", [f"({i + 1}) {name}" for i, name in enumerate(names)], columns)
        return
    pairs = sorted(combinations(range(len(names)), 2), key=lambda p: -abs(matrix[p]))
    rows = [(names[i], names[j], f"{matrix[i, j]:.3f}") for i, j in pairs[:_WIDEST]]
    table(["Largest (all are in --json)", "With", "r"], rows)


def _test(test: ChiSquare) -> str:
    if test.p is None:
        return "no degree of freedom is left to test that"
    p = "p < 0.001" if test.p < 0.001 else f"p = {test.p:.3f}"
    return f"chi-square({test.degrees_of_freedom}) = {test.statistic:.2f}, {p}"
