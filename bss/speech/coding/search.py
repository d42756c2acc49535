"""Choosing the mixture's classes and scores, by a beam search on error plus the price of bits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bss.kernels.int8 import PANEL, panel_product
from bss.kernels.jit import kernel
from bss.speech.coding.mixture import (
    CONTEXT,
    FACTORS,
    SIZE,
    STEPS,
    TOP,
    Mixture,
    advance,
    score_rows,
    step_size,
)
from bss.speech.vocoder.frames import WIDTH

LAMBDA = 0.14  # the Lagrange multiplier: squared steps of error that one bit is worth
PATH_PENALTY = 3.0  # how far a unit of a path's excess cost lowers the log odds of extending it
MOVE_BEAM = 5.0  # log odds below the likeliest move beyond which none is tried
PATH_BEAM = 1.5  # cost above the best path beyond which none is kept
_LEAST_ROW = 15  # in lower rows of the score table, scores are all but never worth their bits


@dataclass(frozen=True)
class Coded:
    """What the search chose for each block."""

    classes: np.ndarray  # (blocks,)
    scores: np.ndarray  # (blocks, FACTORS), in steps
    bits: np.ndarray  # (blocks,)


class _Quantiser(NamedTuple):
    """How each class's scores are coded at one step."""

    size: float  # of a step
    rows: np.ndarray  # (classes, FACTORS), of the score table
    panels: np.ndarray  # (classes,), how many panels of factors may have a score other than 0
    zero_bits: np.ndarray  # (classes,), the cost of all scores being 0
    one_bits: np.ndarray  # (classes, FACTORS), how much more a score of 1 costs than 0


