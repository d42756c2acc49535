"""Are these two one source? One fitted score answers, and so counts and follows the talkers.

Groups of cells are merged for as long as the score says so. It weighs place, voice and timing,
so a talker who moves is kept by their voice, and two who trade seats are not taken for each other.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from bss.separation.network.inference import run
from bss.separation.talkers.evidence import Evidence
from bss.separation.talkers.place import ONSETS

Array = np.ndarray
_REACHES = (3, 13, 81)  # cells around each one that count as near it in time
_FIRM = 3.0  # log-odds at which a merge need not wait for surer ones
_CLOSE = 0.7  # log-odds under the surest merge, within which others go with it
_SMALL = 8  # cells
_SURELY_APART = -9.0  # log-odds
_IMPLAUSIBLE = -5.0  # log-odds that a given count does not override


@dataclass(frozen=True)
class Comparison:
    """Sums over the pairs of cells in any two groups, and over the cells of each."""

    pairs: Array  # (values, groups, groups): cosines in each band, nearness in time, and products
    counts: Array  # (bands, groups): cells that have a vector in each band
    unary: Array  # (groups, values)
    channels: int

    @classmethod
    def of(cls, evidence: Evidence) -> "Comparison":
        grams = np.stack([each @ each.T for each in evidence.vectors])
        counts = evidence.counts[:, [0] * (len(grams) - 1) + [1]].T
        cosines = grams / np.maximum(counts[:, :, None] * counts[:, None], 1e-3)
        onsets = len(ONSETS.bands)
        summary = np.stack([cosines[:onsets].mean(0), cosines[onsets:-1].mean(0), cosines[-1]])
        cells = evidence.cells
        near = np.stack([cells @ uniform_filter1d(cells, n, mode="constant").T for n in _REACHES])
        earlier = (np.cumsum(cells, 1) - cells / 2) @ cells.T
        pairs = np.concatenate([grams, near, earlier[None], *(near[:2, None] * summary)])
        unary = np.column_stack([evidence.kinds, evidence.power, evidence.search])
        return cls(pairs, counts, unary, evidence.levels.shape[1])

    def merged(self, members: Array) -> "Comparison":
        pairs = members @ self.pairs @ members.T
        return Comparison(pairs, self.counts @ members.T, members @ self.unary, self.channels)

    def features(self) -> tuple[Array, Array]:
        """Return what the score sees: (groups, groups, values) and (groups, values)."""
        sums, counts, bands, reaches = self.pairs, self.counts, len(self.counts), len(_REACHES)
        grams, near, (earlier,), local = np.split(
            sums, [bands, bands + reaches, bands + reaches + 1]
        )
        size = counts[-1]
        between = grams / np.maximum(counts[:, :, None] * counts[:, None], 1e-3)
        own = np.einsum("bkk->bk", grams)
        # A cell's likeness to itself is left out, which frees the likeness within of its noise.
        within = (own - counts) / np.maximum(counts * (counts - 1), 1)
        scale = np.sqrt(np.maximum(within, 0) + 0.5 / np.maximum(counts, 1) ** 2 + 0.02)
        cosines = between / (scale[:, :, None] * scale[:, None])
        local = local.reshape(2, -1, *near.shape[1:]) / (near[:2, None] + 0.02)
        closeness = np.sqrt(np.maximum(near, 0) / np.minimum(size, size[:, None]))
        # Two who take turns are interleaved, and someone who moved is here first and there later.
        interleaved = np.minimum(earlier, earlier.T) / (size[:, None] * size)
        order = np.stack(
            [
                2 * np.sqrt(interleaved),
                np.log1p(closeness[1] ** 2 * np.minimum(size, size[:, None])),
            ]
        )
        pairs = np.concatenate([2 * between, cosines, 2 * closeness, *(2 * local), order])
        unary = np.column_stack(
            [
                2 * within.T,
                np.einsum("rkk->kr", closeness),
                self.unary / size[:, None],
                np.log(np.minimum(size, 60)) / 2,
                np.log(np.maximum(size / size.sum(), 0.003)) / 3,
                counts[0] / size,
                np.full(len(size), np.log(min(self.channels, 4))),
                np.full(len(size), np.log(len(size)) / 3),
            ]
        )
        return pairs.transpose(1, 2, 0), unary


def _score(pairs: Array, unary: Array) -> list[Array]:
    return run("judge", pairs=pairs, unary=unary)


@dataclass(frozen=True)
class Grouping:
    """Groups of items, with the log-odds that two are one source and that each is a source."""

    members: Array  # (groups, items), of ones and zeros
    same: Array  # (groups, groups), -inf on the diagonal
    real: Array  # (groups,): that it is a source's largest group, and no noise or stray piece
    weakest: float  # the log-odds of the least sure merge so far of two groups that were not small


def merges(
    evidence: Evidence, least: float, score: Callable[[Array, Array], list[Array]] = _score
) -> list[Grouping]:
    """Merge round by round, while any pair's log-odds exceed `least`. Returns every round."""
    comparison, members, rounds = Comparison.of(evidence), np.eye(len(evidence), dtype="f"), []
    weakest, apart = np.inf, np.zeros(members.shape, bool)
    while True:
        same, real = score(*comparison.features())
        # Two who were surely apart stay so, however alike their groups become by wrong merges.
        large = comparison.counts[-1] > _SMALL
        apart |= (same < _SURELY_APART) & large & large[:, None]
        same[apart] = np.minimum(same[apart], -_FIRM)
        np.fill_diagonal(same, -np.inf)
        rounds.append(Grouping(members, same, real, weakest))
        if same.max() <= least:
            return rounds
        step = _round(same, comparison.counts[-1], max(least, min(_FIRM, same.max() - _CLOSE)))
        joined = (step * large).T @ (step * large) > 0
        weakest = min(weakest, same[joined & np.isfinite(same)].min(initial=np.inf))
        comparison, members = comparison.merged(step), step @ members
        apart = step @ apart @ step.T > 0


