"""Separating a sample with the help of the scan, which knows when each seat is heard.

A blind search often goes astray on people who take turns, since little in its cost tells against
two of them sharing an output. And with no microphone to spare, no filter parts many seats in an
echoing room. The turns themselves show each seat's place, from which masks do far better.
"""

from dataclasses import dataclass

import numpy as np

from bss.kernels import linalg, tiles
from bss.kernels.simd import LANES
from bss.separation.long.echoes import settled_envelopes
from bss.separation.long.imitation import TURN_WINDOWS, Masks, rms
from bss.separation.long.sample import Sample
from bss.separation.placement import Estimate
from bss.separation.room import cluster, counting, recipe
from bss.separation.room.kernels import power_of
from bss.separation.room.spatial import posterior
from bss.signal.grid import Grid
from bss.signal.stft import window_size

Array = np.ndarray
_SWEEPS = 3
_LEAKY_DB = -16.0  # a search that leaks less of every seat is kept
_APART_DB, _BETTER_DB = -8.0, 5.0  # what masks must reach, and gain, on the leakiest seat
_LOST_DB = -7.0  # a search that leaks more of a seat is not kept, whatever else it found
_CLEAN_DB = -25.0  # masks do not beat a search that leaks less of a seat
_SURE = 3  # cells of a seat alone that it takes to add an output to a search's


@dataclass(frozen=True)
class Guided:
    """One source for each seat, and what the blind search is still good for."""

    estimate: Estimate
    clean: Array  # which seats the search separates at least as well
    routing: Array  # (the search's outputs, seats): whose each one is


def _by_turns(sample: Sample, alone: Array) -> Estimate:
    """Return one source for each seat, given (cells, seats) flags of where it is alone."""
    level, rate, seconds = rms(sample.audio), sample.rate, len(sample.audio) / sample.rate
    audio, count = sample.audio / level, alone.shape[1]
    grid = Grid(len(audio), window_size(recipe.first_window(seconds), rate))
    x = grid.analyse(audio)
    white = linalg.whiten(x, min(cluster.MOST_CHANNELS, count + 2))
    known = sample.frames(alone, grid.frames)
    prior = np.repeat(known[None, :, :, None] + np.float32(0.01), LANES, 3)
    weights = prior**2 / (power_of(white).sum(1, keepdims=True) + 1e-9)
    mask, weights = posterior(white, cluster.shapes_under(white, weights), prior)
    mask, _ = cluster.follow(white, mask, weights, _SWEEPS)
    levels = np.einsum("imtl,iktl->mk", power_of(x), mask, optimize=True)
    rough = grid.synthesise(np.tile(mask, 2) * tiles.rows(x, [0]))
    del x, white, mask, weights
    masks = Masks.of(audio, rough, round(rate), TURN_WINDOWS, False)
    return Estimate(masks(sample.audio), levels, (0,) * count)


def _held(power: Array, alone: Array) -> Array:
    """Return the (seats, outputs) shares of each seat's turns, from (cells, outputs) power."""
    shares = power / (power.sum(1, keepdims=True) + 1e-300)
    return np.array([np.median(shares[cells], 0) for cells in alone.T])


def _leaks(held: Array) -> Array:
    """Return how much of each seat, in dB, misses an output of its own."""
    own = held.argmax(0)[held.argmax(1)] == np.arange(len(held))
    return 10 * np.log10(np.maximum(1 - held.max(1) * own, 1e-4))


def _hears_more(blind: Estimate, guided: Estimate, sample: Sample) -> bool:
    """Say whether the search found a source that has no turn of its own."""
    count = blind.sources.shape[1]
    bands = settled_envelopes(np.hstack([blind.sources, guided.sources]), sample)
    return bool(counting.novelty(bands[:, :count], bands[:, count:])[0].max() > counting.OWN_DB)


def better(blind: Estimate, sample: Sample, alone: Array, least: int) -> Guided | None:
    """Return an estimate by masks, of at least `least` sources, if it beats the blind one.

    alone: (cells, seats) flags of the sample's cells in which each seat is heard alone.
    """
    sure = (alone.sum(0) >= _SURE) | (blind.sources.shape[1] >= alone.shape[1])
    close = len(set(blind.microphones)) > 1  # masks hear everyone at the first microphone
    if close or alone.shape[1] < least or np.count_nonzero(sure) < 2:
        return None
    held = _held(sample.power(blind.sources), alone)
    before = _leaks(held)
    if (worst := before[sure].max()) < _LEAKY_DB:
        return None
    guided = _by_turns(sample, alone)
    after = _leaks(_held(sample.power(guided.sources), alone))
    if after[sure].max() > min(_APART_DB, worst - _BETTER_DB):
        return None
    if worst < _LOST_DB and _hears_more(blind, guided, sample):
        return None
    routing = np.eye(len(held), dtype=np.float32)[held.argmax(0)]
    return Guided(guided, before < np.maximum(after, _CLEAN_DB), routing)
