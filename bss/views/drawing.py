"""The panels that figures of sound are made of, and saving or showing a figure."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from librosa.display import specshow
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.backends import BackendFilter, backend_registry
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator, NullLocator

from bss.errors import BssError
from bss.views.colours import BLUE, COLOUR_MAP, ORANGE, PALE
from bss.views.overview import RANGE_DB, Overview, band_edges, frequency_ticks, hertz, levels, mel

AMPLITUDE, FREQUENCY = "Amplitude (FS)", "Freq. (kHz)"
WIDTH = 13.0  # inches, as are all places on a figure
TEXT = 8.5  # points
SCREEN_HEIGHT = 950  # pixels that a window can count on


class Picture(Figure):
    """A figure that a notebook shows even if pyplot has never been used there."""

    def _repr_png_(self) -> bytes:
        return encode(self, "png")


def canvas(figure: Figure | None, height: float) -> Figure:
    """Return an empty figure of this height: a new one, or the caller's."""
    figure = figure or Picture()
    figure.clear()
    figure.set_layout_engine("none")
    figure.set_size_inches(WIDTH, height)
    return figure


def panel(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Add axes, placed from the top left. Fixed places cost nothing; a layout engine, seconds."""
    across, down = figure.get_size_inches()
    axes = figure.add_axes(
        (left / across, 1 - (top + height) / down, width / across, height / down)
    )
    axes.tick_params(labelsize=TEXT, length=2.5, pad=2)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def label(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    axes.set_title(title, loc="left", size=TEXT + 0.5, pad=3, y=1)
    axes.set_xlabel(x, size=TEXT, labelpad=2)
    axes.set_ylabel(y, size=TEXT, labelpad=2)


def heading(figure: Figure, top: float, text: str, facts: str = "") -> None:
    """Write a line across the figure, small enough to fit, in which `$` is only a dollar."""
    font = FontProperties(size=11, weight="bold")
    with _any_script():
        points = text_to_path.get_text_width_height_descent(text + facts, font, ismath=False)[0]
    size, y = 11 * min(1, (WIDTH - 0.8) * 72 / points), 1 - top / figure.get_figheight()
    figure.text(0.2 / WIDTH, y, text, size=size, parse_math=False, weight="bold")
    figure.text(1 - 0.2 / WIDTH, y, facts, size=0.9 * size, parse_math=False, ha="right")


@contextmanager
def _any_script() -> Iterator[None]:
    """Let a letter that the font lacks become a box without a warning."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        yield


@dataclass(frozen=True)
class Timeline:
    """A time axis for `length` samples, in the unit that suits it."""

    length: int
    rate: int

    @property
    def _unit(self) -> tuple[str, int]:
        return ("min", 60) if self.length > 600 * self.rate else ("s", 1)

    @property
    def label(self) -> str:
        return f"Time ({self._unit[0]})"

    def at(self, samples: np.ndarray | float) -> np.ndarray:
        return np.divide(samples, self.rate * self._unit[1])

    def centres(self, view: Overview) -> np.ndarray:
        return self.at(view.edges[:-1] + view.step / 2)

    def fit(self, axes: Axes) -> None:
        axes.set_xlim(0, float(self.at(self.length)))
        axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))


def amplitude_axis(axes: Axes, peak: float) -> None:
    """Span a peak either way. Ticks carry their own exponent, which leaves room for the title."""
    axes.set_ylim(-1.08 * (peak or 1), 1.08 * (peak or 1))
    axes.yaxis.set_major_locator(MaxNLocator(3, symmetric=True, steps=[1, 2, 3, 5, 10]))
    axes.yaxis.set_major_formatter("{x:z.3g}")


def waveform(axes: Axes, view: Overview, row: int, time: Timeline, colour: str) -> None:
    """Draw a row's outline. Its edge keeps a peak of one sample visible at any size."""
    bounds = view.low[row], view.high[row]
    axes.fill_between(time.centres(view), *bounds, color=colour, linewidth=0.6)
    time.fit(axes)


def shade_turns(axes: Axes, turns: Sequence[tuple[float, float]], time: Timeline) -> None:
    """Shade (start, end) seconds behind a waveform."""
    second = float(time.at(time.rate))
    spans = [(second * start, second * (end - start)) for start, end in turns]
    axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), fc=PALE, zorder=0)


def overlaid(axes: Axes, view: Overview, time: Timeline) -> None:
    """Draw the first two rows, pale where both reach, so that colour shows where they differ."""
    low = view.low[:2].max(axis=0)
    high = np.maximum(low, view.high[:2].min(axis=0))
    waveform(axes, view, 0, time, BLUE)
    waveform(axes, view, 1, time, ORANGE)
    axes.fill_between(time.centres(view), low, high, color=PALE, linewidth=0)


def key(figure: Figure, first: str, second: str) -> None:
    """Name the colours of `overlaid` at the top left."""
    figure.legend(
        [Patch(color=colour) for colour in (BLUE, ORANGE, PALE)],
        [first, second, "Both"],
        loc="center left",
        bbox_to_anchor=(0.01, 1 - 0.35 / figure.get_figheight()),
        ncols=3,
        frameon=False,
        fontsize=TEXT + 0.5,
        columnspacing=1.2,
    )


def spectrogram(axes: Axes, view: Overview, row: int, time: Timeline, loudest: float) -> None:
    # Given coordinates, librosa compiles nothing, which would take seconds.
    specshow(
        levels(view.power[row], loudest),
        x_coords=time.at(view.edges),
        y_coords=band_edges(time.rate),
        x_axis="frames",
        y_axis="hz",
        cmap=COLOUR_MAP,
        vmin=-RANGE_DB,
        vmax=0,
        auto_aspect=False,
        ax=axes,
    )
    axes.set_yscale("function", functions=(mel, hertz))
    axes.set_ylim(0, time.rate / 2)
    ticks = [0, *frequency_ticks(time.rate)]
    axes.set_yticks(ticks, [f"{tick / 1000:g}" for tick in ticks])
    axes.yaxis.set_minor_locator(NullLocator())
    time.fit(axes)


def colour_bar(axes: Axes) -> None:
    """Fill flat axes with the scale that all spectrograms share."""
    colours = ScalarMappable(Normalize(-RANGE_DB, 0), COLOUR_MAP)
    axes.figure.colorbar(colours, axes, orientation="horizontal", ticks=MaxNLocator(4))
    label(axes, "Level in all spectrograms (dB, 0 is the loudest)")


def encode(figure: Figure, format: str) -> bytes:
    """Return a figure as png, svg or pdf."""
    picture = io.BytesIO()
    with _any_script():
        figure.savefig(picture, format=format, dpi=110)
    return picture.getvalue()


def check_screen() -> None:
    """Refuse to go on if no window can be opened."""
    if pyplot.get_backend().lower() in backend_registry.list_builtin(BackendFilter.NON_INTERACTIVE):
        raise BssError("--show needs a screen and Tk or Qt; draw a file with --plot instead.")


def window(height: float) -> Figure:
    """Return an empty figure for `pyplot.show`. A tall one is shrunk whole, text and all."""
    return pyplot.figure("bss", (WIDTH, height), dpi=min(100, SCREEN_HEIGHT / height))
