"""A sweep's outcomes as a table, CSV and a plot."""

import math
from collections.abc import Sequence
from dataclasses import fields

from matplotlib.ticker import LogLocator, NullFormatter

from bss.files.text import plain, to_csv
from bss.jobs.sweep import Outcome
from bss.views import drawing
from bss.views.colours import BLUE, GREY, ORANGE, PALE
from bss.views.terminal import say, table

_METHODS = {"mixture": "Mixture", "fa": "Factor analysis", "pca": "PCA", "codec2": "Codec 2"}
_COLOURS = {"mixture": "black", "fa": BLUE, "pca": ORANGE, "codec2": GREY}
_MARKERS = "osD^v<>ph*"


def show_sweep(outcomes: Sequence[Outcome]) -> None:
    table(
        ["Method", "On", "Mode", "Factors", "Block", "b/s", "Ratio", "STOI", "Distortion"],
        [
            [
                *(_METHODS[each.method], each.domain, each.mode and str(each.mode), each.factors),
                each.block and f"{each.block:.2f} s",
                *(round(each.bitrate), f"{each.ratio:.0f}:1"),
                None if math.isnan(each.stoi) else f"{each.stoi:.3f}",
                f"{each.distortion:.1f} dB",
            ]
            for each in outcomes
        ],
    )
    say("The ratio is against 16 bits at 8 kHz. Higher STOI and lower distortion are better.")
    if any(each.domain == "raw" for each in outcomes):
        say("Factors of raw samples are fitted to this very speech, which flatters them.")


def sweep_csv(outcomes: Sequence[Outcome]) -> bytes:
    columns = [field.name for field in fields(Outcome)]
    return to_csv(columns, [list(row.values()) for row in plain(outcomes)])


def draw_sweep(outcomes: Sequence[Outcome]) -> bytes:
    """Return a PNG of both measures against the bit rate, a line for each method and block."""
    lines: dict[tuple[str, str | None, float | None], list[Outcome]] = {}
    for each in sorted(outcomes, key=lambda each: (each.factors or 0, each.bitrate)):
        lines.setdefault((each.method, each.domain, each.block), []).append(each)
    blocks = sorted({each.block for each in outcomes if each.block and each.factors})
    figure = drawing.canvas(None, max(4.6, 0.6 + 0.19 * len(lines)))
    titles = {"stoi": "STOI (higher is better)", "distortion": "Spectral distortion (dB)"}
    for place, (measure, title) in enumerate(titles.items()):
        axes = drawing.panel(figure, 0.6 + 4.9 * place, 0.35, 4.3, 3.7)
        for (method, domain, block), line in lines.items():
            fixed = block and line[0].factors
            axes.plot(
                [each.bitrate for each in line],
                [getattr(each, measure) for each in line],
                color=_COLOURS[method],
                linestyle=":" if domain == "raw" else "-",
                marker=_MARKERS[blocks.index(block) % len(_MARKERS)] if block and fixed else ".",
                markersize=8 if method == "pca" else 5 if fixed else 9,
                markerfacecolor="none" if method == "pca" else None,
                label=_METHODS[method] + (f", {domain}, {block:g} s" if fixed else ""),
            )
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(color=PALE, linewidth=0.5)
        drawing.label(axes, title, "Bit rate (b/s)")
    axes.legend(loc="upper left", bbox_to_anchor=(1.03, 1), frameon=False, fontsize=drawing.TEXT)
    return drawing.encode(figure, "png")
