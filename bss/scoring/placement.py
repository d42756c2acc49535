"""Laying estimates over their references, and measuring the fit where they overlap."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from bss.scoring.projection import TAPS, Correlations, correlate, explained
from bss.signal.base import Progress
from bss.signal.tracks import Track

SHORTEST = 4 * TAPS  # the filter explains much of any signal that is shorter
LEAD = 32  # taps left before a delay that falls between two samples


@dataclass(frozen=True)
class Placement:
    """A track laid over the references' samples from `start` to `stop`."""

    track: Track
    start: int
    stop: int
    shift: int = 0  # samples by which the track is moved earlier
    overhang: int = 0  # samples that it runs on after `stop`, being that late even so
    penalty: float = 0.0  # dB of SDR that it must gain over leaving the track in place

    def within(self, other: "Placement") -> "Placement":
        return replace(self, start=max(self.start, other.start), stop=min(self.stop, other.stop))


@dataclass(frozen=True)
class Fit:
    """What the references explain of a placed track."""

    placement: Placement
    shares: np.ndarray  # (references,): of its energy, by each reference through a filter
    products: np.ndarray  # (references, lags): its normalised correlation with each
    joint_share: Callable[[], float]  # by all together, which is costly and often not needed

    def credible(self, reference: int) -> bool:
        """Whether the shifted track fits better than an unrelated sound would by chance."""
        chance = TAPS / (self.placement.stop - self.placement.start)
        return not self.placement.shift or self.shares[reference] > min(0.7, 16 * chance)


def placements(track: Track, delay: int, length: int) -> list[Placement]:
    """Return the ways worth trying to lay a track that is `delay` late over `length` samples."""
    start, stop = max(0, -delay), min(length, len(track) - delay)
    in_place = Placement(track, 0, min(length, len(track)))
    if stop - start < SHORTEST:
        return [in_place]
    if 0 <= delay < TAPS:
        return [in_place if len(track) == length else Placement(track, 0, stop, overhang=delay)]
    return [
        in_place,
        Placement(track, start, stop, delay, penalty=1.0),
        Placement(track, start, stop, delay - LEAD, LEAD, penalty=4.0),
    ]


def measure(
    references: Sequence[Track], placed: Sequence[Placement], progress: Progress | None = None
) -> list[Fit]:
    """Return the fit of each placement. Those over the same samples share one pass."""
    groups = defaultdict(list)
    for index, one in enumerate(placed):
        groups[one.start, one.stop].append(index)
    fits: dict[int, Fit] = {}
    for done, indices in enumerate(groups.values()):

        def advance(share: float, done: int = done) -> None:
            if progress:
                progress((done + share) / len(groups))

        group = [placed[index] for index in indices]
        fits.update(zip(indices, _fits(group, _correlate(references, group, advance)), strict=True))
    return [fits[index] for index in range(len(placed))]


def _correlate(
    references: Sequence[Track], group: Sequence[Placement], progress: Progress
) -> Correlations:
    origin, length = group[0].start, group[0].stop - group[0].start
    rows = [(track, origin, length) for track in references]
    rows += [(one.track, origin + one.shift, length + one.overhang) for one in group]

    def read(start: int, stop: int) -> np.ndarray:
        progress(min(1, start / length))
        block = np.zeros((len(rows), stop - start))
        for row, (track, first, count) in zip(block, rows, strict=True):
            if start < count:
                row[: count - start] = track.read(first + start, first + min(stop, count))
        return block

    return correlate(read, length, len(references))


def _fits(group: Sequence[Placement], correlations: Correlations) -> list[Fit]:
    everyone = range(len(correlations.among))
    shares = np.array([explained(correlations, [reference]) for reference in everyone])
    joint = cache(lambda: explained(correlations, everyone))
    return [
        Fit(one, shares[:, k], correlations.across[:, k], partial(lambda k: joint()[k], k))
        for k, one in enumerate(group)
    ]
