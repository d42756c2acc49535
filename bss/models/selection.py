"""Choosing a few variables that predict some targets, by adding or removing one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bss.errors import BssError
from bss.models.moments import Moments

_RIDGE = 1e-9  # makes a variable that repeats others worthless, rather than a division by zero


@dataclass(frozen=True)
class Subset:
    variables: tuple[int, ...]  # counted from 0, rising
    explained: float  # the targets' mean R squared, by linear regression on those variables


def forward(stats: Moments, size: int, *, targets: Sequence[int] | None = None) -> Subset:
    """Start from nothing, and add the variable that helps most until there are `size`.

    targets: the variables to predict, which are then not chosen. By default the subset should
        stand in for all the variables.
    """
    left, wanted, candidates = _prepare(stats, size, targets)
    chosen = []
    for _ in range(size):
        gains = np.square(left[np.ix_(candidates, wanted)]).sum(axis=1) / np.diag(left)[candidates]
        chosen.append(candidates.pop(int(gains.argmax())))
        column = left[chosen[-1]]
        left = left - np.outer(column, column) / column[chosen[-1]]
    return _subset(stats, chosen, wanted)


def backward(stats: Moments, size: int, *, targets: Sequence[int] | None = None) -> Subset:
    """Start from everything, and remove the variable missed least until there are `size`."""
    correlation, wanted, chosen = _prepare(stats, size, targets)
    while len(chosen) > size:
        precision = np.linalg.inv(correlation[np.ix_(chosen, chosen)])
        weights = precision @ correlation[np.ix_(chosen, wanted)]
        chosen.pop(int(np.argmin(np.vecdot(weights, weights) / np.diag(precision))))
    return _subset(stats, chosen, wanted)


def _prepare(
    stats: Moments, size: int, targets: Sequence[int] | None
) -> tuple[np.ndarray, list[int], list[int]]:
    every = range(len(stats.mean))
    candidates = [index for index in every if targets is None or index not in targets]
    if not 1 <= size <= len(candidates):
        raise BssError(f"Choose from 1 to {len(candidates)} variables, not {size}.")
    correlation = stats.correlation + _RIDGE * np.eye(len(every))
    return correlation, list(every if targets is None else targets), candidates


def _subset(stats: Moments, chosen: list[int], wanted: list[int]) -> Subset:
    correlation = stats.correlation
    shared = correlation[np.ix_(chosen, wanted)]
    weights = np.linalg.lstsq(correlation[np.ix_(chosen, chosen)], shared)[0]
    return Subset(tuple(sorted(chosen)), float(np.sum(shared * weights) / len(wanted)))
