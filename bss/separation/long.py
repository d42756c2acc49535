"""Separating a recording that does not fit in memory. docs/long-recordings.md explains it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bss.dsp.resample import fit_length, resample
from bss.dsp.signal import Progress, Signal, part
from bss.separation import clip, identity, imitation, sampling, treble
from bss.separation.clip import Plan
from bss.separation.imitation import Filters, Masks, rms
from bss.separation.placement import MOST_SOURCES, Estimate
from bss.separation.playback import Render, Stretch, filtered
from bss.separation.result import Verdict
from bss.separation.scan import Scan
from bss.separation.scenes import scenes
from bss.separation.verdict import judge
from bss.separation.voices import voice

Array = np.ndarray
_MOST_SEATS = 8  # in one scene, unless more sources are asked for
_SAMPLE_SECONDS = (24, 48)
_SAMPLE_VALUES = 4 << 20  # samples times channels, at the search's rate
_TREBLE_VALUES = 2 << 20  # and at the full rate
_KEPT_BYTES = 64 << 20  # of separators; those of later scenes are fitted again when needed


@dataclass(frozen=True)
class Fitted:
    """How to separate a recording, and what is known of each column of the result."""

    stretches: list[Stretch]
    levels: Array  # (microphones, columns)
    microphones: tuple[int, ...]
    verdict: Verdict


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
        len(chosen[0]) * found.size, max(rate // 8, 2 * _SAMPLE_VALUES // (count * channels))
    )
    out = np.empty((len(chosen), each, channels), np.float32)
    for row, piece in zip(out, chosen, strict=True):
        start = ((piece.start + piece.stop) * found.size - each) // 2
        row[:] = sampling.excerpt(signal, start, start + each, rate)
    return out.reshape(-1, channels)


def _pieces(found: Scan, cells: range, rate: int, channels: int, seats: int) -> list[range]:
    seconds = np.clip(_SAMPLE_VALUES / (min(rate, clip.RATE) * channels), *_SAMPLE_SECONDS)
    budget = max(2, round(seconds * rate / found.size))
    each = int(np.clip(budget // (seats + 4), 2, 8))
    if len(cells) <= budget:
        each = -(-len(cells) // max(1, round(len(cells) / each)))
    count = -(-budget // each)
    chosen = sampling.pieces(found, cells, each, count, min(seats + 1, count - 2) or 1)
    # What little the pieces leave out of a short scene costs less than the joins would.
    return [*chosen, cells] if len(cells) <= budget + each else chosen


def _learn(
    signal: Signal, rate: int, found: Scan, cells: range, plan: Plan, seats: int, progress: Progress
) -> tuple[Filters | Masks, Estimate, list[identity.Seat], Callable[[], Verdict]]:
    """Separate a sample of one scene, and return what imitates that on the rest of it."""
    chosen = _pieces(found, cells, rate, signal.shape[1], seats)
    runs = sampling.joined(chosen)
    sampled = np.concatenate(runs)
    size, low_size = imitation.sizes(len(sampled) * found.size / rate, rate)
    low_rate = rate * low_size / size

    def read(run: range) -> Array:
        return sampling.excerpt(signal, run.start * found.size, run.stop * found.size, rate)

    # Resampled run by run, and cut to whole cells, so that the full rate is never held at once.
    cell = found.size * low_size / size
    edges = np.round(np.cumsum([0, *map(len, runs)]) * cell).astype(int)
    low = np.concatenate(
        [
            fit_length(resample(read(r), rate, low_rate), n)
            for r, n in zip(runs, np.diff(edges), strict=True)
        ]
    )
    masking = plan.method == "cluster"
    estimate = clip.separate_clip(
        low, round(low_rate), replace(plan, dereverb=plan.dereverb and not masking), progress
    )
    out = estimate.sources

    audio, sources = low, out
    if low_size < size:
        # The treble is learnt from the pieces that matter most, which come first.
        budget = max(_TREBLE_VALUES // (signal.shape[1] * found.size), 8)
        each = max(1, min(len(chosen[0]), budget // min(seats + 1, len(chosen))))
        power = np.square(found.levels / found.levels.max()).sum(1) ** 0.5
        best = [
            piece[int(np.convolve(power[piece], np.ones(each), "valid").argmax()) :][:each]
            for piece in chosen[: budget // each]
        ]
        audio = np.concatenate([read(run) for run in best])
        spots = [round(np.searchsorted(sampled, run.start) * cell) for run in best]
        below = np.concatenate([fit_length(out[at:], round(each * cell)) for at in spots])
        sources = _full_band(audio, rate, below, low_rate, estimate.microphones)
    separator: Filters | Masks
    if masking:
        separator = Masks.of(audio, sources, rate, plan.dereverb)
    else:
        taps = imitation.regression(low, out, low_size)
        if low_size < size:
            taps = imitation.with_treble(taps, audio, sources, size)
        separator = Filters.of(taps, size, imitation.adds_up(out, low))

    starts = np.round(np.arange(len(sampled)) * cell).astype(int)
    power = np.add.reduceat(np.square(out / rms(out)), starts, dtype=float)
    voices = [voice(wave, low_rate) for wave in out.T]
    found_seats = identity.seats(found, cells, sampled, power, voices)
    return separator, estimate, found_seats, partial(judge, out, low, round(low_rate))


def _full_band(
    audio: Array, rate: int, below: Array, below_rate: float, microphones: tuple[int, ...]
) -> Array:
    """Return the sources at the audio's rate, given them at a lower one."""
    level = rms(audio)

    def raised(low: Array) -> Array:
        return fit_length(resample(low, below_rate, rate), len(audio))

    high = (audio - raised(resample(audio, rate, below_rate))) / level
    return treble.separate(high, rate, below / level, below_rate, microphones) * level + raised(
        below
    )