def _quantiser(mixture: Mixture, step: int) -> _Quantiser:
    """Return the tables for a step from 0 to STEPS - 1."""
    rows = score_rows(mixture.spread, step)
    panels = ((rows >= _LEAST_ROW) * (np.arange(FACTORS) // PANEL + 1)).max(axis=1, initial=1)
    zero, one = (mixture.score_bits[:, size].take(rows) for size in (0, 1))
    return _Quantiser(step_size(step), rows, panels, zero.sum(axis=1, dtype=float), one - zero)


def selector_inputs(blocks: np.ndarray, step: int) -> np.ndarray:
    """Return the rows that the selector sees: (blocks, SIZE), two frames before, and the step."""
    before = np.vstack([np.zeros_like(blocks[:1]), blocks[:-1]])[:, -2 * WIDTH :]
    return np.hstack([blocks, before, np.full((len(blocks), 1), step / 4, np.float32)])


def search(
    mixture: Mixture,
    blocks: np.ndarray,
    step: int,
    logits: np.ndarray,
    tries: int,
    *,
    paths: int = 1,
    side: np.ndarray | None = None,
    plan: np.ndarray | None = None,
) -> Coded:
    """Code (blocks, SIZE) values.

    logits: (blocks, classes) log odds, which pick at most `tries` moves from the `paths` best.
    side: (blocks, classes) further bits that each choice costs.
    plan: bits for each block. The price of a bit is steered so that their sum is just spent.
    """
    side = np.zeros_like(logits) if side is None else side
    plan = np.zeros(0) if plan is None else plan
    quantiser = _quantiser(mixture, step)
    return Coded(*_search(mixture, quantiser, blocks, logits, tries, paths, side, plan))


def cheapest(mixture: Mixture, count: int, side: np.ndarray) -> Coded:
    """Return the fewest bits that `count` blocks can take at the coarsest step, by Viterbi.

    side: (classes,) further bits that each class costs.
    """
    moves = mixture.class_bits + _quantiser(mixture, STEPS - 1).zero_bits + side
    ahead = np.zeros((count, len(moves)))  # the least that the blocks after each choice cost
    for t in range(count - 1, 0, -1):
        ahead[t - 1] = (moves + ahead[t]).min(axis=1)
    path = np.zeros(count + 1, np.int64)
    for t in range(count):
        path[t + 1] = (moves[path[t]] + ahead[t]).argmin()
    return Coded(path[1:], np.zeros((count, FACTORS), np.int8), moves[path[:-1], path[1:]])


@kernel
def _insert(costs: np.ndarray, items: np.ndarray, held: int, cost: float, item: int) -> None:
    """Put an item among the first `held` of a list sorted by cost, in place of the last."""
    place = held - 1
    while place > 0 and costs[place - 1] > cost:
        costs[place], items[place] = costs[place - 1], items[place - 1]
        place -= 1
    costs[place], items[place] = cost, item


@kernel
def _shortlist(
    class_bits: np.ndarray, logits: np.ndarray, last: np.ndarray, behind: np.ndarray, tries: int
) -> np.ndarray:
    """Return the likeliest moves, each numbered path * classes + class.

    A move's log odds are logits[class] + log P(class | last[path]) - PATH_PENALTY * behind[path].
    logits: (classes,). last, behind: (paths,), each one's last class and its cost above the best.
    """
    ranks, moves = np.full(tries, np.float32(1e30)), np.zeros(tries, np.int64)
    own, limit, held = np.empty(len(logits), np.float32), np.float32(1e30), 0
    for path in range(len(last)):
        handicap, least = np.float32(PATH_PENALTY * behind[path]), np.float32(1e30)
        for k in range(len(logits)):
            own[k] = handicap + np.float32(np.log(2)) * class_bits[last[path], k] - logits[k]
            least = min(least, own[k])
        limit = min(limit, least + np.float32(MOVE_BEAM))
        for k in range(len(logits)):
            if own[k] < limit:
                held = min(held + 1, tries)
                _insert(ranks, moves, held, own[k], path * len(logits) + k)
                limit = min(limit, ranks[-1])
    return moves[: max(1, np.sum(ranks < ranks[0] + MOVE_BEAM))]


@kernel
def _code_moves(
    model: Mixture,
    quantiser: _Quantiser,
    block: np.ndarray,
    contexts: np.ndarray,
    moves: np.ndarray,
    price: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Code one block by each move. Return squared errors in steps, the scores' bits, and scores.

    Each score is rounded up or down, whichever gives the less error + price * bits.
    """
    errors, bits = np.empty(len(moves)), np.empty(len(moves))
    scores, table = np.zeros((len(moves), FACTORS), np.int8), model.score_bits
    weights, residual = np.empty(CONTEXT, np.float32), np.empty(SIZE, np.float32)
    product, scratch = np.empty(SIZE + PANEL, np.float32), np.empty(SIZE, np.int16)
    shrink, half_price = np.float32(1 / quantiser.size), np.float32(price / 2)
    for n in range(len(moves)):
        path, k = divmod(moves[n], len(model.axes))
        for i in range(CONTEXT):
            weights[i] = contexts[path, i] * model.predictor_scale[k, i]
        panel_product(weights, model.predictor_panels[k], scratch, product)
        energy = np.float32(0)
        for j in range(SIZE):
            residual[j] = (block[j] - product[j]) * shrink
            energy += residual[j] * residual[j]
        panel_product(residual, model.axis_panels[k, : quantiser.panels[k]], scratch, product)
        errors[n], bits[n] = energy, quantiser.zero_bits[k]
        used = np.int32(0)  # most scores round to 0, and this loop is the one that vectorises
        for i in range(quantiser.panels[k] * PANEL):
            product[i] *= model.axis_scale[k, i]
            worth = abs(product[i]) > np.float32(0.5) + half_price * quantiser.one_bits[k, i]
            used = max(used, np.int32(i + 1 if worth else 0))
        for i in range(used):
            score, row = abs(product[i]), quantiser.rows[k, i]
            whole = min(int(score), TOP - 1)
            whole += 2 * (score - whole) - 1 > price * (table[row, whole + 1] - table[row, whole])
            errors[n] += whole * (whole - 2 * score)
            bits[n] += table[row, whole] - table[row, 0]
            scores[n, i] = whole if product[i] > 0 else -whole
    return errors, bits, scores


@kernel
def _search(
    model: Mixture,
    quantiser: _Quantiser,
    blocks: np.ndarray,
    logits: np.ndarray,
    tries: int,
    paths: int,
    side: np.ndarray,
    plan: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The M-algorithm: extend the paths by a block and keep the cheapest; then trace back."""
    (count, classes), size = logits.shape, quantiser.size
    moves, spent = np.zeros((count, paths), np.int64), np.zeros((count, paths))
    scores = np.zeros((count, paths, FACTORS), np.int8)
    contexts, after = np.zeros((paths, CONTEXT), np.float32), np.zeros((paths, CONTEXT), np.float32)
    behind, excess, last = np.zeros(paths), np.zeros((count + 1, paths)), np.zeros(paths, np.int64)
    kept, totals, decoded = np.zeros(paths, np.int64), np.zeros(paths), np.zeros(SIZE, np.float32)
    contexts[0, -1], alive, left = 1, 1, plan.sum()
    for t in range(count):
        price = LAMBDA * np.exp(min(max(8 * excess[t, 0] / (left + 20), -0.7), 3))
        tried = _shortlist(model.class_bits, logits[t], last[:alive], behind, tries)
        if price > 0.5:  # a tight budget needs the cheapest move, however unlikely
            tried = np.append(tried, model.class_bits[last[0]].argmin())
        errors, bits, trials = _code_moves(model, quantiser, blocks[t], contexts, tried, price)
        totals[:] = 1e300
        for n in range(len(tried)):
            path, k = divmod(tried[n], classes)
            bits[n] += model.class_bits[last[path], k] + side[t, k]
            total = behind[path] + errors[n] + price * bits[n]
            if total < totals[-1]:
                _insert(totals, kept, paths, total, n)
        alive = max(1, np.sum(totals < totals[0] + PATH_BEAM))
        for place, n in enumerate(kept[:alive]):
            path, last[place] = divmod(tried[n], classes)
            moves[t, place], spent[t, place] = tried[n], bits[n]
            for i in range(FACTORS):
                scores[t, place, i] = trials[n, i]
            advance(model, last[place], trials[n], size, contexts[path], decoded, after[place])
            behind[place] = totals[place] - totals[0]
            if len(plan):
                excess[t + 1, place] = excess[t, path] + bits[n] - plan[t]
        contexts, after, left = after, contexts, left - plan[t] if len(plan) else 0.0
    place = 0
    for t in range(count - 1, -1, -1):
        for i in range(FACTORS):
            scores[t, 0, i] = scores[t, place, i]
        spent[t, 0] = spent[t, place]
        place, moves[t, 0] = divmod(moves[t, place], classes)
    return moves[:, 0], scores[:, 0], spent[:, 0]
