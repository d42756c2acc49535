"""A sweep's outcomes as a table, CSV and a plot."""

from collections.abc import Sequence
from dataclasses import fields

from matplotlib.ticker import LogLocator, NullFormatter

from bss.files.text import plain, to_csv
from bss.jobs.sweep import Outcome
from bss.views import drawing
from bss.views.colours import BLUE, GREY, ORANGE, PALE
from bss.views.scores import measure_cells
from bss.views.terminal import say, table

_METHODS = {
    "mixture": "Mixture",
    "fa": "Factor analysis",
    "pca": "PCA",
    "codec2": "Codec 2",
    "opus": "Opus",
}
_COLOURS = {"mixture": "black", "fa": BLUE, "pca": ORANGE, "codec2": GREY, "opus": GREY}
_DASHES = ("-", "--", "-.", (0, (6, 2, 1, 2, 1, 2)), (0, (9, 3)))  # for each model
_MARKERS = "osD^v<>ph*"


def _models(outcomes: Sequence[Outcome]) -> list[str]:
    """Return the models' names, if there are several to tell apart."""
    names = list(dict.fromkeys(each.model for each in outcomes if each.model))
    return names if len(names) > 1 else []


def show_sweep(outcomes: Sequence[Outcome]) -> None:
    """Print a row for each outcome."""
    several = bool(_models(outcomes))
    columns = ["On", "Mode", "Factors", "Block", "b/s", "Ratio", "STOI", "Distortion"]
    table(
        ["Method", *["Model"] * several, *columns],
        [
            [
                *(_METHODS[each.method], *[each.model] * several),
                *(each.domain, each.mode and str(each.mode), each.factors),
                each.block and f"{each.block:.2f} s",
                *(round(each.bitrate), f"{each.ratio:.0f}:1"),
                *measure_cells(each.stoi, each.distortion),
            ]
            for each in outcomes
        ],
    )
    say("The ratio is against 16 bits at 8 kHz. Higher STOI and lower distortion are better.")
    if any(each.domain == "raw" for each in outcomes):
        say("Factors of raw samples are fitted to this very speech, which flatters them.")


def sweep_csv(outcomes: Sequence[Outcome]) -> bytes:
    """Return CSV with a column for each field of `Outcome`."""
    columns = [field.name for field in fields(Outcome)]
    return to_csv(columns, [list(row.values()) for row in plain(outcomes)])


def draw_sweep(outcomes: Sequence[Outcome]) -> bytes:
    """Return a PNG of both measures against the bit rate, a line for each kind of setting."""
    lines: dict[tuple[str, str | None, float | None, str | None], list[Outcome]] = {}
    for each in sorted(outcomes, key=lambda each: (each.factors or 0, each.bitrate)):
        lines.setdefault((each.method, each.domain, each.block, each.model), []).append(each)
    blocks = sorted({each.block for each in outcomes if each.block and each.factors})
    models = _models(outcomes)
    figure = drawing.canvas(
        None, max(4.6, 0.6 + (0.36 if _models(outcomes) else 0.19) * len(lines))
    )
    titles = {"stoi": "STOI (higher is better)", "distortion": "Spectral distortion (dB)"}
    for place, (measure, title) in enumerate(titles.items()):
        axes = drawing.panel(figure, 0.6 + 4.9 * place, 0.35, 4.3, 3.7)
        for (method, domain, block, model), line in lines.items():
            fixed = block and line[0].factors
            dashes = _DASHES[models.index(model) % len(_DASHES)] if model in models else "-"
            marker = "x" if method == "opus" else "."
            name = _METHODS[method] + (f", {domain}, {block:g} s" if fixed else "")
            axes.plot(
                [each.bitrate for each in line],
                [getattr(each, measure) for each in line],
                color=_COLOURS[method],
                linestyle=":" if domain == "raw" else dashes,
                marker=_MARKERS[blocks.index(block) % len(_MARKERS)] if block and fixed else marker,
                markersize=8 if method == "pca" else 5 if fixed or method == "opus" else 9,
                markerfacecolor="none" if method == "pca" else None,
                label=f"{name},\n{model}" if model in models else name,
            )
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(color=PALE, linewidth=0.5)
        drawing.label(axes, title, "Bit rate (b/s)")
    key = axes.legend(
        loc="upper left", bbox_to_anchor=(1.03, 1), frameon=False, fontsize=drawing.TEXT
    )
    for text in key.get_texts():
        text.set_parse_math(False)
    return drawing.encode(figure, "png")
