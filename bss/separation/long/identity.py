"""Keeping each talker in one output, from scene to scene and from seat to seat.

Seats are given to talkers in order of time, and the likeliest few castings are carried along
(beam search), since what is heard later often settles who moved earlier. All evidence is in log
odds that two seats are one talker's.
"""

from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import pairwise

import numpy as np

from bss.separation.long.learning import Lesson
from bss.separation.long.scan import Scan
from bss.separation.long.seating import PLAIN, presence_of
from bss.separation.long.voices import Voice, likeness, voice
from bss.separation.placement import MOST_SOURCES

Array = np.ndarray
_SAME_SEAT = (0.45, 0.75)  # cosines between signatures, from surely two seats to surely one
_STAYS = 5.0  # for keeping a seat
_MOVES = -2.0  # and for changing it
_TURN = 0.3  # against sitting out one turn,
_AWAY, _PAUSED = 1.75, 3.0  # and at most against being late or gone, or silent in between
_CROWD = -3.0  # for each talker beyond the microphones
_VOICE = 1.5  # a seat's sample is longer than those that `likeness` was fitted to
_STRANGER = -3.0  # voices less alike than this are taken for two people's
_CLASH = 2  # cells by which one talker's seats may seem to overlap
_MEMORY = 8  # seats that are remembered for each talker
_CASTINGS = 8  # that are carried along, for each number of talkers
_HOPELESS = 12.0  # how far behind the best a casting is given up


