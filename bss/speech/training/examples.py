"""Training material: runs of speech, varied copies of them, and what the coder makes of those."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bss.errors import BssError
from bss.speech.coding import refine
from bss.speech.coding.contour import GRIDS, JUMPS, choose_knots, pitch_track
from bss.speech.coding.entropy import cumulative, lengths
from bss.speech.coding.mixture import BLOCK, SIZE, mixture_of, rebuild
from bss.speech.coding.network import Network
from bss.speech.coding.search import search, selector_inputs
from bss.speech.training.augment import add_noise, recolour
from bss.speech.vocoder.frames import FRAME_RATE, NOMINAL, WIDTH, Frames, to_values

LEAST_SECONDS = 20
LEAST_RUNS = 5
_RUN = 1200  # frames coded from a fresh start, at most
_PER_PASS = 600_000  # frames; more speech than this is sampled afresh for each pass

Arrays = dict[str, np.ndarray]
Draw = Callable[[], list[Frames]]
"""Returns the runs for one pass, varied afresh."""
Examples = tuple[np.ndarray, np.ndarray]
"""A network's (rows, inputs), and the (rows, outputs) that are wanted of it."""


class Run(NamedTuple):
    """Some seconds of a clip."""

    clip: int
    span: slice  # of the clip's frames
    frames: Frames  # at the nominal level


def cut_runs(clips: Sequence[Frames]) -> list[Run]:
    """Cut clips at any level into runs and leave out silence, or refuse too little sound."""
    longest, runs = int(np.clip(sum(map(len, clips)) // LEAST_RUNS + 1, 100, _RUN)), []
    for index, clip in enumerate(clips):
        parts = -(-len(clip) // longest)
        for start, stop in pairwise(len(clip) * part // parts for part in range(parts + 1)):
            run = clip[start:stop]
            if len(run) >= 4 * BLOCK and (power := float(run.energy.mean())) > 1e-25:
                runs.append(Run(index, slice(start, stop), run.scaled(NOMINAL / power)))
    if (seconds := duration(runs)) < LEAST_SECONDS:
        raise BssError(
            f"Training needs {LEAST_SECONDS} s of sound and found {int(seconds)} s; "
            "add recordings, three minutes or more if you can."
        )
    return runs


def duration(runs: Sequence[Run]) -> float:
    """Return the runs' length in seconds."""
    return sum(len(run.frames) for run in runs) / FRAME_RATE


def sample(runs: Sequence[Run], rng: np.random.Generator) -> list[Frames]:
    """Return as many of the runs as one pass takes, in a random order."""
    count = int(len(runs) * _PER_PASS / FRAME_RATE / duration(runs))
    return [runs[index].frames for index in rng.permutation(len(runs))[:count]]


def vary(run: Frames, rng: np.random.Generator, warp: float, colour: float) -> Frames:
    """Return whole blocks of a run with another alignment, voice and colour, and at times noise.

    warp, colour: as in `recolour`.
    """
    run = recolour(run[rng.integers(BLOCK) :], rng, warp, colour)
    if rng.random() < 0.1:
        run = add_noise(run, rng, NOMINAL * 10 ** rng.uniform(-3.5, -1.5))
    gain = NOMINAL / run.energy.mean(dtype=float) * np.exp(rng.normal(0, 0.2))
    return run[: len(run) // BLOCK * BLOCK].scaled(gain)


def to_blocks(run: Frames) -> np.ndarray:
    """Return the (blocks, SIZE) values of a run of whole blocks."""
    return to_values(run).reshape(-1, SIZE)


def coded_pitch(arrays: Mapping[str, np.ndarray], run: Frames, grid: int) -> np.ndarray:
    """Return each frame's pitch in levels, as the decoder would have it."""
    bits = lengths(cumulative(arrays["pitch_counts"][grid, -1]))
    knots = choose_knots(run, GRIDS[grid], np.broadcast_to(bits, (len(run) // BLOCK, JUMPS)))
    return pitch_track(knots, GRIDS[grid], len(run))


def block_examples(
    arrays: Mapping[str, np.ndarray], draw: Draw, rng: np.random.Generator
) -> Iterator[list[Examples]]:
    """Yield the block refiner's examples for each pass: what the mixture decodes, and its error."""
    mixture, selector = mixture_of(arrays), Network.of(arrays, "selector", 3)

    def example(run: Frames) -> Examples:
        blocks, step = to_blocks(run), int(rng.triangular(16, 64, 84))
        coded = search(mixture, blocks, step, selector(selector_inputs(blocks, step)), 6, paths=2)
        decoded, _ = rebuild(mixture, coded.classes, coded.scores, step)
        pitch = coded_pitch(arrays, run, int(step < 68))
        inputs = refine.block_inputs(decoded.reshape(-1, WIDTH), pitch, step)
        return inputs, (blocks - decoded) / refine.block_scale(step)

    while True:
        yield [example(run) for run in draw()]
