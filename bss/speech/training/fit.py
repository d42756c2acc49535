"""Fitting the articulator model to analysed speech."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np

from bss.errors import BssError
from bss.models.factor import maximum_likelihood
from bss.models.moments import Moments
from bss.signal.base import Progress
from bss.speech.coding import refine
from bss.speech.coding.contour import GRIDS, JUMPS, choose_knots, pitch_track
from bss.speech.coding.entropy import cumulative, frequencies, lengths, unzigzag, zigzag
from bss.speech.coding.factors import (
    MOST_FRAMES,
    USUAL_FACTORS,
    USUAL_FRAMES,
    basis_of,
    block_covariance,
)
from bss.speech.coding.mixture import BLOCK, SIZE, mixture_of, rebuild
from bss.speech.coding.model import Model
from bss.speech.coding.network import Learner, Network, Slope
from bss.speech.coding.search import search, selector_inputs
from bss.speech.training.augment import add_noise, recolour
from bss.speech.training.classes import fit_mixture
from bss.speech.vocoder.frames import FRAME_RATE, NOMINAL, WIDTH, Frames, to_values

LEAST_SECONDS = 20
PASSES = 12
_RUN = 1200  # frames coded from a fresh start, at most
_PER_PASS = 600_000  # frames; more speech than this is sampled afresh for each pass

Arrays = dict[str, np.ndarray]
Draw = Callable[[], list[Frames]]
Examples = tuple[np.ndarray, np.ndarray]


def train(
    clips: Sequence[Frames],
    *,
    passes: int = PASSES,
    seed: int = 0,
    progress: Progress | None = None,
) -> Model:
    """Return a model of clips at any level. Its size follows the amount of speech."""
    runs = [run for clip in clips for run in _runs(clip)]
    frames = sum(map(len, runs))
    if frames < LEAST_SECONDS * FRAME_RATE:
        raise BssError(
            f"Training needs {LEAST_SECONDS} s of sound and found {frames / FRAME_RATE:.0f} s; "
            "add recordings, an hour if you can."
        )
    rng, done = np.random.default_rng(seed), count(1)
    classes = int(np.clip(frames // 1500, 4, 144))
    hidden = int(np.clip(frames // 32000, 1, 12)) * 32

    def draw() -> list[Frames]:
        chosen = rng.permutation(len(runs))[: len(runs) * _PER_PASS // frames]
        if progress:
            progress(next(done) / (4 * passes + 3))
        return [_vary(runs[i], rng) for i in chosen]

    arrays = fit_mixture(
        lambda: [_blocks(run) for run in draw()], classes, hidden // 2, passes, rng
    )
    arrays |= _fit_pitch(arrays, draw()[:200], rng)
    arrays |= _fit_long_blocks([to_values(run) for run in draw()])
    blocks = _block_examples(arrays, draw, rng)
    arrays |= _fit_refiner(blocks, hidden, 2 * passes, rng).arrays("block_refiner")
    factors = _factor_examples(arrays, draw, rng)
    arrays |= _fit_refiner(factors, hidden // 2, passes, rng).arrays("factor_refiner")
    return Model(arrays)


def _runs(clip: Frames) -> Iterator[Frames]:
    """Cut a clip into pieces at the nominal level, leaving out silence."""
    parts = -(-len(clip) // _RUN)
    for part in range(parts):
        run = clip[len(clip) * part // parts : len(clip) * (part + 1) // parts]
        if len(run) >= 4 * BLOCK and (power := float(run.energy.mean())) > 1e-25:
            yield run.scaled(NOMINAL / power)


def _vary(run: Frames, rng: np.random.Generator) -> Frames:
    """Return whole blocks of a run with another alignment, voice and colour, and at times noise."""
    run = recolour(run[rng.integers(BLOCK) :], rng, 0.04, 0.3)
    if rng.random() < 0.1:
        run = add_noise(run, rng, NOMINAL * 10 ** rng.uniform(-3.5, -1.5))
    gain = NOMINAL / run.energy.mean(dtype=float) * np.exp(rng.normal(0, 0.2))
    return run[: len(run) // BLOCK * BLOCK].scaled(gain)


def _blocks(run: Frames) -> np.ndarray:
    return to_values(run).reshape(-1, SIZE)


def _fit_pitch(arrays: Arrays, runs: list[Frames], rng: np.random.Generator) -> Arrays:
    """Alternate between choosing knots and counting their jumps in each class."""
    mixture, selector = mixture_of(arrays), Network.of(arrays, "selector", 3)
    size = np.abs(unzigzag(np.arange(JUMPS)))
    prior, tables = 1 / (1 + size) ** 2.2 + 0.003, []
    for grid, steps in zip(GRIDS, [(66, 78), (48, 67), (24, 46)], strict=True):
        rows = []
        for blocks, step in zip(map(_blocks, runs), rng.integers(*steps, len(runs)), strict=True):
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


def _heard_pitch(arrays: Arrays, run: Frames, grid: int) -> np.ndarray:
    bits = lengths(cumulative(arrays["pitch_counts"][grid, -1]))
    knots = choose_knots(run, GRIDS[grid], np.broadcast_to(bits, (len(run) // BLOCK, JUMPS)))
    return pitch_track(knots, GRIDS[grid], len(run))


def _block_examples(
    arrays: Arrays, draw: Draw, rng: np.random.Generator
) -> Iterator[list[Examples]]:
    """Yield, for each pass, what the mixture decodes and what it lost."""
    mixture, selector = mixture_of(arrays), Network.of(arrays, "selector", 3)

    def example(run: Frames) -> Examples:
        blocks, step = _blocks(run), int(rng.triangular(16, 64, 84))
        coded = search(mixture, blocks, step, selector(selector_inputs(blocks, step)), 6, paths=2)
        decoded, _ = rebuild(mixture, coded.classes, coded.scores, step)
        pitch = _heard_pitch(arrays, run, int(step < 68))
        inputs = refine.block_inputs(decoded.reshape(-1, WIDTH), pitch, step)
        return inputs, (blocks - decoded) / refine.block_scale(step)

    while True:
        yield [example(run) for run in draw()]


def _factor_examples(
    arrays: Arrays, draw: Draw, rng: np.random.Generator
) -> Iterator[list[Examples]]:
    """Yield, for each pass, what a few scores keep and lose; most often in the usual layout."""
    model = arrays["mean"], arrays["lags"], arrays["unique"]
    others = [(10, 8), (10, 30), (20, 12), (25, 20), (30, 6), (32, 40)]
    bases = [basis_of(*model, USUAL_FRAMES, USUAL_FACTORS)] * 12
    bases += [basis_of(*model, *layout) for layout in others]

    def example(run: Frames) -> Examples:
        basis, values = bases[rng.integers(len(bases))], to_values(run)
        step, layout = rng.uniform(3, 9), (basis.frames, len(basis.axes))
        kept = basis.values(np.rint(basis.scores(values) / step) * step)[: len(values)]
        inputs = refine.factor_inputs(kept, _heard_pitch(arrays, run, 0), *layout)
        return inputs, (values - kept).reshape(-1, SIZE) / refine.factor_scale(*layout)

    while True:
        yield [example(run) for run in draw()]


def _squared_error(wanted: np.ndarray) -> Slope:
    return lambda out, rows: out - wanted[rows]


def _fit_refiner(
    source: Iterator[list[Examples]], hidden: int, passes: int, rng: np.random.Generator
) -> Network:
    for turn in range(passes):
        inputs, lost = map(np.concatenate, zip(*next(source), strict=True))
        if not turn:
            learner = Learner(inputs, [hidden, hidden, SIZE], rng)
        learner.epoch(inputs, _squared_error(lost), 1.5e-3 * (1 - (turn + 0.5) / passes))
    return learner.network