@dataclass(frozen=True)
class Seat:
    """One source of one scene."""

    signature: Array  # of unit length
    voice: Voice
    scene: range
    heard: Array  # the cells in which it is plainly heard, if any
    share: float  # of the power of the sample

    @cached_property
    def span(self) -> range:
        """From when it is first heard to when it is last, leaving out a stray cell or two."""
        if not len(self.heard):
            return self.scene
        stray = min(_CLASH, len(self.heard) // 8)
        return range(self.heard[stray], self.heard[-1 - stray] + 1)

    @property
    def weight(self) -> float:
        """How much its evidence counts: an output that holds next to nothing proves nothing."""
        return min(1, 0.1 + max(20 * self.share, len(self.heard) / 4))


def seats(found: Scan, cells: range, lesson: Lesson) -> tuple[list[Seat], Array]:
    """Describe a scene's sources, and return how present each is in each of its cells."""
    sample, sources = lesson.sample, lesson.estimate.sources
    power = sample.power(sources)
    total = power.sum(1, keepdims=True)
    shares = power / (total + 1e-3 * total.mean() + 1e-300)
    gram = shares.T @ shares + 0.1 * np.eye(sources.shape[1])
    signatures = np.linalg.solve(gram, shares.T @ found[sample.cells]).astype(np.float32)
    presence, out = presence_of(found, cells, signatures), []
    for k, wave in enumerate(sources.T):
        lasting = np.flatnonzero(np.minimum(presence[1:, k], presence[:-1, k]) > PLAIN)
        heard = cells.start + np.union1d(lasting, lasting + 1)
        direction = signatures[k, 1:] / (np.linalg.norm(signatures[k, 1:]) + 1e-30)
        share = power[:, k].sum() / (total.sum() + 1e-300)
        out.append(Seat(direction, voice(wave, sample.rate), cells, heard, share))
    return out, presence


@dataclass(frozen=True)
class Cast:
    """Who is in which column of the output."""

    size: int
    columns: list[list[int]]  # for each source of each scene, at the start of that scene
    moves: list[int]  # the cells at which someone changes seat within a scene
    shared: bool  # whether two people had to be given one column


@dataclass(frozen=True)
class _Casting:
    score: float
    talkers: tuple[tuple[int, ...], ...]  # the last few seats of each
    trail: tuple | None  # (the trail before, a seat, its column, the column's seats before)


class _Evidence:
    """What speaks for a seat being that of a talker who has had certain others."""

    def __init__(self, every: list[Seat]) -> None:
        self._seats = every
        self._starts = np.sort(
            np.concatenate([seat.heard[np.diff(seat.heard, prepend=-9) > 3] for seat in every])
        )

    def _absence(self, since: int, until: int, most: float = _AWAY) -> float:
        """Return the odds against someone sitting out the turns between two cells."""
        turns = np.diff(np.searchsorted(self._starts, [since, until]))[0]
        return float(np.clip(_TURN * (turns - 1), 0, most))

    def voice(self, index: int, past: tuple[int, ...]) -> float:
        seat, olds = self._seats[index], [self._seats[k] for k in past]
        weights = [old.weight * min(len(old.heard) + 1, 10) for old in olds]
        return float(np.average([likeness(seat.voice, old.voice) for old in olds], 0, weights))

    def place(self, index: int, other: int) -> float:
        """Return how sure it is, from 0 to 1, that sources of two scenes have one seat."""
        seat, old = self._seats[index], self._seats[other]
        near = np.interp(seat.signature @ old.signature, _SAME_SEAT, (0, 1))
        return float(near) * (seat.scene != old.scene)

    def of(self, index: int, past: tuple[int, ...]) -> float:
        seat, last = self._seats[index], self._seats[past[-1]]
        if last.span.stop > seat.span.start + _CLASH * (seat.scene == last.scene):
            return -np.inf
        # As two people, one has fallen silent for good and the other was silent until now.
        apart = self._absence(last.span.stop, 1 << 30) + self._absence(0, seat.span.start)
        timing = apart - self._absence(last.span.stop, seat.span.start, _PAUSED)
        stays, returns = self.place(index, past[-1]), max(self.place(index, k) for k in past)
        place = _STAYS * returns + _MOVES * (1 - stays)
        trust = seat.weight * max(self._seats[k].weight for k in past)
        return trust * (timing + place + _VOICE * self.voice(index, past))


def _extended(
    castings: list[_Casting], seat: int, evidence: _Evidence, sources: int | None, channels: int
) -> list[_Casting]:
    """Return the best castings that give one more seat to a known talker, or to a new one."""
    options: dict[int, list[_Casting]] = {}
    link = cache(partial(evidence.of, seat))
    for old in castings:
        for column, past in enumerate([*old.talkers, ()][: sources or MOST_SOURCES]):
            gain = link(past) if past else _CROWD * (column >= channels)
            talkers = (*old.talkers[:column], (*past, seat)[-_MEMORY:], *old.talkers[column + 1 :])
            if gain > -np.inf:
                new = _Casting(old.score + gain, talkers, (old.trail, seat, column, past))
                options.setdefault(len(talkers), []).append(new)
    least = max(each.score for some in options.values() for each in some) - _HOPELESS
    needed = max(options) if sources else 0  # that many talkers must be reached, at any price
    return [
        each
        for count, some in options.items()
        for each in sorted(some, key=lambda each: -each.score)[:_CASTINGS]
        if each.score > least or count == needed
    ]


def _traded(casting: _Casting, one: int, other: int) -> _Casting:
    """Return a casting after the talkers in two seats have traded them."""
    columns = [k for k, past in enumerate(casting.talkers) if one in past or other in past]
    talkers = list(casting.talkers)
    talkers[columns[0]], talkers[columns[-1]] = talkers[columns[-1]], talkers[columns[0]]
    return _Casting(casting.score, tuple(talkers), casting.trail)


def cast(
    scenes: list[list[Seat]],
    trades: list[list[tuple[int, int, int]]],
    sources: int | None,
    channels: int,
) -> Cast:
    """Give each scene's sources their columns. trades: each scene's, from `swaps`."""
    every = [seat for scene in scenes for seat in scene]
    firsts = np.cumsum([0, *map(len, scenes)]).tolist()
    evidence, castings = _Evidence(every), [_Casting(0, (), None)]
    for first, scene, traded in zip(firsts, scenes, trades, strict=False):
        for k in sorted(range(len(scene)), key=lambda k: scene[k].span.start):
            castings = _extended(castings, first + k, evidence, sources, channels)
        for _, one, other in traded:
            castings = [_traded(each, first + one, first + other) for each in castings]
    best = max(castings, key=lambda each: (len(each.talkers) if sources else 0, each.score))

    columns, moves, shared, trail = [0] * len(every), [], False, best.trail
    while trail:
        trail, index, columns[index], past = trail
        seat = every[index]
        if past and len(seat.heard) and len((last := every[past[-1]]).heard):
            if seat.scene == last.scene:
                moves.append((last.span.stop + seat.span.start) // 2)
            if evidence.place(index, past[-1]) < 0.5:
                shared |= evidence.voice(index, past) < _STRANGER
    each_scene = [columns[first:end] for first, end in pairwise(firsts)]
    return Cast(sources or len(best.talkers), each_scene, moves, shared)
