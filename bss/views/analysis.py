"""The tables of `bss analyze`."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from bss.models.analysis import Analysis, Recording
from bss.models.diagnostics import ChiSquare
from bss.models.procedure import FactorReport
from bss.views.terminal import say, table

_WIDEST = 12  # columns of a matrix that a terminal can show
_EXTRACTIONS = {"ml": "maximum likelihood", "axes": "principal axes"}

_Columns = dict[str, Sequence[object]]


def show_analysis(analysis: Analysis) -> None:
    """Print a recording's sources and ICA first, or a table's factor analysis step by step."""
    if analysis.recording:
        _recording(analysis, analysis.recording)
    else:
        _survey(analysis)
    if analysis.subsets:
        _heading("Best subset, by the share of every variable's variance that it predicts")
    for search, subset in analysis.subsets.items():
        names = ", ".join(analysis.variables[index] for index in subset.variables)
        say(f"{search.capitalize()}: {names} ({subset.explained:.1%})")
    if analysis.notes:
        _heading("Notes")
    for note in analysis.notes:
        say(note)


def findings(recording: Recording, channels: int) -> list[str]:
    """Return sentences on how a recording was mixed and how many sources it holds, that first."""
    if recording.one_matrix is None:
        return ["The sources cannot be counted: the sound is too brief, or only steady noise."]
    if recording.sources is None:
        return [
            "This is a room: one matrix can neither count nor separate its sources.",
            "Sound reaches the channels with delays or echoes, so the components below are blends.",
            "bss separate counts the sources of a room, and separates them.",
        ]
    count = recording.sources
    most = f", the most that {channels} channels can show" if count == channels else ""
    return [
        f"{count} sources{most}." if count > 1 else "1 source, or several in one place.",
        "One matrix explains the recording: there is no delay or echo between its channels.",
    ]


def _recording(analysis: Analysis, recording: Recording) -> None:
    say(f"{recording.seconds:.3g} s of {len(analysis.variables)} channels")
    _heading("Sources")
    for line in findings(recording, len(analysis.variables)):
        say(line)
    _independent(analysis)
    _heading("Channels")
    _columns("Channel", analysis.variables, _distributions(analysis))
    _components(analysis)
    if analysis.factor_analysis:
        _loadings(analysis, analysis.factor_analysis)
        most = analysis.factor_counts.most
        say(f"Factors are blends of the sources, and these channels can determine at most {most}.")


def _survey(analysis: Analysis) -> None:
    counts = analysis.factor_counts
    say(f"{analysis.rows} {'rows' if analysis.ica else 'cases'} of {len(counts.chance)} variables")
    _screening(analysis)
    _components(analysis)
    _heading("Number of factors")
    say(
        f"Kaiser's rule {counts.kaiser}, scree {counts.scree}, "
        f"parallel analysis {counts.parallel}; these variables can determine at most {counts.most}."
    )
    if analysis.factor_analysis:
        _loadings(analysis, analysis.factor_analysis)
        _factors(analysis, analysis.factor_analysis)
    _models(analysis)
    _independent(analysis)


def _distributions(analysis: Analysis) -> _Columns:
    if analysis.means is None or analysis.deviations is None or analysis.kurtosis is None:
        return {}
    return {
        "Mean": [f"{value:.4g}" for value in analysis.means],
        "Deviation": [f"{value:.4g}" for value in analysis.deviations],
        "Kurtosis": _fixed(analysis.kurtosis, 2),
    }


def _screening(analysis: Analysis) -> None:
    screening = analysis.screening
    _heading("Variables")
    columns = _distributions(analysis) | {"KMO": _fixed(screening.kmo.variables, 2)}
    _columns("Variable", analysis.variables, columns)
    say(f"KMO {screening.kmo.overall:.3f}. Bartlett's sphericity: {_test(screening.bartlett)}.")
    _heading("Correlations")
    _triangle(analysis.variables, screening.correlation)


def _components(analysis: Analysis) -> None:
    pca = analysis.pca
    _heading(f"PCA of the {'correlations' if pca.standardised else 'covariances'}")
    columns: _Columns = {
        "Variance": [f"{value:.4g}" for value in pca.variances],
        "Share": [f"{value:.1%}" for value in pca.shares],
        "Together": [f"{value:.1%}" for value in np.cumsum(pca.shares)],
    }
    _columns("Component", _labels("PC", len(pca.shares)), columns)
    keep = f"Keep {pca.by_share} for {100 * pca.share:g}% of the variance"
    if analysis.recording:
        say(f"{keep}. A quiet source holds next to none of it.")
    else:
        say(f"{keep}, or {pca.by_elbow} by the elbow.")
    say()
    shown = max(pca.by_share, (analysis.recording and analysis.recording.sources) or 0)
    _columns("Axes", analysis.variables, _matrix("PC", pca.axes[:, :shown]))


def _loadings(analysis: Analysis, report: FactorReport) -> None:
    turned = "unrotated" if report.rotation == "none" else report.rotation
    _heading(f"Factor analysis: {_EXTRACTIONS[report.extraction]}, {turned}")
    columns = _matrix("F", report.loadings)
    columns["Communality"] = _fixed(report.communalities)
    columns["Unique"] = _fixed(report.unique_variances)
    _columns("Loadings", analysis.variables, columns)


def _factors(analysis: Analysis, report: FactorReport) -> None:
    names, labels = analysis.variables, _labels("F", report.loadings.shape[1])
    say()
    columns: _Columns = {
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
    held_out = {model: model.held_out for model in models if model.held_out is not None}
    best = {
        "held out": max(held_out, key=held_out.__getitem__, default=None),
        "BIC": min(models, key=lambda model: model.bic),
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
    if (ica := analysis.ica) is None:
        return
    _heading("ICA")
    columns: _Columns = {
        "Kurtosis": _fixed(ica.kurtosis, 2),
        "Negentropy": _fixed(ica.negentropy, 4),
        "Gaussian": ["could be" if alike else "no" for alike in ica.gaussian],
    }
    _columns("Component", _labels("IC", len(ica.kurtosis)), columns)
    say()
    shape = (ica.mixing.T / analysis.deviations).T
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
