"""Training the mixture by closed-loop Viterbi EM: code the speech, and refit each class."""

from collections.abc import Callable, Sequence

import numpy as np

from bss.models.factor import maximum_likelihood
from bss.models.moments import Moments
from bss.models.pca import pca_of_moments
from bss.speech.coding.entropy import frequencies, unzigzag, zigzag
from bss.speech.coding.mixture import (
    CONTEXT,
    FACTORS,
    SCORE_ROWS,
    SIZE,
    TOP,
    Mixture,
    mixture_of,
    rebuild,
    score_rows,
)
from bss.speech.coding.network import Network, Trainer, cross_entropy
from bss.speech.coding.search import Coded, search, selector_inputs
from bss.speech.training.examples import Arrays
from bss.speech.vocoder.frames import WIDTH

_MEMORY = 0.6  # the share of its statistics that one pass hands to the next
_RIDGE = 30.0
ONE = CONTEXT - 1  # where the context holds its 1, so that products[ONE, ONE] counts blocks
_SIZES = np.abs(unzigzag(np.arange(2 * TOP + 1)))


def fit_mixture(
    draw: Callable[[], list[np.ndarray]],
    classes: int,
    hidden: int,
    passes: int,
    rng: np.random.Generator,
) -> Arrays:
    """Return the arrays of the mixture and its selector. `draw` gives runs of (blocks, SIZE)."""
    products = np.zeros((classes, CONTEXT + SIZE, CONTEXT + SIZE))
    transitions = np.zeros((classes, classes))
    score_counts = 100 * np.exp(-1.6 * _SIZES / 2 ** ((np.arange(SCORE_ROWS)[:, None] - 32) / 8))
    arrays: Arrays = {}
    for turn in range(passes + 1):
        runs = draw()
        steps = rng.triangular(14, 64, 84, len(runs)).astype(int)
        inputs = [selector_inputs(run, step) for run, step in zip(runs, steps, strict=True)]
        blocks = np.concatenate(runs)
        if not turn:
            trainer = Trainer(np.concatenate(inputs), [hidden, hidden, classes], rng)
            assigned, contexts = _initial_classes(blocks, classes, rng)
        else:
            mixture = mixture_of(arrays)
            coded, contexts = code_runs(mixture, trainer.network, runs, steps)
            assigned = np.concatenate([each.classes for each in coded])
            score_counts *= _MEMORY
            for each, step in zip(coded, steps, strict=True):
                cells = score_rows(mixture.spread, step)[each.classes] * len(_SIZES)
                cells += zigzag(each.scores.astype(int))
                score_counts += np.bincount(cells.ravel(), minlength=score_counts.size).reshape(
                    score_counts.shape
                )
        products *= _MEMORY if turn > 1 else 0
        transitions *= _MEMORY
        accumulate(products, transitions, assigned, contexts, blocks)
        arrays = _fit_classes(products) | _tables(transitions, score_counts)
        rate = 2e-3 * (1 - turn / (passes + 1))
        train_selector(trainer, np.concatenate(inputs), assigned, arrays["class_counts"], rate)
    return arrays | trainer.network.arrays("selector")


def code_runs(
    mixture: Mixture, selector: Network, runs: Sequence[np.ndarray], steps: np.ndarray
) -> tuple[list[Coded], np.ndarray]:
    """The E-step: code each (blocks, SIZE) run at its step. Also return all (blocks, CONTEXT)."""
    coded, contexts = [], []
    for run, step in zip(runs, steps, strict=True):
        coded.append(search(mixture, run, step, selector(selector_inputs(run, step)), 16, paths=3))
        contexts.append(rebuild(mixture, coded[-1].classes, coded[-1].scores, step)[1])
    return coded, np.vstack(contexts)


def accumulate(
    products: np.ndarray,
    transitions: np.ndarray,
    assigned: np.ndarray,
    contexts: np.ndarray,
    blocks: np.ndarray,
) -> None:
    """Add blocks x with contexts c to the sufficient statistics of their `assigned` classes.

    products: (classes, CONTEXT + SIZE, CONTEXT + SIZE), the sums of [c x]' [c x].
    transitions: (classes, classes), how often the column's class followed the row's.
    """
    for k in np.unique(assigned):
        rows = np.hstack([contexts[assigned == k], blocks[assigned == k]], dtype=float)
        products[k] += rows.T @ rows
    np.add.at(transitions, (np.roll(assigned, 1), assigned), 1)


