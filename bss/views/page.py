"""One self-contained HTML page with a player, and the plain players of a notebook."""

import base64
import hashlib
import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.resources import files
from itertools import chain, count
from typing import Any, Literal

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import colormaps
from matplotlib.colors import to_hex
from PIL import Image

from bss.signal.base import Progress, part
from bss.signal.tracks import Track
from bss.views.colours import COLOUR_MAP
from bss.views.excerpts import RATES, Budget, Sound, Span, fit_sound
from bss.views.names import brief
from bss.views.overview import RANGE_DB, Overview, frequency_ticks, levels, mel, overview, rows_of
from bss.views.terminal import printable

# A piece is decoded when its lane is chosen: a longer one delays that, a shorter one wastes bytes.
PAGE = Budget(29.9e6, bit_rate=12_000, piece=20.0)
NOTEBOOK = Budget(7.9e6, bit_rate=48_000)
DRAWN = 0.3  # the share of the work that the pictures take
TICK_STEPS = (0.01, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)
HEIGHT = 200  # of a waveform, in its own units


@dataclass(frozen=True)
class Lane:
    """A sound to play. Its track's name says where the whole of it is kept."""

    track: Track
    kind: Literal["mixture", "reference", "source", "background"]
    button: str
    facts: str = ""
    turns: Sequence[Span] = ()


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
    lines: Sequence[str] = ()  # what follows from the headline
    about: str = ""  # what the page is, for someone who was only sent it
    table: tuple[Sequence[str], Sequence[Sequence[object]], str] | None = None
    terms: Mapping[str, str] = field(default_factory=dict)  # the meanings of the table's scores
    notes: Sequence[str] = ()
    scatters: Sequence[Scatter] = ()

    @property
    def seconds(self) -> float:
        return self.length / self.rate


def page(sheet: Sheet, progress: Progress | None = None) -> str:
    """Return a document that needs no other file and no network."""
    views = _overviews(sheet, 1, part(progress, 0, DRAWN))
    loudest, script = max(view.power.max() for view in views), _asset("player.js")
    top = mel(sheet.rate / 2)
    return _with_sound(
        "page.html",
        sheet,
        views,
        PAGE,
        part(progress, DRAWN, 1),
        spectra=[_embedded("image/jpeg", _spectrogram(view, loudest)) for view in views],
        clouds=[_cloud(scatter.points) for scatter in sheet.scatters],
        frequencies={tick / 1000: mel(tick) / top for tick in frequency_ticks(sheet.rate)},
        ticks=_ticks(sheet.seconds),
        turns=sorted(
            (round(start, 3), round(end, 3), index)
            for index, lane in enumerate(sheet.lanes)
            for start, end in lane.turns
        ),
        scale=", ".join(to_hex(colour) for colour in colormaps[COLOUR_MAP](np.linspace(0, 1, 9))),
        range_db=RANGE_DB,
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def players(sheet: Sheet) -> str:
    """Return a fragment with the browser's own player for each lane: notebooks bar scripts."""
    unwatched = part(None, 0, 1)
    return _with_sound("players.html", sheet, _overviews(sheet, 0, unwatched), NOTEBOOK, unwatched)


def _overviews(sheet: Sheet, pictured: int, progress: Progress) -> list[Overview]:
    count = len(sheet.lanes)
    return [
        overview(
            rows_of([lane.track]),
            sheet.length,
            sheet.rate,
            pictured=pictured,
            progress=part(progress, done / count, (done + 1) / count),
        )
        for done, lane in enumerate(sheet.lanes)
    ]


def _with_sound(
    template: str,
    sheet: Sheet,
    views: Sequence[Overview],
    budget: Budget,
    progress: Progress,
    **values: Any,
) -> str:
    """Render a template, with as much sound as the rest leaves room for, or half the budget."""
    peak = max(view.peaks[0] for view in views)
    values |= {"sheet": sheet, "columns": sheet.length / views[0].step}
    values["waves"] = [_outline(view, peak) for view in views]

    def render(sound: Sound) -> str:
        edges = [0, *chain(*sound.excerpts), sheet.seconds] if sound.excerpts else []
        return _render(
            template,
            notices=_notices(sheet, sound),
            pieces=[asdict(piece) for piece in sound.pieces],
            audio=[[_embedded(sound.media_type, file) for file in row] for row in sound.files],
            gaps=list(zip(edges[::2], edges[1::2], strict=True)),
            **values,
        )

    room = max(budget.size - len(render(Sound([], [], [], None)).encode()), budget.size / 2)
    budget = replace(budget, size=room * 3 / 4)  # base 64 takes four bytes for three
    tracks = [lane.track for lane in sheet.lanes]
    return render(fit_sound(tracks, views, sheet.seconds, sheet.rate, budget, progress))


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
    environment.filters.update(brief=brief, clock=_clock)
    return environment.get_template(template).render(height=HEIGHT, **values)


def _embedded(kind: str, data: bytes) -> Markup:
    return Markup(f"data:{kind};base64,{base64.b64encode(data).decode()}")


def _outline(view: Overview, peak: float) -> str:
    """Return the points of an SVG polygon around a waveform. `peak` reaches the edge."""
    columns = np.arange(view.low.shape[1])
    around = np.r_[view.high[0], view.low[0, ::-1]] / (peak or 1)
    heights = np.rint((1 - around) * HEIGHT / 2).astype(int)
    points = zip(np.r_[columns, columns[::-1]], heights, strict=True)
    return " ".join(f"{x}.5,{y}" for x, y in points)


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


def _notices(sheet: Sheet, sound: Sound) -> list[str]:
    """Return what was left out of the sound, and where to find it."""
    notices = []
    if sound.excerpts:
        held = ", ".join(f"{_clock(start)} to {_clock(stop)}" for start, stop in sound.excerpts)
        notices.append(
            f"The recording lasts {_clock(sheet.seconds)}, and there is room here for the sound of "
            f"{held}. The results and pictures are of the whole."
        )
    if sound.bit_rate:
        notices.append(f"The sound is compressed to fit, as Opus at {sound.bit_rate // 1000} kb/s.")
    elif sheet.rate > RATES[1]:
        notices.append(f"Sound above {RATES[1] // 2000} kHz is left out.")
    if notices:
        names = (lane.track.name for lane in sheet.lanes if lane.kind != "mixture")
        whole = ", ".join(dict.fromkeys(names))
        notices.append(f"All of it, at full quality, is in {whole}.")
    return notices
