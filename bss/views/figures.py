"""The figures of a comparison and of a separation."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bss.scoring.metrics import UNNAMED_MIXTURE, Score
from bss.signal.base import Progress
from bss.views.colours import BLUE, GREY, ORANGE, PALE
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
    shade_turns,
    spectrogram,
    waveform,
)
from bss.views.names import brief
from bss.views.overlay import ESTIMATE, REFERENCE, RESIDUAL, Overlay, Pair, running_sdr
from bss.views.overview import Overview, overview, rows_of
from bss.views.page import Sheet
from bss.views.scores import score_line

CLOSE_UP = 0.025  # seconds

# In inches: each column's left edge and width, then heights.
WAVES, SPECTRA, DETAILS = (0.85, 4.2), (5.7, 3.85), (10.35, 2.45)
KEY, PANEL, UPPER, LOWER = 0.75, 0.85, 0.48, 1.62
SINGLE, DOUBLE = 1.8, 2.95  # a heading with one row of panels, and with two


def comparison_height(overlay: Overlay) -> float:
    pairs = sum(DOUBLE if pair.estimate else SINGLE for pair in overlay.pairs)
    return KEY + pairs + SINGLE * (len(overlay.spare) + bool(overlay.mixture)) + 0.05


def comparison_figure(
    overlay: Overlay, figure: Figure | None = None, progress: Progress | None = None
) -> Figure:
    """Draw each reference with its estimate, the residual, spectrograms and the SDR over time."""
    time, views = Timeline(overlay.length, overlay.rate), overlay.overviews(progress)
    others = [*filter(None, [overlay.mixture]), *overlay.spare]
    lone = [overview(rows_of([one]), time.length, time.rate, pictured=1) for one in others]
    figure = canvas(figure, comparison_height(overlay))
    loudest = max(view.power.max() for view in [*views, *lone])
    key(figure, "Reference", "Estimate, matched in delay, sign and level")
    colour_bar(panel(figure, SPECTRA[0], 0.3, SPECTRA[1], 0.12))

    top = KEY
    if overlay.mixture:
        name = brief(overlay.mixture.name, 60)
        heading(figure, top + 0.2, "Mixture", "" if name == UNNAMED_MIXTURE else name)
        _single(figure, top, lone.pop(0), 0, time, loudest, GREY)
        top += SINGLE
    for pair, view in zip(overlay.pairs, views, strict=True):
        name = brief(pair.reference.name)
        if pair.estimate:
            title = f"{name} against {brief(pair.estimate.name)}"
            heading(figure, top + 0.2, title, score_line(pair.score))
            _waves(figure, top, view, time, pair.score)
            _spectra(figure, top, view, time, loudest)
            close = panel(figure, DETAILS[0], top + UPPER, DETAILS[1], PANEL - 0.17)
            _close_up(close, pair, view, time.rate)
            if pair.score.sdr is not None:
                _sdr(_panel(figure, DETAILS, top + LOWER), pair.score, view, time)
        else:
            heading(figure, top + 0.2, name, pair.lack)
            _single(figure, top, view, REFERENCE, time, loudest, BLUE)
        top += DOUBLE if pair.estimate else SINGLE
    for track, view in zip(overlay.spare, lone, strict=True):
        heading(figure, top + 0.2, brief(track.name, 60), "No reference")
        _single(figure, top, view, 0, time, loudest, ORANGE)
        top += SINGLE
    return figure


def separation_figure(sheet: Sheet, figure: Figure | None = None) -> Figure:
    """Draw the waveform and spectrogram of each lane, all on one scale, and shade its turns."""
    tracks, time = [lane.track for lane in sheet.lanes], Timeline(sheet.length, sheet.rate)
    view = overview(rows_of(tracks), time.length, time.rate, pictured=len(tracks))
    figure = canvas(figure, KEY + SINGLE * len(tracks) + 0.05)
    columns = (0.85, 5.6), (7.2, 5.6)
    colour_bar(panel(figure, columns[1][0], 0.3, columns[1][1], 0.12))
    for row, lane in enumerate(sheet.lanes):
        top, colour = KEY + row * SINGLE, ORANGE if lane.kind == "source" else GREY
        heading(figure, top + 0.2, brief(lane.button, 60), lane.facts)
        wave = _single(figure, top, view, row, time, view.power.max(), colour, columns)
        amplitude_axis(wave, view.peaks.max())
        if lane.turns:
            shade_turns(wave, lane.turns, time)
            label(wave, "Waveform (shaded: turns)", time.label, AMPLITUDE)
    return figure


def _panel(figure: Figure, column: tuple[float, float], top: float) -> Axes:
    return panel(figure, column[0], top, column[1], PANEL)


def _single(
    figure: Figure,
    top: float,
    view: Overview,
    row: int,
    time: Timeline,
    loudest: float,
    colour: str,
    columns: Sequence[tuple[float, float]] = (WAVES, SPECTRA),
) -> Axes:
    wave, spectrum = (_panel(figure, column, top + UPPER) for column in columns)
    waveform(wave, view, row, time, colour)
    amplitude_axis(wave, view.peaks[row])
    label(wave, "Waveform", time.label, AMPLITUDE)
    spectrogram(spectrum, view, row, time, loudest)
    label(spectrum, "Spectrogram", time.label, FREQUENCY)
    return wave


def _waves(figure: Figure, top: float, view: Overview, time: Timeline, score: Score) -> None:
    both, residual = (_panel(figure, WAVES, top + down) for down in (UPPER, LOWER))
    overlaid(both, view, time)
    waveform(residual, view, RESIDUAL, time, GREY)
    for axes in (both, residual):
        amplitude_axis(axes, view.peaks[: RESIDUAL + 1].max())
    both.tick_params(labelbottom=False)
    label(both, "Waveforms", y=AMPLITUDE)
    start, stop = score.span or (0, time.length)
    gaps = [gap for gap in ((0, start), (stop, time.length)) if gap[1] - gap[0] > view.step]
    for gap in gaps:
        residual.axvspan(*time.at(np.array(gap)), fc="white", ec=PALE, hatch="///", zorder=2)
    title = "Residual: estimate less reference" + " (hatched: not scored)" * bool(gaps)
    label(residual, title, time.label, AMPLITUDE)


def _spectra(figure: Figure, top: float, view: Overview, time: Timeline, loudest: float) -> None:
    reference, estimate = (_panel(figure, SPECTRA, top + down) for down in (UPPER, LOWER))
    spectrogram(reference, view, REFERENCE, time, loudest)
    spectrogram(estimate, view, ESTIMATE, time, loudest)
    reference.tick_params(labelbottom=False)
    label(reference, "Reference", y=FREQUENCY)
    label(estimate, "Estimate", time.label, FREQUENCY)


def _close_up(axes: Axes, pair: Pair, view: Overview, rate: int) -> None:
    """Draw the samples around the reference's peak in its loudest column that was scored."""
    first = int(np.where(view.energy[ESTIMATE], view.energy[REFERENCE], 0).argmax()) * view.step
    centre = first + int(np.abs(pair.reference.read(first, first + view.step)).argmax())
    count = max(16, round(CLOSE_UP * rate))
    start = max(0, centre - count // 2)
    rows = pair.rows(start, start + count)[: ESTIMATE + 1]
    milliseconds = np.arange(count) * 1000 / rate
    axes.plot(milliseconds, rows[REFERENCE], color=BLUE, linewidth=2.2)
    axes.plot(milliseconds, rows[ESTIMATE], color=ORANGE, linewidth=1)
    axes.set_xlim(0, milliseconds[-1])
    axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:g} ms")
    amplitude_axis(axes, np.abs(rows).max())
    label(axes, f"Close-up from {start / rate:.2f} s", y=AMPLITUDE)


def _sdr(axes: Axes, score: Score, view: Overview, time: Timeline) -> None:
    curve = running_sdr(view, time.rate)
    known = np.append(curve, [0, score.sdr or 0])
    low, high = np.nanmin(known), np.nanmax(known)
    margin = 0.08 * max(high - low, 10)
    axes.plot(time.centres(view), curve, color="black", linewidth=1)
    axes.axhline(score.sdr or 0, color=GREY, linestyle="--", linewidth=0.8)
    axes.set_ylim(low - margin, high + margin)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 3, 5, 10]))
    time.fit(axes)
    label(axes, "SDR over time (dashed: overall)", time.label, "SDR (dB)")
