"""The picture of `bss analyze`. Lines are named in legends below the axes, where none can meet."""

import io
import warnings

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from bss.models.analysis import Analysis, Independent
from bss.models.gaussianity import kurtosis
from bss.views.analysis import findings
from bss.views.colours import BLUE, GREY, LINES
from bss.views.names import brief

_MOST_POINTS = 6000


def draw_analysis(analysis: Analysis, data: np.ndarray | None, format: str) -> bytes:
    """Return `analysis_figure` as png, svg or pdf."""
    picture = io.BytesIO()
    with rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        analysis_figure(analysis, data).savefig(picture, format=format, dpi=100)
    return picture.getvalue()


def analysis_figure(analysis: Analysis, data: np.ndarray | None) -> Figure:
    """Draw an analysis of (rows, variables), or of a correlation matrix if there are no rows."""
    ica, recording = analysis.ica, analysis.recording
    if data is None or ica is None:
        figure = Figure(figsize=(11, 5.5), layout="constrained")
        scree, loadings = figure.subplots(1, 2)
        _scree(scree, analysis)
        _loadings(loadings, analysis)
        return figure
    figure = Figure(figsize=(15, 10), layout="constrained")
    top, bottom = figure.subfigures(2, 1, False, hspace=0.04, height_ratios=(1.3, 1))[:, 0]
    # The least Gaussian components, since the directions of the others may mean nothing.
    shown = np.sort(np.argsort(-ica.negentropy)[: len(LINES)])
    if recording:
        figure.suptitle("\n".join(findings(recording, data.shape[1])[:2]), weight="bold")
        variances, scatter, mixing = top.subplots(1, 3)
        _variances(variances, analysis, recording.sources)
        shape = ica.mixing / data.std(axis=0)[:, None]
        _heat_map(mixing, analysis, shape, "IC", "ICA's mixing matrix, standardised")
    else:
        scree, loadings, scatter = top.subplots(1, 3)
        _scree(scree, analysis)
        _loadings(loadings, analysis)
    _scatter(scatter, analysis, data, ica, shown)
    _histograms(bottom, analysis, data, ica, shown)
    return figure


def _name(analysis: Analysis, index: int) -> str:
    return brief(analysis.variables[index], 24)


def _legend(axes: Axes) -> None:
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3, frameon=False, fontsize=9)