def fit_room(
    signal: Signal, rate: int, found: Scan, plan: Plan, pace: Callable[[float], Progress]
) -> Fitted:
    """Fit a separator to each scene of a signal, and put each talker in one column.

    pace(seconds) gives the callback for progress once it is known how much audio will be searched.
    """
    length, channels = signal.shape
    most = MOST_SOURCES if found.levels.shape[1] > _MOST_SEATS else _MOST_SEATS
    if plan.method == "cluster":
        most = _MOST_SEATS
    used = sampling.useful_channels(found, most)
    view = View(signal, range(length), used)
    seats = max(2, plan.sources or min(channels, _MOST_SEATS))
    parts = scenes(found, seats)
    seconds = np.cumsum([0, *(min(len(p) * found.size / rate, _SAMPLE_SECONDS[1]) for p in parts)])
    progress, shares = pace(seconds[-1] * len(used) / channels), seconds / seconds[-1]
    cast = identity.Cast(plan.sources or MOST_SOURCES, plan.sources is not None)
    levels, microphones = np.zeros((channels, MOST_SOURCES)), dict[int, int]()
    stretches, kept, longest = [], 0, max(parts, key=len)

    def prepare(cells: range, known: Filters | Masks | None, columns: list[int]) -> Render:
        separator = known or _learn(view, rate, found, cells, plan, seats, part(None, 0, 1))[0]
        if columns == list(range(len(cast))):
            return filtered(view, rate, separator)
        routing = np.eye(len(cast), dtype=np.float32)[columns]
        return filtered(view, rate, lambda audio: separator(audio) @ routing)

    for index, cells in enumerate(parts):
        step = part(progress, shares[index], shares[index + 1])
        separator, estimate, heard, rate_it = _learn(view, rate, found, cells, plan, seats, step)
        columns = cast.columns(heard)
        for k, column in enumerate(columns):
            mine = estimate.levels[:, k]
            levels[used, column] += mine / (mine.sum() + 1e-300) * heard[k].share * len(cells)
            microphones.setdefault(column, used[estimate.microphones[k]])
        if cells is longest:
            verdict = rate_it()
        kept += separator.nbytes
        known = separator if kept <= _KEPT_BYTES or not index else None
        stop = length if cells is parts[-1] else cells.stop * found.size
        stretches.append(Stretch(stop, partial(prepare, cells, known, columns)))
        del estimate, rate_it
    count = len(cast)
    return Fitted(
        stretches, levels[:, :count], tuple(microphones[c] for c in range(count)), verdict
    )
