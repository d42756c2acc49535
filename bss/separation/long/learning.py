"""Separating a sample of one scene, and learning from it how to separate the whole scene."""

from dataclasses import dataclass, replace

import numpy as np

from bss.dsp.resample import fit_length, resample
from bss.dsp.signal import Progress, Signal, part
from bss.separation.long import imitation, sampling
from bss.separation.long.echoes import without_echoes
from bss.separation.long.imitation import Filters, Masks, rms
from bss.separation.long.resting import Gate
from bss.separation.long.scan import Scan
from bss.separation.placement import Estimate
from bss.separation.room import clip, treble
from bss.separation.room.clip import Plan

Array = np.ndarray
SAMPLE_SECONDS = 48
_LEAST_SECONDS = 32
_SAMPLE_VALUES = 4 << 20  # samples times channels, at the search's rate
_TREBLE_VALUES = 2 << 20  # and at the full rate
_PIECE = (4, 7)  # cells


@dataclass(frozen=True)
class Lesson:
    """A separated sample, at the search's rate, and the separator that imitates it."""

    separator: Filters | Masks
    audio: Array
    rate: float
    estimate: Estimate
    cells: Array  # of the scan, that the sample holds whole
    power: Array  # (cells, sources), on any scale


def _pieces(found: Scan, cells: range, rate: int, channels: int, seats: int) -> list[range]:
    seconds = _SAMPLE_VALUES / (min(rate, clip.RATE) * channels)
    budget = max(2, round(np.clip(seconds, _LEAST_SECONDS, SAMPLE_SECONDS) * rate / found.size))
    each = min(int(np.clip(budget // (seats + 4), *_PIECE)), budget)
    count = max(1, budget // (each + 1))  # pieces grow on their way to a pause
    chosen = sampling.pieces(found, cells, each, count, max(1, min(seats + 1, count - 2)))
    return [*chosen, cells] if len(cells) <= budget else chosen


def _treble_pieces(found: Scan, chosen: list[range], channels: int, seats: int) -> list[range]:
    """Return the loudest part of the pieces that matter most: the full rate is costly."""
    budget = max(_TREBLE_VALUES // (channels * found.size), 8)
    each = max(1, min(len(chosen[0]), budget // min(seats + 1, len(chosen))))
    loudness = found.levels.max(1)
    return [
        piece[int(np.convolve(loudness[piece], np.ones(each), "valid").argmax()) :][:each]
        for piece in chosen[: budget // each]
    ]


def _full_band(
    audio: Array, rate: int, below: Array, below_rate: float, microphones: tuple[int, ...]
) -> Array:
    """Return the sources at the audio's rate, given them at a lower one."""

    def raised(low: Array) -> Array:
        return fit_length(resample(low, below_rate, rate), len(audio))

    level = rms(audio)
    high = (audio - raised(resample(audio, rate, below_rate))) / level
    above = treble.separate(high, rate, below / level, below_rate, microphones)
    return above * level + raised(below)


def learn(
    signal: Signal, rate: int, found: Scan, cells: range, plan: Plan, seats: int, progress: Progress
) -> Lesson:
    """Run the plan on a sample of some cells, chosen to hold up to `seats` seats."""
    chosen = _pieces(found, cells, rate, signal.shape[1], seats)
    runs = sampling.joined(chosen)
    sampled = np.concatenate(runs)
    size, low_size = imitation.sizes(len(sampled) * found.size / rate, rate)
    ratio = low_size / size
    low_rate, cell = rate * ratio, int(found.size * ratio)

    parts: list[Array] = []
    starts: list[int] = []
    for run in runs:  # one at a time, so that the full rate is never held at once
        start, stop = sampling.between_pauses(signal, found, run, cells)
        offset = sum(map(len, parts)) - start * ratio
        starts += [round(offset + index * found.size * ratio) for index in run]
        parts.append(resample(sampling.excerpt(signal, start, stop, rate), rate, low_rate))
    low = np.concatenate(parts)
    joins = np.cumsum([0, *map(len, parts)])
    del parts
    masking = plan.method == "cluster"
    search = replace(plan, dereverb=plan.dereverb and not masking)
    estimate = clip.separate_clip(low, round(low_rate), search, part(progress, 0, 0.65))
    progress(0.65)
    if plan.sources is None and len(runs) > 1 and not masking:
        estimate = without_echoes(estimate, low_rate, joins)
    out = estimate.sources

    audio, sources = low, out
    if low_size < size:
        best = _treble_pieces(found, chosen, signal.shape[1], seats)
        spans = [(piece.start * found.size, piece.stop * found.size) for piece in best]
        audio = np.concatenate([sampling.excerpt(signal, *span, rate) for span in spans])
        spots = [starts[np.searchsorted(sampled, piece.start)] for piece in best]
        below = np.concatenate([fit_length(out[at:], len(best[0]) * cell) for at in spots])
        sources = _full_band(audio, rate, below, low_rate, estimate.microphones)

    progress(0.9)
    separator: Filters | Masks
    if masking:
        separator = Masks.of(audio, sources, rate, plan.dereverb)
    else:
        taps = imitation.regression(low, out, low_size)
        if low_size < size:
            taps = imitation.with_treble(taps, audio, sources, size)
        level = rms(out)
        gate = Gate.of(out / level, low_size, float(level)) if plan.method == "room" else None
        separator = Filters.of(taps, size, imitation.adds_up(out, low), gate)
    power = np.array([np.square(out[at : at + cell], dtype=float).sum(0) for at in starts])
    return Lesson(separator, low, low_rate, estimate, sampled, power)
