"""Choosing the mixture's classes and scores, by a beam search on error plus the price of bits."""

from dataclasses import dataclass

import numpy as np

from bss.kernels.jit import kernel
from bss.speech.coding.mixture import (
    CONTEXT,
    FACTORS,
    SIZE,
    STEPS,
    TOP,
    Mixture,
    advance,
    predict,
    product,
    score_rows,
    step_size,
)
from bss.speech.vocoder.frames import WIDTH

_LAMBDA = 0.17  # squared steps of error that one bit is worth
_DOUBT = 1.0  # how far a path's excess cost lowers the log odds of trying to extend it


@dataclass(frozen=True)
class Coded:
    """What the search chose for each block."""

    classes: np.ndarray  # (blocks,)
    scores: np.ndarray  # (blocks, FACTORS), in steps
    bits: np.ndarray  # (blocks,)


def selector_inputs(blocks: np.ndarray, step: int) -> np.ndarray:
    """What a network sees in order to guess each block's class before the search."""
    before = np.vstack([np.zeros_like(blocks[:1]), blocks[:-1]])[:, -2 * WIDTH :]
    return np.hstack([blocks, before, np.full((len(blocks), 1), step / 4, np.float32)])


def search(
    mixture: Mixture,
    blocks: np.ndarray,
    step: int,
    odds: np.ndarray,
    tries: int,
    *,
    paths: int = 1,
    side: np.ndarray | None = None,
    plan: np.ndarray | None = None,
) -> Coded:
    """Code (blocks, SIZE) values.

    odds: (blocks, classes) log odds, by which `tries` extensions of the `paths` best are picked.
    side: (blocks, classes) further bits that each choice costs.
    plan: bits for each block. The price of a bit is steered so that their sum is just spent.
    """
    tries = min(tries, odds.shape[1])
    found = _search(
        mixture,
        blocks,
        step_size(step),
        score_rows(mixture.spread, step),
        odds,
        tries,
        min(paths, tries),
        np.zeros_like(odds) if side is None else side,
        np.zeros(0) if plan is None else plan,
    )
    return Coded(*found)


def cheapest(mixture: Mixture, count: int, side: np.ndarray) -> Coded:
    """Return the fewest bits that `count` blocks can take at the coarsest step, by Viterbi.

    side: (classes,) further bits that each class costs.
    """
    zeros = mixture.score_bits[score_rows(mixture.spread, STEPS - 1), 0].sum(axis=1)
    moves = mixture.class_bits + zeros + side
    ahead = np.zeros((count, len(moves)))  # the least that the blocks after each choice cost
    for t in range(count - 1, 0, -1):
        ahead[t - 1] = (moves + ahead[t]).min(axis=1)
    path = np.zeros(count + 1, np.int64)
    for t in range(count):
        path[t + 1] = (moves[path[t]] + ahead[t]).argmin()
    return Coded(path[1:], np.zeros((count, FACTORS), np.int8), moves[path[:-1], path[1:]])


@kernel
def _insert(costs: np.ndarray, items: np.ndarray, cost: float, item: int) -> None:
    """Put an item in its place in a list by rising cost, and drop the last."""
    place = len(costs) - 1
    while place > 0 and costs[place - 1] > cost:
        costs[place], items[place] = costs[place - 1], items[place - 1]
        place -= 1
    costs[place], items[place] = cost, item


@kernel
def _quantise(
    model: Mixture,
    k: int,
    exact: np.ndarray,
    rows: np.ndarray,
    price: float,
    out: np.ndarray,
) -> tuple[float, float]:
    """Round each score up or down, whichever costs less. Return the change in error, and bits."""
    error, bits, table = 0.0, 0.0, model.score_bits
    for i in range(FACTORS):
        score, row, whole = abs(exact[i]) * model.axis_scale[k, i], rows[k, i], 0
        if score > 0.5:
            whole = min(int(score), TOP - 1)
            whole += 2 * (score - whole) - 1 > price * (table[row, whole + 1] - table[row, whole])
            error += whole * (whole - 2 * score)
        bits += table[row, whole]
        out[i] = whole if exact[i] > 0 else -whole
    return error, bits


@kernel
def _search(
    model: Mixture,
    blocks: np.ndarray,
    size: float,
    rows: np.ndarray,
    odds: np.ndarray,
    tries: int,
    paths: int,
    side: np.ndarray,
    plan: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, kinds = odds.shape
    # A move is numbered path * kinds + class. Each block keeps those of its surviving paths.
    moves, spent = np.zeros((count, paths), np.int64), np.zeros((count, paths))
    scores = np.zeros((count, paths, FACTORS), np.int8)
    contexts, after = np.zeros((paths, CONTEXT), np.float32), np.zeros((paths, CONTEXT), np.float32)
    behind, excess, last = np.zeros(paths), np.zeros((count + 1, paths)), np.zeros(paths, np.int64)
    ranks, tried, trial_bits = np.zeros(tries), np.zeros(tries, np.int64), np.zeros(tries)
    trials, totals = np.zeros((tries, FACTORS), np.int8), np.zeros(paths)
    miss, exact = np.zeros(SIZE, np.float32), np.zeros(FACTORS, np.float32)
    weights, kept = np.zeros(CONTEXT, np.float32), np.zeros(paths, np.int64)
    contexts[0, -1], left, shrink = 1, plan.sum(), np.float32(1 / size)
    for t in range(count):
        price = _LAMBDA * np.exp(min(max(5 * excess[t, 0] / (left + 20), -0.7), 3))
        ranks[:], totals[:], likeliest = 1e300, 1e300, model.class_bits[last[0]].argmin()
        for path in range(paths if t else 1):
            for k in range(kinds):
                rank = _DOUBT * behind[path] + np.log(2) * model.class_bits[last[path], k]
                # A tight budget needs the cheapest move, however unlikely.
                rank = -1e30 if path == 0 and k == likeliest and price > 0.5 else rank - odds[t, k]
                if rank < ranks[-1]:
                    _insert(ranks, tried, rank, path * kinds + k)
        for n in range(tries):
            path, k = divmod(tried[n], kinds)
            predict(model, k, contexts[path], weights, miss)
            energy = np.float32(0)
            for j in range(SIZE):
                miss[j] = (blocks[t, j] - miss[j]) * shrink
                energy += miss[j] * miss[j]
            product(miss, model.across[k], exact)
            change, bits = _quantise(model, k, exact, rows, price, trials[n])
            trial_bits[n] = bits + model.class_bits[last[path], k] + side[t, k]
            total = behind[path] + energy + change + price * trial_bits[n]
            if total < totals[-1]:
                _insert(totals, kept, total, n)
        for place in range(paths):
            n = kept[place]
            path, last[place] = divmod(tried[n], kinds)
            moves[t, place], spent[t, place] = tried[n], trial_bits[n]
            for i in range(FACTORS):
                scores[t, place, i] = trials[n, i]
            advance(model, last[place], trials[n], size, contexts[path], miss, after[place])
            behind[place] = totals[place] - totals[0]
            if len(plan):
                excess[t + 1, place] = excess[t, path] + trial_bits[n] - plan[t]
        contexts, after, left = after, contexts, left - plan[t] if len(plan) else 0.0
    place = 0
    for t in range(count - 1, -1, -1):
        for i in range(FACTORS):
            scores[t, 0, i] = scores[t, place, i]
        spent[t, 0] = spent[t, place]
        place, moves[t, 0] = divmod(moves[t, place], kinds)
    return moves[:, 0], scores[:, 0], spent[:, 0]
