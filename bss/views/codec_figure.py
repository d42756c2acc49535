"""The codec's figure: original against decoded, the articulation values, and their factors."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bss.signal.tracks import Track
from bss.speech.vocoder.frames import BANDS, CENTRES, RATE
from bss.views.drawing import (
    AMPLITUDE,
    FREQUENCY,
    Timeline,
    amplitude_axis,
    canvas,
    colour_bar,
    heading,
    key,
    label,
    overlaid,
    panel,
    spectrogram,
)
from bss.views.overview import mel, overview, rows_of

MOST_FACTORS = 20
ACROSS = 10  # factors in a row
SIGNED = "RdBu_r"
SCORE_REACH = 3.0  # standard deviations

# In inches.
LEFT, FULL, SHAPES, ROW = 0.85, 11.1, 8.2, 1.5


def codec_figure(
    sounds: np.ndarray,
    scores: np.ndarray,
    block: float,
    spectra: np.ndarray,
    facts: tuple[str, str],
    figure: Figure | None = None,
) -> Figure:
    """Draw speech before and after coding, above its scores and what each stands for.

    sounds: (samples, 2) at 8 kHz, original and decoded.
    scores: (blocks, factors) in standard deviations, one row for every `block` seconds.
    spectra: (factors, frames, BANDS), the dB by which a deviation changes an average block.
    facts: what to say beside the sounds, and beside the scores.
    """
    total, count = scores.shape[1], min(scores.shape[1], MOST_FACTORS)
    time = Timeline(len(sounds), RATE)
    view = overview(rows_of([Track("", sounds, k) for k in (0, 1)]), time.length, RATE, pictured=2)
    figure = canvas(figure, SHAPES + 0.5 + ROW * -(-count // ACROSS) + 0.2)
    key(figure, "Original", "Decoded")
    colour_bar(panel(figure, LEFT + FULL - 3.85, 0.3, 3.85, 0.12))

    heading(figure, 0.95, "Original against decoded", facts[0])
    waves, *pictures = (panel(figure, LEFT, 1.23 + 1.25 * row, FULL, 0.95) for row in range(3))
    overlaid(waves, view, time)
    amplitude_axis(waves, view.peaks.max())
    label(waves, "Waveforms (the codec keeps the spectrum, not the phase)", y=AMPLITUDE)
    for row, axes in enumerate(pictures):
        spectrogram(axes, view, row, time, view.power.max())
    label(pictures[0], "Original", y=FREQUENCY)
    label(pictures[1], "Decoded", time.label, FREQUENCY)
    for axes in (waves, pictures[0]):
        axes.tick_params(labelbottom=False)

    first = f"The first {count} of " if count < total else "The "
    heading(figure, 5.35, f"{first}{total} articulation values for each {block:g} s", facts[1])
    _scores(panel(figure, LEFT, 5.55, FULL, 2.2), scores[:, :count], block, time)
    _scale(panel(figure, LEFT + FULL + 0.15, 5.55, 0.12, 2.2), SCORE_REACH, "Standard deviations")

    heading(figure, SHAPES + 0.2, "What each factor does to the spectrum of a block")
    _shapes(figure, spectra[:count], block)
    return figure


def _scores(axes: Axes, scores: np.ndarray, block: float, time: Timeline) -> None:
    blocks, count = scores.shape
    edges = time.at(np.arange(blocks + 1) * block * RATE), np.arange(count + 1) + 0.5
    limits = Normalize(-SCORE_REACH, SCORE_REACH)
    axes.pcolormesh(*edges, scores.T, cmap=SIGNED, norm=limits, rasterized=True)
    axes.set(ylim=(count + 0.5, 0.5), yticks=[1, *range(5, count + 1, 5)])
    time.fit(axes)
    label(axes, x=time.label, y="Factor")


def _shapes(figure: Figure, spectra: np.ndarray, block: float) -> None:
    # The first factor, which is mostly loudness, would leave all the others pale.
    reach = float(np.quantile(np.abs(spectra), 0.97)) or 1
    kilohertz = np.array([0.3, 1, 3])
    bands = np.interp(mel(1000 * kilohertz), mel(CENTRES), np.arange(BANDS) + 0.5)
    top, pitch = SHAPES + 0.5, (FULL + 0.12) / ACROSS
    for index, shape in enumerate(spectra):
        row, column = divmod(index, ACROSS)
        axes = panel(figure, LEFT + column * pitch, top + row * ROW, pitch - 0.12, ROW - 0.3)
        extent, limits = (0, block, 0, BANDS), Normalize(-reach, reach)
        axes.imshow(shape.T, SIGNED, limits, aspect="auto", origin="lower", extent=extent)
        lowest = row == (len(spectra) - 1) // ACROSS
        axes.set_xticks([0.2 * block, 0.8 * block])
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_yticks(bands, [f"{tick:g}" for tick in kilohertz])
        axes.tick_params(labelleft=not column, labelbottom=lowest)
        label(axes, f"Factor {index + 1}", "Time (s)" * lowest, "" if column else FREQUENCY)
    height = ROW * -(-len(spectra) // ACROSS) - 0.3
    _scale(panel(figure, LEFT + FULL + 0.15, top, 0.12, height), reach, "dB per deviation")


def _scale(axes: Axes, reach: float, unit: str) -> None:
    colours = ScalarMappable(Normalize(-reach, reach), SIGNED)
    axes.figure.colorbar(colours, axes, ticks=MaxNLocator(4, symmetric=True), extend="both")
    label(axes, y=unit)
