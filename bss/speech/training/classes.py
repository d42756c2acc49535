"""Training the mixture: code the speech, refit each class to the blocks it won, and again."""

from collections.abc import Callable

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
    mixture_of,
    rebuild,
    score_rows,
)
from bss.speech.coding.network import Learner, cross_entropy
from bss.speech.coding.search import search, selector_inputs
from bss.speech.vocoder.frames import WIDTH

_MEMORY = 0.6  # the share of its statistics that one pass hands to the next
_RIDGE = 30.0
_ONE = CONTEXT - 1  # where the context holds its 1, so that products[_ONE, _ONE] counts blocks
_SIZES = np.abs(unzigzag(np.arange(2 * TOP + 1)))

Arrays = dict[str, np.ndarray]


def fit_mixture(
    draw: Callable[[], list[np.ndarray]],
    classes: int,
    hidden: int,
    passes: int,
    rng: np.random.Generator,
) -> Arrays:
    """Return the arrays of the mixture and its selector. `draw` gives runs of (blocks, SIZE)."""
    products = np.zeros((classes, CONTEXT + SIZE, CONTEXT + SIZE))
    moves = np.zeros((classes, classes))
    seen = 100 * np.exp(-1.6 * _SIZES / 2 ** ((np.arange(SCORE_ROWS)[:, None] - 32) / 8))
    arrays: Arrays = {}
    for turn in range(passes + 1):
        runs = draw()
        steps = rng.triangular(14, 64, 84, len(runs)).astype(int)
        inputs = [selector_inputs(run, step) for run, step in zip(runs, steps, strict=True)]
        blocks = np.concatenate(runs)
        if not turn:
            learner = Learner(np.concatenate(inputs), [hidden, hidden, classes], rng)
            won, contexts = _first_guess(blocks, classes, rng)
        else:
            mixture, selector, coded = mixture_of(arrays), learner.network, []
            seen *= _MEMORY
            for run, step, given in zip(runs, steps, inputs, strict=True):
                coded.append(search(mixture, run, step, selector(given), 16, paths=3))
                cells = score_rows(mixture.spread, step)[coded[-1].classes] * len(_SIZES)
                cells += zigzag(coded[-1].scores.astype(int))
                seen += np.bincount(cells.ravel(), minlength=seen.size).reshape(seen.shape)
            won = np.concatenate([each.classes for each in coded])
            pairs = zip(coded, steps, strict=True)
            contexts = np.vstack([rebuild(mixture, c.classes, c.scores, s)[1] for c, s in pairs])
        products *= _MEMORY if turn > 1 else 0
        for k in range(classes):
            rows = np.hstack([contexts[won == k], blocks[won == k]], dtype=float)
            products[k] += rows.T @ rows
        moves *= _MEMORY
        np.add.at(moves, (np.roll(won, 1), won), 1)
        arrays = _fit_classes(products) | _tables(moves, seen)
        rate = 2e-3 * (1 - turn / (passes + 1))
        _teach_selector(learner, np.concatenate(inputs), won, arrays["class_counts"], rate)
    return arrays | learner.network.arrays("selector")


def _first_guess(
    blocks: np.ndarray, classes: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return k-means classes, and the true past plus noise as a stand-in for the decoded past."""
    centres = blocks[rng.choice(len(blocks), classes, replace=False)]
    for _ in range(6):
        won = (blocks @ centres.T - np.vecdot(centres, centres) / 2).argmax(axis=1)
        for k in np.unique(won):
            centres[k] = blocks[won == k].mean(axis=0)
    contexts = np.zeros((len(blocks), CONTEXT), np.float32)
    contexts[:, : 2 * WIDTH] = np.roll(blocks[:, -2 * WIDTH :], 1, axis=0)
    contexts[:, : 2 * WIDTH] += rng.normal(0, 0.5, (len(blocks), 2 * WIDTH))
    contexts[:, _ONE] = 1
    return won, contexts


def _fit_classes(products: np.ndarray) -> Arrays:
    """Regress each class's blocks on their contexts, and find the factors of what is left."""
    pooled, parts = products.sum(axis=0), []
    ridge = _RIDGE * np.diag(np.arange(CONTEXT) != _ONE)
    for own in products + 5 * pooled / pooled[_ONE, _ONE]:
        predictor = np.linalg.solve(own[:CONTEXT, :CONTEXT] + ridge, own[:CONTEXT, CONTEXT:])
        whole, scale = _eight_bits(predictor)
        # The context is far from zero, so the constant term must make up for the rounding.
        predictor[_ONE] += own[_ONE, :_ONE] / own[_ONE, _ONE] @ (predictor - whole * scale)[:_ONE]
        whole, scale = _eight_bits(predictor)
        left = np.vstack([-whole * scale, np.eye(SIZE)])
        covariance = left.T @ own @ left / own[_ONE, _ONE] + 1e-3 * np.eye(SIZE)
        axes, variances = _factor_axes(Moments(np.zeros(SIZE), covariance, int(own[_ONE, _ONE])))
        parts.append((whole, scale[:, 0], _eight_bits(axes)[0], np.rint(4 * np.log2(variances))))
    kinds = {"predictor": "i1", "predictor_scale": "<f4", "axes": "i1", "spread": "i1"}
    columns = zip(kinds.items(), zip(*parts, strict=True), strict=True)
    return {name: np.array(column, kind) for (name, kind), column in columns}


def _factor_axes(stats: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Return orthonormal axes that span the loadings and have uncorrelated scores."""
    principal = pca_of_moments(stats, FACTORS)
    noise = (principal.total - principal.variances.sum()) / (SIZE - FACTORS)
    start = np.full(SIZE, noise)
    found = maximum_likelihood(stats, FACTORS, start=start, iterations=2, floor=1e-4)
    span = np.linalg.qr(found.loadings)[0]
    inside = pca_of_moments(
        Moments(np.zeros(FACTORS), span.T @ stats.covariance @ span, stats.count)
    )
    return inside.axes @ span.T, inside.variances


def _eight_bits(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scale = np.abs(matrix).max(axis=1, keepdims=True) / 127 + 1e-12
    return np.rint(matrix / scale), scale


def _tables(moves: np.ndarray, seen: np.ndarray) -> Arrays:
    either_sign = seen + seen[:, zigzag(-unzigzag(np.arange(len(_SIZES))))]
    return {
        "class_counts": frequencies(moves + 0.3).astype("<i4"),
        "score_counts": frequencies(50 * either_sign + 100 / (1 + _SIZES) ** 2 + 1).astype("<i4"),
    }


def _teach_selector(
    learner: Learner, inputs: np.ndarray, won: np.ndarray, counts: np.ndarray, rate: float
) -> None:
    """The search adds the odds of a class after the last one, so the network learns the rest."""
    odds, before = np.log(counts, dtype=np.float32), np.roll(won, 1)
    learner.epoch(
        inputs, lambda out, rows: cross_entropy(out + odds[before[rows]], won[rows]), rate
    )
