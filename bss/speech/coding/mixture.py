"""A mixture of factor analysers that codes 40 ms blocks, each given what was decoded before.

In class k a block is x = c A[k] + z W[k] + e. The context c is the last two decoded frames, a slow
mean of decoded frames, and a 1. W's rows are orthonormal, so one step suits all the scores z.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bss.kernels.int8 import to_panels
from bss.kernels.jit import kernel
from bss.speech.coding.entropy import cumulative, lengths, zigzag
from bss.speech.vocoder.frames import WIDTH

BLOCK = 4  # frames
SIZE = BLOCK * WIDTH
CONTEXT = 3 * WIDTH + 1
FACTORS = 80
TOP = 63  # the largest score, in steps
STEPS = 128  # step s has the size 2 ** (s / 16 - 2)
SCORE_ROWS = 80


class Mixture(NamedTuple):
    """The model as the kernels need it. Matrices stay in 8 bits, so that they stay in the cache."""

    predictor: np.ndarray  # int8 (classes, CONTEXT, SIZE)
    predictor_scale: np.ndarray  # (classes, CONTEXT)
    axes: np.ndarray  # int8 (classes, FACTORS, SIZE)
    axis_scale: np.ndarray  # (classes, FACTORS), which makes each axis one long
    spread: np.ndarray  # (classes, FACTORS), each score's deviation in eighths of an octave
    class_table: np.ndarray  # a row for each class that came before
    class_bits: np.ndarray
    score_table: np.ndarray  # a row for each ratio of spread to step
    score_bits: np.ndarray  # (SCORE_ROWS, TOP + 1), by a score's size
    predictor_panels: np.ndarray  # the predictor, laid out for the search
    axis_panels: np.ndarray  # the axes transposed, likewise


def mixture_of(arrays: Mapping[str, np.ndarray]) -> Mixture:
    """Return the mixture that a model's arrays hold."""
    axes = np.ascontiguousarray(arrays["axes"])
    squares = np.einsum("kfd,kfd->kf", axes, axes, dtype=np.int32)
    classes, scores = cumulative(arrays["class_counts"]), cumulative(arrays["score_counts"])
    score_bits, sizes = lengths(scores), np.arange(TOP + 1)
    return Mixture(
        np.ascontiguousarray(arrays["predictor"]),
        np.ascontiguousarray(arrays["predictor_scale"], np.float32),
        axes,
        (np.maximum(squares, 1) ** -0.5).astype(np.float32),
        np.ascontiguousarray(arrays["spread"], np.int64),
        classes,
        lengths(classes),
        scores,
        # The dearer sign, so that the search never counts fewer bits than are written.
        np.maximum(score_bits[:, zigzag(sizes)], score_bits[:, zigzag(-sizes)], order="C"),
        to_panels(arrays["predictor"]),
        to_panels(axes.swapaxes(1, 2)),
    )


def step_size(step: int) -> float:
    """Return the quantiser's step in the units of `to_values`."""
    return 2 ** (step / 16 - 2)


def score_rows(spread: np.ndarray, step: int) -> np.ndarray:
    """Return the rows of the score table for scores of these spreads."""
    return (spread - step // 2 + 48).clip(0, SCORE_ROWS - 1)


def rebuild(
    mixture: Mixture, classes: np.ndarray, scores: np.ndarray, step: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return (blocks, SIZE) values x = c A[k] + z W[k], and their (blocks, CONTEXT) contexts c.

    classes: (blocks,), k. scores: (blocks, FACTORS), z in whole steps.
    """
    out = np.empty((len(classes), SIZE), np.float32)
    contexts = np.zeros((len(classes) + 1, CONTEXT), np.float32)
    contexts[0, -1] = 1
    whole = np.ascontiguousarray(classes), np.ascontiguousarray(scores, np.int8)
    _rebuild(mixture, *whole, step_size(step), out, contexts)
    return out, contexts[:-1]


@kernel
def _product(weights: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """out = weights @ matrix, for int8 rows that number a multiple of four."""
    for j in range(SIZE):
        out[j] = 0
    for i in range(0, len(weights), 4):
        a, b, c, d = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        if a != 0 or b != 0 or c != 0 or d != 0:
            for j in range(SIZE):
                out[j] += (
                    a * np.float32(matrix[i, j])
                    + b * np.float32(matrix[i + 1, j])
                    + c * np.float32(matrix[i + 2, j])
                    + d * np.float32(matrix[i + 3, j])
                )


@kernel
def advance(
    model: Mixture,
    k: int,
    scores: np.ndarray,
    size: float,
    context: np.ndarray,
    out: np.ndarray,
    after: np.ndarray,
) -> None:
    """Decode one block of class k into `out`, (SIZE,), and the next context into `after`.

    scores: (FACTORS,), in steps of `size`. context, after: (CONTEXT,).
    """
    detail = np.empty(SIZE, np.float32)
    for i in range(CONTEXT):
        after[i] = context[i] * model.predictor_scale[k, i]
    _product(after, model.predictor[k], out)
    for i in range(FACTORS):
        after[i] = scores[i] * size * model.axis_scale[k, i]
    _product(after[:FACTORS], model.axes[k], detail)
    for j in range(SIZE):
        out[j] = min(max(out[j] + detail[j], -20), 60)
    for j in range(WIDTH):
        after[j], after[WIDTH + j] = out[2 * WIDTH + j], out[3 * WIDTH + j]
        total = out[j] + out[WIDTH + j] + out[2 * WIDTH + j] + out[3 * WIDTH + j]
        after[2 * WIDTH + j] = 0.9 * context[2 * WIDTH + j] + 0.025 * total
    after[-1] = 1


@kernel
def _rebuild(
    model: Mixture,
    classes: np.ndarray,
    scores: np.ndarray,
    size: float,
    out: np.ndarray,
    contexts: np.ndarray,
) -> None:
    """Run `advance` over all the blocks, from contexts[0]."""
    for t in range(len(classes)):
        advance(model, classes[t], scores[t], size, contexts[t], out[t], contexts[t + 1])
