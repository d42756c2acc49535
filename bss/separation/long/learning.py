"""Separating a sample of one scene, and learning from it how to separate the whole scene."""

from dataclasses import dataclass, replace

import numpy as np

from bss.dsp.resample import fit_length, resample
from bss.dsp.signal import Progress, Signal, part
from bss.separation.long import guiding, imitation, sampling
from bss.separation.long.echoes import without_echoes
from bss.separation.long.imitation import Filters, Masks, rms
from bss.separation.long.resting import Gate
from bss.separation.long.sample import Sample
from bss.separation.long.scan import Scan
from bss.separation.long.seating import Seating, alone
from bss.separation.long.vetting import real_seats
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
    sample: Sample
    estimate: Estimate
    by_turns: bool  # whether the estimate is guided by the scan, rather than blind
    seats: int  # that are heard alone in the sample


def _pieces(found: Scan, scene: Seating, rate: int, channels: int, seats: int) -> list[range]:
    cells = scene.cells
    seconds = _SAMPLE_VALUES / (min(rate, clip.RATE) * channels)
    budget = max(2, round(np.clip(seconds, _LEAST_SECONDS, SAMPLE_SECONDS) * rate / found.size))
    each = min(int(np.clip(budget // (seats + 4), *_PIECE)), budget)
    count = max(1, budget // (each + 1))  # pieces grow on their way to a pause
    novel = max(1, min(seats + 1, count - 2))
    chosen = sampling.pieces(found, cells, each, count, novel, alone(scene.presence))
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


def _separate(
    sample: Sample, turns: Array, plan: Plan, least: int, progress: Progress
) -> tuple[Estimate, bool]:
    """Return a sample's sources, and whether it took the talkers' turns to find them."""
    masking = plan.method == "cluster"
    search = replace(plan, dereverb=plan.dereverb and not masking)
    estimate = clip.separate_clip(sample.audio, round(sample.rate), search, part(progress, 0, 0.85))
    progress(0.85)
    if plan.sources is None and len(sample.joins) > 2 and not masking:
        estimate = without_echoes(estimate, sample)
    if plan.method not in ("room", "cluster"):
        return estimate, False
    guided = guiding.better(estimate, sample, turns[:, : plan.sources], least)
    return (guided, True) if guided else (estimate, False)


def learn(
    signal: Signal,
    rate: int,
    found: Scan,
    scene: Seating,
    plan: Plan,
    seats: int,
    progress: Progress,
) -> Lesson:
    """Run the plan on a sample of a scene, chosen to hold up to `seats` seats."""
    chosen = _pieces(found, scene, rate, signal.shape[1], seats)
    runs = sampling.joined(chosen)
    size, low_size = imitation.sizes(sum(map(len, runs)) * found.size / rate, rate)
    sample = Sample.of(signal, rate, found, runs, scene.cells, low_size / size)
    # One scene of several need not hold every source that was asked for.
    least = plan.sources if plan.sources and len(scene.cells) == len(found.levels) else 1
    turns = real_seats(sample, alone(scene.presence[sample.cells - scene.cells.start]))
    estimate, by_turns = _separate(sample, turns, plan, least, part(progress, 0, 0.75))
    progress(0.75)
    low, out = sample.audio, estimate.sources

    audio, sources = low, out
    if low_size < size:
        best = _treble_pieces(found, chosen, signal.shape[1], seats)
        spans = [(piece.start * found.size, piece.stop * found.size) for piece in best]
        audio = np.concatenate([sampling.excerpt(signal, *span, rate) for span in spans])
        spots = [sample.starts[np.searchsorted(sample.cells, piece.start)] for piece in best]
        below = np.concatenate([fit_length(out[at:], len(best[0]) * sample.cell) for at in spots])
        sources = _full_band(audio, rate, below, sample.rate, estimate.microphones)

    progress(0.9)
    separator: Filters | Masks
    if by_turns or plan.method == "cluster":
        windows = imitation.TURN_WINDOWS if by_turns else imitation.MASK_WINDOWS
        separator = Masks.of(audio, sources, rate, windows, plan.dereverb)
        if low_size < size:
            separator = separator.with_bass(low, out, low_size / size)
    else:
        taps = imitation.regression(low, out, low_size)
        if low_size < size:
            taps = imitation.with_treble(taps, audio, sources, size)
        level = rms(out)
        gate = Gate.of(out / level, low_size, float(level)) if plan.method == "room" else None
        separator = Filters.of(taps, size, imitation.adds_up(out, low), gate)
    return Lesson(separator, sample, estimate, by_turns, turns.shape[1])
