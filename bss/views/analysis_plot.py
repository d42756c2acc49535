"""The picture of `bss analyze`."""

import io
import warnings

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bss.models.analysis import Analysis
from bss.views.terminal import printable

_PCA, _ICA, _DATA = "#0072b2", "#d55e00", "#777777"
_MOST_POINTS = 6000
_MOST_HISTOGRAMS = 4


def draw_analysis(analysis: Analysis, data: np.ndarray, format: str) -> bytes:
    """Return a png, svg or pdf picture of an analysis of (rows, variables)."""
    with rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(15, 9.5), layout="constrained")
        top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(1.1, 1))[:, 0]
        scree, loadings, scatter = top.subplots(1, 3)
        _scree(scree, analysis)
        _loadings(loadings, analysis)
        _scatter(scatter, analysis, data)
        ica = analysis.ica
        count = min(len(ica.kurtosis), _MOST_HISTOGRAMS)
        grid = bottom.subplots(2, count, squeeze=False, sharex=True, sharey=True)
        bottom.suptitle("Histograms against a Gaussian (black), in standard deviations")
        for column, index in enumerate(np.sort(np.argsort(-ica.negentropy)[:count])):
            name = _name(analysis, column)
            _histogram(grid[0, column], data[:, column], name, analysis.kurtosis[column], _DATA)
            source = data @ ica.demixing[index]
            _histogram(grid[1, column], source, f"IC{index + 1}", ica.kurtosis[index], _ICA)
        picture = io.BytesIO()
        figure.savefig(picture, format=format, dpi=100)
    return picture.getvalue()


def _name(analysis: Analysis, index: int) -> str:
    name = printable(analysis.variables[index])
    return name if len(name) <= 24 else f"{name[:23]}…"


def _scree(axes: Axes, analysis: Analysis) -> None:
    counts = analysis.factor_counts
    places = np.arange(len(counts.eigenvalues)) + 1
    axes.plot(places, counts.eigenvalues, "o-", color=_PCA, markersize=4, label="Data")
    axes.plot(places, counts.chance, "--", color=_ICA, label="Chance (parallel analysis)")
    axes.axhline(1, color=_DATA, linestyle=":", label="Kaiser's rule")
    axes.set(title="Scree", xlabel="Component", ylabel="Eigenvalue of the correlations", ylim=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()


def _loadings(axes: Axes, analysis: Analysis) -> None:
    if analysis.factor_analysis:
        values, prefix, title = analysis.factor_analysis.loadings, "F", "Factor loadings"
    else:
        values, prefix, title = analysis.pca.axes, "PC", "Principal axes"
    image = axes.imshow(values, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="none")
    rows, columns = values.shape
    shown = range(0, rows, -(-rows // 30))
    axes.set_yticks(shown, [_name(analysis, index) for index in shown], fontsize=8)
    shown = range(0, columns, -(-columns // 8))
    axes.set_xticks(shown, [f"{prefix}{index + 1}" for index in shown])
    axes.set_title(title)
    if rows <= 25 and columns <= 8:
        for (row, column), value in np.ndenumerate(values):
            ink = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, f"{value:z.2f}", ha="center", va="center", color=ink, size=8)
    else:
        axes.figure.colorbar(image)


def _scatter(axes: Axes, analysis: Analysis, data: np.ndarray) -> None:
    """Two variables as they are; more of them in the plane of the first two principal axes."""
    pca, flat = analysis.pca, data.shape[1] == 2
    scale = analysis.deviations if pca.standardised else np.ones(data.shape[1])
    plane = np.eye(2) if flat else pca.axes[:, :2]
    points = (data[:: -(-len(data) // _MOST_POINTS)] - analysis.means) / scale @ plane
    size, alpha = (3, 0.4) if len(points) > 1000 else (14, 0.8)
    axes.scatter(points[:, 0], points[:, 1], s=size, c=_DATA, alpha=alpha, lw=0, rasterized=True)
    reach = 1.1 * np.quantile(np.abs(points), 0.998) or 1
    mixing = (analysis.ica.mixing / scale[:, None]).T @ plane
    strongest = np.argsort(-np.linalg.norm(mixing, axis=1))[:_MOST_HISTOGRAMS]
    if analysis.ica.gaussian.sum() > 1 and not analysis.ica.gaussian[strongest].all():
        strongest = strongest[~analysis.ica.gaussian[strongest]]  # their directions mean nothing
    lines = [(f"PC{i + 1}", pca.axes[:, i] @ plane, _PCA, "--", 0.65) for i in range(2)]
    lines += [(f"IC{i + 1}", mixing[i], _ICA, "-", 0.9) for i in strongest]
    for label, direction, colour, style, length in lines:
        tip = direction * length * reach / (np.linalg.norm(direction) or 1)
        axes.plot(*np.transpose([-tip, tip]), style, color=colour, linewidth=1.2)
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1, "alpha": 0.8}
        axes.text(tip[0], tip[1], label, color=colour, ha="center", va="center", bbox=box)
    unit = " (standardised)" if pca.standardised else ""
    x, y = (_name(analysis, i) + unit if flat else f"PC{i + 1}" for i in range(2))
    axes.set(title="PCA's and ICA's axes", xlabel=x, ylabel=y, aspect="equal")
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach))


def _histogram(axes: Axes, values: np.ndarray, name: str, kurtosis: float, colour: str) -> None:
    edges = np.linspace(-5, 5, int(np.clip(1.5 * len(values) ** 0.5, 16, 100)) // 2 * 2)
    counts = np.histogram((values - values.mean()) / values.std(), edges)[0]
    axes.stairs(counts / len(values) / np.diff(edges), edges, fill=True, color=colour, alpha=0.7)
    x = np.linspace(-5, 5, 200)
    axes.plot(x, np.exp(-x * x / 2) / np.sqrt(2 * np.pi), color="black", linewidth=1)
    axes.set_title(f"{name}: kurtosis {kurtosis:z.2f}", fontsize=10)
