"""Fitting the articulator model to analysed speech."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from bss.models.factor import maximum_likelihood
from bss.models.moments import Moments
from bss.signal.base import Progress
from bss.speech.coding import refine
from bss.speech.coding.contour import GRIDS, JUMPS, choose_knots
from bss.speech.coding.entropy import cumulative, frequencies, lengths, unzigzag, zigzag
from bss.speech.coding.factors import (
    MOST_FRAMES,
    USUAL_FACTORS,
    USUAL_FRAMES,
    basis_of,
    block_covariance,
)
from bss.speech.coding.mixture import BLOCK, SIZE, mixture_of
from bss.speech.coding.model import Model
from bss.speech.coding.network import LossGradient, Network, Trainer
from bss.speech.coding.search import search, selector_inputs
from bss.speech.training.classes import fit_mixture
from bss.speech.training.examples import (
    Arrays,
    Draw,
    Examples,
    Run,
    block_examples,
    coded_pitch,
    duration,
    sample,
    to_blocks,
    vary,
)
from bss.speech.vocoder.frames import FRAME_RATE, WIDTH, Frames, to_values

PASSES = 12
_RATE = 1.5e-3  # of the refiners' learning


def train(
    runs: Sequence[Run],
    *,
    passes: int = PASSES,
    seed: int = 0,
    progress: Progress | None = None,
) -> Model:
    """Return a model fitted from nothing. Its size follows the amount of speech."""
    rng, done, frames = np.random.default_rng(seed), count(1), duration(runs) * FRAME_RATE
    classes = int(np.clip(frames // 1500, 4, 144))
    hidden = int(np.clip(frames // 32000, 1, 12)) * 32

    def draw() -> list[Frames]:
        if progress:
            progress(next(done) / (4 * passes + 3))
        return [vary(run, rng, 0.04, 0.3) for run in sample(runs, rng)]

    arrays = fit_mixture(
        lambda: [to_blocks(run) for run in draw()], classes, hidden // 2, passes, rng
    )
    arrays |= _fit_pitch(arrays, draw()[:200], rng)
    arrays |= _fit_long_blocks([to_values(run) for run in draw()])
    blocks = block_examples(arrays, draw, rng)
    arrays |= fit_refiner(blocks, [hidden, hidden, SIZE], 2 * passes, _RATE, rng).arrays(
        "block_refiner"
    )
    factors = _factor_examples(arrays, draw, rng)
    arrays |= fit_refiner(factors, [hidden // 2, hidden // 2, SIZE], passes, _RATE, rng).arrays(
        "factor_refiner"
    )
    return Model(arrays)


def _fit_pitch(arrays: Arrays, runs: list[Frames], rng: np.random.Generator) -> Arrays:
    """Alternate between choosing knots and counting their jumps in each class."""
    mixture, selector = mixture_of(arrays), Network.of(arrays, "selector", 3)
    size = np.abs(unzigzag(np.arange(JUMPS)))
    prior, tables = 1 / (1 + size) ** 2.2 + 0.003, []
    for grid, steps in zip(GRIDS, [(66, 78), (48, 67), (24, 46)], strict=True):
        rows = []
        for blocks, step in zip(map(to_blocks, runs), rng.integers(*steps, len(runs)), strict=True):
            coded = search(mixture, blocks, step, selector(selector_inputs(blocks, step)), 6)
            rows.append(coded.classes.repeat(BLOCK // grid.span))
        counts = np.tile(prior, (len(mixture.axes) + 1, 1))
        for _ in range(3):
            bits, seen = lengths(cumulative(frequencies(counts))), np.zeros_like(counts)
            for run, row in zip(runs, rows, strict=True):
                np.add.at(seen, (row, zigzag(np.diff(choose_knots(run, grid, bits[row])))), 1)
            seen[-1] = seen.sum(axis=0)
            counts = seen + 8 * prior
        tables.append(frequencies(counts))
    return {"pitch_counts": np.array(tables, "<i4")}


def _fit_long_blocks(runs: list[np.ndarray]) -> Arrays:
    """Measure the covariance at each lag, and fit the usual block's factor analyser to it."""
    values = np.concatenate(runs)
    mean = values.mean(axis=0, dtype=float).astype("<f4")
    values -= mean
    lags = np.array([values[: len(values) - d].T @ values[d:] for d in range(MOST_FRAMES)])
    lags /= len(values)
    stats = Moments(
        np.zeros(USUAL_FRAMES * WIDTH), block_covariance(lags, USUAL_FRAMES), len(values)
    )
    unique = maximum_likelihood(stats, USUAL_FACTORS, iterations=15).unique
    variances = np.linalg.eigvalsh(stats.covariance)[::-1]
    return {
        "mean": mean,
        "lags": lags.astype("<f2"),
        "unique": unique.reshape(-1, WIDTH).mean(axis=0).astype("<f4"),
        "spectrum": np.rint(4 * np.log2(variances.clip(1e-6))).astype("i1"),
    }


def _factor_examples(
    arrays: Arrays, draw: Draw, rng: np.random.Generator
) -> Iterator[list[Examples]]:
    """Yield the factor refiner's examples for each pass, most of them in the usual layout."""
    model = arrays["mean"], arrays["lags"], arrays["unique"]
    others = [(10, 8), (10, 30), (20, 12), (25, 20), (30, 6), (32, 40)]
    bases = [basis_of(*model, USUAL_FRAMES, USUAL_FACTORS)] * 12
    bases += [basis_of(*model, *layout) for layout in others]

    def example(run: Frames) -> Examples:
        basis, values = bases[rng.integers(len(bases))], to_values(run)
        step, layout = rng.uniform(3, 9), (basis.frames, len(basis.axes))
        kept = basis.values(np.rint(basis.scores(values) / step) * step)[: len(values)]
        inputs = refine.factor_inputs(kept, coded_pitch(arrays, run, 0), *layout)
        return inputs, (values - kept).reshape(-1, SIZE) / refine.factor_scale(*layout)

    while True:
        yield [example(run) for run in draw()]


def _squared_error(wanted: np.ndarray) -> LossGradient:
    """Return the gradient of half the squared distance from (rows, outputs) targets."""
    return lambda out, rows: out - wanted[rows]


def fit_refiner(
    source: Iterator[list[Examples]],
    start: Sequence[int] | Network,
    passes: int,
    rate: float,
    rng: np.random.Generator,
) -> Network:
    """Train by least squares, at a rate that falls linearly to 0. `start` is as in `Trainer`."""
    for turn in range(passes):
        inputs, residuals = map(np.concatenate, zip(*next(source), strict=True))
        if not turn:
            trainer = Trainer(inputs, start, rng)
        trainer.epoch(inputs, _squared_error(residuals), rate * (1 - (turn + 0.5) / passes))
    return trainer.network