def _initial_classes(
    blocks: np.ndarray, classes: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return k-means classes, and the true past plus noise as a stand-in for the decoded past."""
    centres = blocks[rng.choice(len(blocks), classes, replace=False)]
    for _ in range(6):
        assigned = (blocks @ centres.T - np.vecdot(centres, centres) / 2).argmax(axis=1)
        for k in np.unique(assigned):
            centres[k] = blocks[assigned == k].mean(axis=0)
    contexts = np.zeros((len(blocks), CONTEXT), np.float32)
    contexts[:, : 2 * WIDTH] = np.roll(blocks[:, -2 * WIDTH :], 1, axis=0)
    contexts[:, : 2 * WIDTH] += rng.normal(0, 0.5, (len(blocks), 2 * WIDTH))
    contexts[:, ONE] = 1
    return assigned, contexts


def _fit_classes(products: np.ndarray) -> Arrays:
    """The M-step: regress each class's blocks on their contexts, and factor the residuals."""
    pooled, parts = products.sum(axis=0), []
    ridge = _RIDGE * np.diag(np.arange(CONTEXT) != ONE)
    for own in products + 5 * pooled / pooled[ONE, ONE]:
        predictor = np.linalg.solve(own[:CONTEXT, :CONTEXT] + ridge, own[:CONTEXT, CONTEXT:])
        whole, scale = rounded_predictor(predictor, own[ONE, :CONTEXT] / own[ONE, ONE])
        left = np.vstack([-whole * scale, np.eye(SIZE)])
        covariance = left.T @ own @ left / own[ONE, ONE] + 1e-3 * np.eye(SIZE)
        axes, variances = _factor_axes(Moments(np.zeros(SIZE), covariance, int(own[ONE, ONE])))
        parts.append((whole, scale[:, 0], _eight_bits(axes)[0], np.rint(4 * np.log2(variances))))
    kinds = {"predictor": "i1", "predictor_scale": "<f4", "axes": "i1", "spread": "i1"}
    columns = zip(kinds.items(), zip(*parts, strict=True), strict=True)
    return {name: np.array(column, kind) for (name, kind), column in columns}


def rounded_predictor(predictor: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (CONTEXT, SIZE) in 8 bits, and its rows' scales, for contexts with this mean."""
    whole, scale = _eight_bits(predictor)
    # The context is far from zero, so the constant term must make up for the rounding.
    constant = predictor[ONE] + mean[:ONE] @ (predictor - whole * scale)[:ONE]
    return _eight_bits(np.vstack([predictor[:ONE], constant]))


def _factor_axes(stats: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Return orthonormal axes that span the loadings and have uncorrelated scores."""
    principal = pca_of_moments(stats, FACTORS)
    noise = (principal.total - principal.variances.sum()) / (SIZE - FACTORS)
    start = np.full(SIZE, noise)
    analyser = maximum_likelihood(stats, FACTORS, start=start, iterations=2, floor=1e-4)
    span = np.linalg.qr(analyser.loadings)[0]
    inside = pca_of_moments(
        Moments(np.zeros(FACTORS), span.T @ stats.covariance @ span, stats.count)
    )
    return inside.axes @ span.T, inside.variances


def _eight_bits(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return whole numbers within ±127, and the (rows, 1) scales that multiply them."""
    scale = np.abs(matrix).max(axis=1, keepdims=True) / 127 + 1e-12
    return np.rint(matrix / scale), scale


def _tables(transitions: np.ndarray, score_counts: np.ndarray) -> Arrays:
    """Return the range coder's tables for counts of class transitions and of scores."""
    either_sign = score_counts + score_counts[:, zigzag(-unzigzag(np.arange(len(_SIZES))))]
    return {
        "class_counts": frequencies(transitions + 0.3).astype("<i4"),
        "score_counts": frequencies(50 * either_sign + 100 / (1 + _SIZES) ** 2 + 1).astype("<i4"),
    }


def train_selector(
    trainer: Trainer, inputs: np.ndarray, assigned: np.ndarray, counts: np.ndarray, rate: float
) -> None:
    """Run one epoch, so that softmax(output + log P(class | last class)) predicts `assigned`."""
    logits, before = np.log(counts, dtype=np.float32), np.roll(assigned, 1)
    trainer.epoch(
        inputs, lambda out, rows: cross_entropy(out + logits[before[rows]], assigned[rows]), rate
    )
