"""Separating a recording that does not fit in memory. docs/long-recordings.md explains it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np

from bss.separation.long import identity, judging, sampling
from bss.separation.long.learning import SAMPLE_SECONDS, Lesson, Separators, learn
from bss.separation.long.playback import Render, Stretch, filtered
from bss.separation.long.scan import Scan
from bss.separation.long.scenes import scenes
from bss.separation.long.seating import MOST_SEATS, seating
from bss.separation.long.swaps import swaps
from bss.separation.placement import MOST_SOURCES
from bss.separation.result import Verdict
from bss.separation.room.clip import Plan
from bss.signal.base import Progress, Signal, part

Array = np.ndarray
_SAMPLE_VALUES = 4 << 20  # samples times channels
_WEIGHTY = 0.1  # the share of the time that gives a scene a say in the verdict
_KEPT_BYTES = 64 << 20  # of separators; those of later scenes are fitted again when needed


@dataclass(frozen=True)
class Fitted:
    """How to separate a recording, and what is known of each column of the result."""

    stretches: list[Stretch]
    levels: Array  # (microphones, columns)
    microphones: tuple[int, ...]
    verdict: Verdict
    changes: tuple[int, ...] = ()  # the samples at which a new scene starts or a talker moves


@dataclass(frozen=True)
class View:
    """Some channels of a signal."""

    signal: Signal
    channels: list[int]

    @property
    def shape(self) -> tuple[int, int]:
        return self.signal.shape[0], len(self.channels)

    def __getitem__(self, samples: slice, /) -> Array:
        wanted = range(self.shape[0])[samples]
        if len(self.channels) == self.signal.shape[1]:
            return self.signal[wanted.start : wanted.stop]
        out = np.empty((len(wanted), len(self.channels)), np.float32)
        for at in range(0, len(wanted), 1 << 15):
            piece = wanted[at : at + (1 << 15)]
            out[at : at + len(piece)] = self.signal[piece.start : piece.stop][:, self.channels]
        return out


@dataclass(frozen=True)
class _Scene:
    """What is kept of a scene's lesson."""

    cells: range
    separators: Separators | None
    calm: Sequence[range]
    seats: list[identity.Seat]
    trades: list[tuple[int, int, int]]
    levels: Array
    microphones: tuple[int, ...]
    verdict: Verdict | None
    crowded: bool


def overview(signal: Signal, rate: int, found: Scan) -> Array:
    """Return a bounded sample of the whole signal, at its own rate, with every source in it."""
    channels, cells = signal.shape[1], range(len(found.levels))
    novel = min(channels, MOST_SOURCES) + 4
    count = int(np.clip(_SAMPLE_VALUES // (2 * found.size * channels), novel + 4, 48))
    chosen = sampling.pieces(found, cells, 2, count, novel)
    each = min(
        len(chosen[0]) * found.size,
        max(round(rate / 8), 2 * _SAMPLE_VALUES // (len(chosen) * channels)),
    )
    out = np.empty((len(chosen), each, channels), np.float32)
    for row, piece in zip(out, chosen, strict=True):
        start = ((piece.start + piece.stop) * found.size - each) // 2
        row[:] = signal[start : start + each]  # a fade would make steady noise seem a source
    return out.reshape(-1, channels)


def fit_room(
    signal: Signal, rate: int, found: Scan, plan: Plan, pace: Callable[[float], Progress]
) -> Fitted:
    """Fit a separator to each scene of a signal, and put each talker in one column.

    pace(seconds) gives the callback for progress once it is known how much audio will be searched.
    """
    length, channels = signal.shape
    used = sampling.useful_channels(found, MOST_SEATS if plan.method == "cluster" else MOST_SOURCES)
    view = View(signal, used)
    seats = max(2, plan.sources or min(channels, MOST_SEATS))
    parts = scenes(found, seats)
    seconds = np.cumsum([0, *(min(len(p) * found.size / rate, SAMPLE_SECONDS) for p in parts)])
    progress, shares = pace(seconds[-1] * len(used) / channels), seconds / seconds[-1]
    longest, kept = max(parts, key=len), 0

    def study(cells: range, step: Progress) -> Lesson:
        return learn(view, rate, found, seating(found, cells, seats), plan, seats, step)

    def fit(cells: range, step: Progress) -> _Scene:
        nonlocal kept
        lesson = study(cells, step)
        heard, presence = identity.seats(found, cells, lesson)
        verdict = None
        if cells is longest or len(cells) > _WEIGHTY * len(found.levels):
            verdict = judging.of_scene(lesson, heard, whole=len(parts) == 1)
        kept += lesson.separators.nbytes
        known = lesson.separators if kept <= _KEPT_BYTES or cells is parts[0] else None
        trades, estimate = swaps(presence, found.pitch[cells]), lesson.estimate
        crowded = lesson.seats > seats
        step(1)
        return _Scene(
            cells,
            known,
            lesson.separators.calm,
            heard,
            trades,
            estimate.levels,
            estimate.microphones,
            verdict,
            crowded,
        )

    fits = [fit(cells, part(progress, *shares[k : k + 2])) for k, cells in enumerate(parts)]
    cast = identity.cast(
        [scene.seats for scene in fits], [scene.trades for scene in fits], plan.sources, channels
    )

    @lru_cache(maxsize=1)
    def again(cells: range) -> Separators:
        return study(cells, lambda _: None).separators

    def prepare(scene: _Scene, cell: int, columns: list[int]) -> Render:
        separator = (scene.separators or again(scene.cells)).at(cell)
        if columns == list(range(cast.size)):
            return filtered(view, rate, separator)
        routing = np.eye(cast.size, dtype=np.float32)[columns]
        return filtered(view, rate, lambda audio: separator(audio) @ routing)

    levels, microphones, stretches = np.zeros((channels, cast.size)), dict[int, int](), []
    changes = set(cast.moves)
    for scene, columns in zip(fits, cast.columns, strict=True):
        for k, column in enumerate(columns):
            mine = scene.levels[:, k] / (scene.levels[:, k].sum() + 1e-300)
            levels[used, column] += mine * scene.seats[k].share * len(scene.cells)
            microphones.setdefault(column, used[scene.microphones[k]])
        trades = [(scene.cells[cell], one, other) for cell, one, other in scene.trades]
        edges = {edge for run in (scene.cells, *scene.calm) for edge in (run.start, run.stop)}
        for first, end in pairwise(sorted(edges | {cell for cell, *_ in trades})):
            for one, other in (pair for cell, *pair in trades if cell == first):
                trade = {columns[one]: columns[other], columns[other]: columns[one]}
                columns = [trade.get(column, column) for column in columns]
            stop = length if end == len(found.levels) else end * found.size
            stretches.append(Stretch(stop, partial(prepare, scene, first, columns)))
        changes |= {scene.cells.start, *(cell for cell, *_ in trades)}
    verdict = judging.of_recording(
        [scene.verdict for scene in fits if scene.verdict],
        crowded=cast.shared or any(scene.crowded for scene in fits),
    )
    times = tuple(int(cell) * found.size for cell in sorted(changes) if cell)
    places = tuple(microphones.get(column, 0) for column in range(cast.size))
    return Fitted(stretches, levels, places, verdict, times)