def _round(same: Array, sizes: Array, least: float) -> Array:
    """Return (new, old) members, in which groups have joined their best partners.

    The surest go first, and a group that was joined stays. Two large groups wait unless each is
    the other's best.
    """
    best, odds, home = same.argmax(1), same.max(1), np.arange(len(same))
    joined = np.zeros(len(same), bool)
    for group in np.lexsort((sizes, -odds))[: np.sum(odds >= least)].tolist():
        partner = best[group]
        if (
            not joined[group]
            and home[partner] == partner
            and (sizes[group] <= _SMALL or best[partner] == group)
        ):
            home[group], joined[partner] = partner, True
    return (np.unique(home)[:, None] == home).astype(np.float32)


@dataclass(frozen=True)
class Cast:
    """The groups that are sources."""

    members: Array  # (sources, items)
    certainty: float  # the log-odds of the least sure decision that set their number


def choose(
    evidence: Evidence, sources: int | None, prior: float = 0, *, insist: bool = False
) -> Cast:
    """Return the sources among some groups: as many as the score finds, or as are asked for.

    A count is met by other merges, if any are plausible. If none are, there are more or fewer.
    prior: log-odds against each further source, for a recording that offers many chances of one.
    insist: split into as many as are asked for, however implausible that is.
    """
    if not len(evidence):
        return Cast(np.zeros((0, 0)), -np.inf)
    rounds = merges(evidence, _IMPLAUSIBLE if sources else -prior)

    def odds(grouping: Grouping, count: int) -> float:
        """Return the log-odds of the least sure claim that there are just so many sources."""
        order = np.argsort(-grouping.real)
        claims = np.where(np.arange(len(order)) < count, 1, -1) * (grouping.real[order] - prior)
        apart = -grouping.same[np.ix_(order[:count], order[:count])] - prior
        return min(apart.min(), claims[1:].min(initial=np.inf)) if count <= len(order) else -np.inf

    grouping = next(each for each in rounds if each.same.max() <= -prior or each is rounds[-1])
    count = max(1, int(np.sum(grouping.real > prior)))
    if sources and sources != count:
        other = max(rounds, key=lambda each: odds(each, sources))
        if odds(other, sources) > (-np.inf if insist and count < sources else _IMPLAUSIBLE):
            grouping, count = other, sources
    chosen = np.sort(np.argsort(-grouping.real)[:count])
    return Cast(grouping.members[chosen], min(odds(grouping, count), grouping.weakest + prior))


def assign(evidence: Evidence, known: Evidence) -> Array:
    """Return which known source each item is, as a (sources, items) matrix. Strays are nobody."""
    members, heard = np.zeros((len(known), len(evidence))), np.flatnonzero(known.counts[:, 1])
    if len(evidence) and len(heard):
        grouping = merges(evidence, 0)[-1]
        sides = known.merged(np.eye(len(known))[heard]), evidence.merged(grouping.members)
        same = _score(*Comparison.of(Evidence.joined(sides)).features())[0]
        same = same[: len(heard), len(heard) :]
        wanted = (grouping.real > 0) | (same.max(0) > 0)
        members[heard] = (np.eye(len(heard))[same.argmax(0)].T * wanted) @ grouping.members
    return members
