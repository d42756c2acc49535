"""One self-contained HTML page with a player, and the plain players of a notebook."""

import base64
import hashlib
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import chain, count
from typing import Any, Literal

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import colormaps
from matplotlib.colors import to_hex
from PIL import Image

from bss.signal.tracks import Track
from bss.views.colours import COLOUR_MAP
from bss.views.excerpts import Excerpts, excerpts, flac
from bss.views.overview import (
    COLUMNS,
    RANGE_DB,
    Overview,
    frequency_ticks,
    levels,
    mel,
    overview,
    rows_of,
)
from bss.views.terminal import printable

PAGE_BYTES = 29e6
NOTEBOOK_BYTES = 8e6
LANE_BYTES = 180e3  # of pictures and markup at the most, which white noise takes
TICK_STEPS = (0.01, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)
HEIGHT = 200  # of a waveform, in its own units


@dataclass(frozen=True)
class Lane:
    """A sound to play. It is known by its track's name."""

    track: Track
    kind: Literal["mixture", "reference", "source"]
    button: str
    facts: str = ""


@dataclass(frozen=True)
class Scatter:
    """Points about the origin, both axes on one scale, with up to two named lines through it."""

    title: str
    caption: str
    axes: tuple[str, str]  # their names
    points: np.ndarray  # (points, 2)
    lines: Mapping[str, np.ndarray]  # each a direction, (2,)


@dataclass(frozen=True)
class Sheet:
    """What a page says and plays. The lanes share `rate`, and are cut or padded to `length`."""

    title: str
    headline: str
    lanes: Sequence[Lane]
    rate: int
    length: int
    rating: str = ""  # of a verdict
    lines: Sequence[str] = ()
    table: tuple[Sequence[str], Sequence[Sequence[object]], str] | None = None
    notes: Sequence[str] = ()
    scatters: Sequence[Scatter] = ()


def page(sheet: Sheet) -> str:
    """Return a document that needs no other file and no network."""
    cut = _cut(sheet, PAGE_BYTES - LANE_BYTES * len(sheet.lanes))
    length = len(cut.tracks[0])
    views = [overview(rows_of([track]), length, cut.rate, pictured=1) for track in cut.tracks]
    loudest, script = max(view.power.max() for view in views), _asset("player.js")
    step, seconds = views[0].step, length / cut.rate
    return _render(
        "page.html",
        sheet=sheet,
        notices=_notices(sheet, cut),
        audio=[_embedded("audio/flac", flac(track)) for track in cut.tracks],
        waves=[_outline(view, 0, 1) for view in views],
        spectra=[_embedded("image/jpeg", _spectrogram(view, loudest)) for view in views],
        clouds=[_cloud(scatter.points) for scatter in sheet.scatters],
        columns=length / step,
        frequencies={f / 1000: mel(f) / mel(cut.rate / 2) for f in frequency_ticks(cut.rate)},
        ticks=_starts(cut) if cut.whole else _ticks(seconds),
        whole=cut.whole and _whole(sheet, cut, cut.whole),
        timeline={"starts": cut.starts, "each": seconds / len(cut.starts)},
        seconds=seconds,
        scale=", ".join(to_hex(colour) for colour in colormaps[COLOUR_MAP](np.linspace(0, 1, 9))),
        range_db=RANGE_DB,
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def players(sheet: Sheet) -> str:
    """Return a fragment with the browser's own player for each lane: notebooks bar scripts."""
    cut = _cut(sheet, NOTEBOOK_BYTES)
    views = [overview(rows_of([track]), len(track), cut.rate) for track in cut.tracks]
    return _render(
        "players.html",
        sheet=sheet,
        notices=_notices(sheet, cut),
        audio=[_embedded("audio/flac", flac(track)) for track in cut.tracks],
        waves=[_outline(view, 0, 1) for view in views],
        columns=views[0].low.shape[1],
    )


def _cut(sheet: Sheet, size: float) -> Excerpts:
    # Base 64 takes four bytes for three.
    return excerpts([lane.track for lane in sheet.lanes], sheet.length, sheet.rate, size * 3 / 4)


def _asset(name: str) -> str:
    return (files("bss.views") / "assets" / name).read_text(encoding="utf-8")


def _render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("bss.views", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    return environment.get_template(template).render(height=HEIGHT, **values)


def _embedded(kind: str, data: bytes) -> Markup:
    return Markup(f"data:{kind};base64,{base64.b64encode(data).decode()}")


def _outline(view: Overview, row: int, peak: float) -> str:
    """Return the points of an SVG polygon, COLUMNS wide at most, around a row's waveform."""
    total = view.low.shape[1]
    firsts = np.arange(0, total, -(-total // COLUMNS))
    high = np.maximum.reduceat(view.high[row], firsts)
    low = np.minimum.reduceat(view.low[row], firsts)
    heights = np.rint((1 - np.r_[high, low[::-1]] / (peak or 1)) * HEIGHT / 2).astype(int)
    return " ".join(f"{x}.5,{y}" for x, y in zip(np.r_[firsts, firsts[::-1]], heights, strict=True))


def _cloud(points: np.ndarray) -> str:
    """Return an SVG path with a dot for each point, nearly all of them within 100 of the origin."""
    scaled = points * [1, -1] * 100 / (np.quantile(np.abs(points), 0.997) or 1)
    return "".join(f"M{x:.1f} {y:.1f}h0" for x, y in scaled)


def _spectrogram(view: Overview, loudest: float) -> bytes:
    shades = 1 + levels(view.power[0, ::-1], loudest) / RANGE_DB
    file = io.BytesIO()
    pixels = colormaps[COLOUR_MAP](shades, bytes=True)[..., :3]
    Image.fromarray(pixels).save(file, "JPEG", quality=85)
    return file.getvalue()


def _clock(seconds: float) -> str:
    """Return 1:05 or 1:02:05."""
    minutes, rest = divmod(int(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes > 59 else f"{minutes}:{rest:02}"
    )


def _ticks(seconds: float) -> dict[float, str]:
    """Return up to six round times, by their share of the way across."""
    step = next(step for step in chain(TICK_STEPS, count(3600, 3600)) if seconds <= 6 * step)
    times = np.arange(0, 0.9 * seconds, step)
    return {time / seconds: f"{time:g} s" if seconds <= 60 else _clock(time) for time in times}


def _starts(cut: Excerpts) -> dict[float, str]:
    return {index / len(cut.starts): _clock(start) for index, start in enumerate(cut.starts)}


def _whole(sheet: Sheet, cut: Excerpts, view: Overview) -> dict[str, object]:
    seconds = sheet.length / sheet.rate
    return {
        "waves": [_outline(view, row, view.peaks.max()) for row in range(len(sheet.lanes))],
        "columns": sheet.length / view.step,
        "marks": [(start / seconds, cut.seconds / seconds) for start in cut.starts],
        "ticks": _ticks(seconds),
    }


def _notices(sheet: Sheet, cut: Excerpts) -> list[str]:
    notices = []
    if cut.whole:
        notices.append(
            f"The recording lasts {_clock(sheet.length / sheet.rate)}. To stay small, this holds "
            f"{len(cut.starts)} excerpts of {cut.seconds:.1f} s, from "
            f"{', '.join(map(_clock, cut.starts))}. The results above are of the whole."
        )
    if cut.rate < sheet.rate:
        notices.append(f"To stay small, this leaves out sound above {cut.rate / 2000:g} kHz.")
    return notices