def _scree(axes: Axes, analysis: Analysis) -> None:
    counts = analysis.factor_counts
    places = np.arange(len(counts.eigenvalues)) + 1
    axes.plot(places, counts.eigenvalues, "o-", color=BLUE, markersize=4, label="Data")
    axes.plot(places, counts.chance, "--", color=LINES[0], label="Parallel analysis")
    axes.axhline(1, color=GREY, linestyle=":", label="Kaiser's rule")
    axes.set(title="Scree", xlabel="Component", ylabel="Eigenvalue of the correlations", ylim=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(axes)


def _variances(axes: Axes, analysis: Analysis, sources: int | None) -> None:
    """The scree in decibels, where a quiet source stands clear of the noise."""
    variances = analysis.pca.variances
    places = np.arange(len(variances)) + 1
    levels = 10 * np.log10(np.maximum(variances / variances[0], 1e-15))
    axes.plot(places, levels, "o-", color=BLUE, markersize=4)
    if sources:
        axes.axvspan(0.5, sources + 0.5, color=BLUE, alpha=0.1, lw=0, label="Signal subspace")
        _legend(axes)
    axes.set(title="PCA", xlabel="Component", ylabel="Variance (dB, 0 is the largest)")
    axes.set_xlim(0.5, len(places) + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _loadings(axes: Axes, analysis: Analysis) -> None:
    if analysis.factor_analysis:
        _heat_map(axes, analysis, analysis.factor_analysis.loadings, "F", "Factor loadings")
    else:
        _heat_map(axes, analysis, analysis.pca.axes, "PC", "Principal axes")


def _heat_map(axes: Axes, analysis: Analysis, values: np.ndarray, prefix: str, title: str) -> None:
    """Show (variables, components), from -1 to 1, with as many labels as have room."""
    image = axes.imshow(values, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="none")
    rows, columns = values.shape
    shown = range(0, rows, -(-rows // 25))
    axes.set_yticks(shown, [_name(analysis, index) for index in shown], fontsize=8)
    shown = range(0, columns, -(-columns // 8))
    axes.set_xticks(shown, [f"{prefix}{index + 1}" for index in shown], fontsize=8)
    axes.set_title(title)
    if rows <= 25 and columns <= 8:
        for (row, column), value in np.ndenumerate(values):
            ink = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, f"{value:z.2f}", ha="center", va="center", color=ink, size=8)
    else:
        axes.figure.colorbar(image)


def _scatter(
    axes: Axes, analysis: Analysis, data: np.ndarray, ica: Independent, shown: np.ndarray
) -> None:
    """Two variables as they are; more of them in the plane of the first two principal axes."""
    pca, flat = analysis.pca, data.shape[1] == 2
    scale = data.std(axis=0, ddof=1) if pca.standardised else np.ones(data.shape[1])
    plane = np.eye(2) if flat else pca.axes[:, :2]
    points = (data[:: -(-len(data) // _MOST_POINTS)] - analysis.means) / scale @ plane
    size, alpha = (3, 0.4) if len(points) > 1000 else (14, 0.8)
    axes.scatter(points[:, 0], points[:, 1], s=size, c=GREY, alpha=alpha, lw=0, rasterized=True)
    reach = 1.1 * np.quantile(np.abs(points), 0.998) or 1

    def line(direction: np.ndarray, style: str, colour: str, label: str) -> None:
        tip = direction * 2 * reach / (np.linalg.norm(direction) or 1)
        axes.plot(*np.transpose([-tip, tip]), style, color=colour, linewidth=1.2, label=label)

    for index, style in enumerate(("--", ":")):
        line(pca.axes[:, index] @ plane, style, BLUE, f"PC{index + 1}")
    arbitrary = ica.gaussian & (1 < ica.gaussian.sum() < len(ica.gaussian))
    for index, colour in zip(shown, LINES, strict=False):
        if not arbitrary[index]:
            line(ica.mixing[:, index] / scale @ plane, "-", colour, f"IC{index + 1}")
    unit = " (standardised)" if pca.standardised else ""
    x, y = (_name(analysis, i) + unit if flat else f"PC{i + 1}" for i in range(2))
    axes.set(title="PCA's and ICA's axes", xlabel=x, ylabel=y)
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), box_aspect=1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, symmetric=True))
        axis.set_major_formatter("{x:z.3g}")  # a shared exponent would stand on the labels
    _legend(axes)


def _histograms(
    figure: SubFigure, analysis: Analysis, data: np.ndarray, ica: Independent, shown: np.ndarray
) -> None:
    """The first variables, above as many independent components."""
    grid = figure.subplots(2, len(shown), squeeze=False, sharex=True, sharey=True)
    figure.suptitle("Histograms against a Gaussian (black), in standard deviations")
    for column, (index, colour) in enumerate(zip(shown, LINES, strict=False)):
        _histogram(grid[0, column], data[:, column], _name(analysis, column), GREY)
        _histogram(grid[1, column], data @ ica.demixing[index], f"IC{index + 1}", colour)


def _histogram(axes: Axes, values: np.ndarray, name: str, colour: str) -> None:
    edges = np.linspace(-5, 5, int(np.clip(1.5 * len(values) ** 0.5, 16, 100)) // 2 * 2)
    counts = np.histogram((values - values.mean()) / values.std(), edges)[0]
    axes.stairs(counts / len(values) / np.diff(edges), edges, fill=True, color=colour, alpha=0.7)
    x = np.linspace(-5, 5, 200)
    axes.plot(x, np.exp(-x * x / 2) / np.sqrt(2 * np.pi), color="black", linewidth=1)
    axes.set_title(f"{name}: kurtosis {kurtosis(values[:, None])[0]:z.2f}", fontsize=10)
