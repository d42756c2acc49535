"""Separating a sample of one scene, and learning from it how to separate the whole scene."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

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
from bss.signal.base import Progress, Signal, part
from bss.signal.resample import fit_length, resample

Array = np.ndarray
SAMPLE_SECONDS = 48
_LEAST_SECONDS = 32
_SAMPLE_VALUES = 4 << 20  # samples times channels, at the search's rate
_TREBLE_VALUES = 2 << 20  # and at the full rate
_PIECE = (4, 7)  # cells


@dataclass(frozen=True)
class Separators:
    """What separates a scene. Masks give way to filters in runs of cells where those do better."""

    usual: Filters | Masks
    calm: Sequence[range] = ()
    filters: tuple[Filters, Array] | None = None  # and their routing to the usual outputs

    @property
    def nbytes(self) -> int:
        return self.usual.nbytes + (self.filters[0].nbytes if self.filters else 0)

    def at(self, cell: int) -> Callable[[Array], Array]:
        if self.filters and any(cell in run for run in self.calm):
            filters, routing = self.filters
            return lambda audio: filters(audio) @ routing
        return self.usual


@dataclass(frozen=True)
class Lesson:
    """A separated sample, at the search's rate, and what imitates it."""

    separators: Separators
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


def _search(sample: Sample, plan: Plan, progress: Progress) -> Estimate:
    masking = plan.method == "cluster"
    search = replace(plan, dereverb=plan.dereverb and not masking)
    estimate = clip.separate_clip(sample.audio, round(sample.rate), search, progress)
    progress(1)
    doubtful = plan.sources is None and len(sample.joins) > 2 and not masking
    return without_echoes(estimate, sample) if doubtful else estimate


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
    low = sample.audio

    def at_full_rate(estimate: Estimate) -> tuple[Array, Array]:
        best = _treble_pieces(found, chosen, signal.shape[1], seats)
        spans = [(piece.start * found.size, piece.stop * found.size) for piece in best]
        audio = np.concatenate([sampling.excerpt(signal, *span, rate) for span in spans])
        spots = [sample.starts[np.searchsorted(sample.cells, piece.start)] for piece in best]
        below = [fit_length(estimate.sources[at:], len(best[0]) * sample.cell) for at in spots]
        return audio, _full_band(
            audio, rate, np.concatenate(below), sample.rate, estimate.microphones
        )

    def masks(estimate: Estimate, windows: tuple[float, ...]) -> Masks:
        if low_size == size:
            return Masks.of(low, estimate.sources, rate, windows, plan.dereverb)
        high = Masks.of(*at_full_rate(estimate), rate, windows, plan.dereverb)
        return high.with_bass(low, estimate.sources, low_size / size)

    def filters(estimate: Estimate) -> Filters:
        out, level = estimate.sources, rms(estimate.sources)
        taps = imitation.regression(low, out, low_size)
        if low_size < size:
            taps = imitation.with_treble(taps, *at_full_rate(estimate), size)
        gate = Gate.of(out / level, low_size, float(level)) if plan.method == "room" else None
        return Filters.of(taps, size, imitation.adds_up(out, low), gate)

    blind = _search(sample, plan, part(progress, 0, 0.65))
    turns = alone(scene.presence[sample.cells - scene.cells.start])
    real, guided = real_seats(sample, turns), None
    wanted = real[: plan.sources]
    if plan.method in ("room", "cluster"):
        # One scene of several need not hold every source that was asked for.
        least = plan.sources if plan.sources and len(scene.cells) == len(found.levels) else 1
        guided = guiding.better(blind, sample, turns[:, wanted], least)
    progress(0.75)
    if not guided:
        masking = plan.method == "cluster"
        only = masks(blind, imitation.MASK_WINDOWS) if masking else filters(blind)
        return Lesson(Separators(only), sample, blind, False, len(real))
    separators = Separators(masks(guided.estimate, imitation.TURN_WINDOWS))
    if plan.method == "room" and (calm := scene.without(np.array(wanted)[~guided.clean])):
        separators = Separators(separators.usual, calm, (filters(blind), guided.routing))
    return Lesson(separators, sample, guided.estimate, True, len(real))
