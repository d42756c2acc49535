"""Separating a recording that does not fit in memory. docs/long-recordings.md explains it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bss.dsp.signal import Progress, Signal, part
from bss.separation.long import identity, sampling
from bss.separation.long.imitation import Filters, Masks
from bss.separation.long.learning import SAMPLE_SECONDS, learn
from bss.separation.long.playback import Render, Stretch, filtered
from bss.separation.long.scan import Scan
from bss.separation.long.scenes import scenes
from bss.separation.long.swaps import swaps
from bss.separation.placement import MOST_SOURCES
from bss.separation.result import Verdict
from bss.separation.room.clip import Plan
from bss.separation.verdict import judge

Array = np.ndarray
_MOST_SEATS = 8  # in one scene, unless more sources are asked for
_SAMPLE_VALUES = 4 << 20  # samples times channels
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
    """Some channels of some samples of a signal."""

    signal: Signal
    samples: range
    channels: list[int]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.samples), len(self.channels)

    def __getitem__(self, samples: slice, /) -> Array:
        wanted = self.samples[samples]
        if len(self.channels) == self.signal.shape[1]:
            return self.signal[wanted.start : wanted.stop]
        out = np.empty((len(wanted), len(self.channels)), np.float32)
        for at in range(0, len(wanted), 1 << 15):
            piece = wanted[at : at + (1 << 15)]
            out[at : at + len(piece)] = self.signal[piece.start : piece.stop][:, self.channels]
        return out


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
        row[:] = sampling.excerpt(signal, start, start + each, rate)
    return out.reshape(-1, channels)


def fit_room(
    signal: Signal, rate: int, found: Scan, plan: Plan, pace: Callable[[float], Progress]
) -> Fitted:
    """Fit a separator to each scene of a signal, and put each talker in one column.

    pace(seconds) gives the callback for progress once it is known how much audio will be searched.
    """
    length, channels = signal.shape
    used = sampling.useful_channels(
        found, _MOST_SEATS if plan.method == "cluster" else MOST_SOURCES
    )
    view = View(signal, range(length), used)
    seats = max(2, plan.sources or min(channels, _MOST_SEATS))
    parts = scenes(found, seats)
    seconds = np.cumsum([0, *(min(len(p) * found.size / rate, SAMPLE_SECONDS) for p in parts)])
    progress, shares = pace(seconds[-1] * len(used) / channels), seconds / seconds[-1]
    cast = identity.Cast(plan.sources, channels)
    levels, microphones = np.zeros((channels, MOST_SOURCES)), dict[int, int]()
    stretches, kept, longest = [], 0, max(parts, key=len)

    def prepare(cells: range, known: Filters | Masks | None, columns: list[int]) -> Render:
        separator = known or learn(view, rate, found, cells, plan, seats, lambda _: None).separator
        if columns == list(range(len(cast))):
            return filtered(view, rate, separator)
        routing = np.eye(len(cast), dtype=np.float32)[columns]
        return filtered(view, rate, lambda audio: separator(audio) @ routing)

    for index, cells in enumerate(parts):
        step = part(progress, shares[index], shares[index + 1])
        lesson = learn(view, rate, found, cells, plan, seats, step)
        heard, presence = identity.seats(found, cells, lesson)
        columns = cast.columns(heard)
        for k, column in enumerate(columns):
            mine = lesson.estimate.levels[:, k]
            levels[used, column] += mine / (mine.sum() + 1e-300) * heard[k].share * len(cells)
            microphones.setdefault(column, used[lesson.estimate.microphones[k]])
        if cells is longest:
            verdict = judge(lesson.estimate.sources, lesson.audio, round(lesson.rate))
        kept += lesson.separator.nbytes
        known = lesson.separator if kept <= _KEPT_BYTES or not index else None
        del lesson
        for cell, one, other in swaps(presence, found.pitch[cells]):
            stretches.append(
                Stretch(cells[cell] * found.size, partial(prepare, cells, known, columns))
            )
            trade = {columns[one]: columns[other], columns[other]: columns[one]}
            cast.trade(columns[one], columns[other])
            columns = [trade.get(column, column) for column in columns]
        stop = length if cells is parts[-1] else cells.stop * found.size
        stretches.append(Stretch(stop, partial(prepare, cells, known, columns)))
        step(1)
    places = tuple(microphones[column] for column in range(len(cast)))
    return Fitted(stretches, levels[:, : len(cast)], places, verdict)
