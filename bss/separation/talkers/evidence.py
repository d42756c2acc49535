"""What is known of stretches of sound that may each be one source: place, voice and time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from bss.kernels import linalg, tiles
from bss.separation.network.listener import Kind, listen
from bss.separation.room.variances import power_of
from bss.separation.talkers import place
from bss.separation.talkers.place import BASS, ONSETS

Array = np.ndarray
VIEWS = (ONSETS, BASS)
Whiteners = tuple[Array, ...]  # for each of the views


@dataclass(frozen=True)
class Evidence:
    """Sums over the cells of each of some groups, so that merging groups is adding rows."""

    vectors: tuple[Array, ...]  # (groups, values) for each band of place, and last for the voice
    counts: Array  # (groups, 2): cells that have a place, and all cells
    kinds: Array  # (groups, kinds)
    power: Array  # (groups,): log10 of a cell's power
    levels: Array  # (groups, channels): the bass power at each microphone
    search: Array  # (groups, values): what a blind search says of its outputs, else zeros
    cells: Array  # (groups, span), from 0 to 1: when each sounds
    first: int  # the cell at which that span starts

    def __len__(self) -> int:
        return len(self.counts)

    def merged(self, members: Array) -> "Evidence":
        """Return the evidence of new groups, given as a (new, old) matrix of ones and zeros."""
        members = members.astype(np.float32)
        sums = (members @ getattr(self, each.name) for each in fields(self)[1:-1])
        return Evidence(tuple(members @ each for each in self.vectors), *sums, self.first)  # type: ignore[call-arg]

    @classmethod
    def joined(cls, parts: Sequence["Evidence"]) -> "Evidence":
        first = min(part.first for part in parts)
        end = max(part.first + part.cells.shape[1] for part in parts)
        cells = [
            np.pad(
                part.cells, ((0, 0), (part.first - first, end - part.first - part.cells.shape[1]))
            )
            for part in parts
        ]
        vectors = tuple(map(np.concatenate, zip(*(part.vectors for part in parts), strict=True)))
        sums = (
            np.concatenate([getattr(p, each.name) for p in parts]) for each in fields(cls)[1:-2]
        )
        return cls(vectors, *sums, np.concatenate(cells), first)  # type: ignore[call-arg,arg-type]


SEARCH_VALUES = 4 + len(Kind)


def whiteners(audio: Array) -> Whiteners:
    """Return the filters under which places are compared, from a sample of the whole recording."""
    return tuple(place.whitener(view.grid(len(audio)).analyse(audio), view) for view in VIEWS)


def describe(
    spectra: Sequence[Array],
    present: Array,
    filters: Callable[[tuple[bool, ...]], Whiteners],
    first: int,
    masks: Sequence[Array] | None = None,
) -> Evidence:
    """Return the evidence of each cell of a stretch.

    spectra: its tiled spectra in each of VIEWS.
    present: (cells, channels), which channels were recording.
    filters: gives the whiteners for such a set of channels.
    masks: tiled gains on the power in each view, which pick out one source.
    """
    count, channels = present.shape
    powers = [power_of(x) for x in spectra]
    means = [power.mean(1, keepdims=True) for power in powers]
    weights = [place.onset_weights(mean, view) for mean, view in zip(means, VIEWS, strict=True)]
    if masks:
        for each, mask in zip(
            (*means, *weights, powers[1]), (*masks, *masks, masks[1]), strict=True
        ):
            each *= mask
    heard = tiles.by_bin(means[0])[:, 0].T
    kinds, voices = listen(heard)

    vectors: list[Array] = []
    rank = min(channels, place.MOST_RANK)
    for pattern in np.unique(present, axis=0):
        used, own = np.flatnonzero(pattern), []
        for x, weight, view, whitener in zip(
            spectra, weights, VIEWS, filters(tuple(pattern)), strict=True
        ):
            white = linalg.apply(whitener, x if pattern.all() else tiles.rows(x, used))
            own += place.signatures(white, weight, view, rank)
        here = np.all(present == pattern, axis=1)[:, None]
        vectors = (
            [np.where(here, a, b) for a, b in zip(own, vectors, strict=True)] if vectors else own
        )

    # Below 100 Hz there is rumble, and above 750 Hz a head's shadow would pass for distance.
    bass = np.einsum("ictl,itl->tc", powers[1][..., :4], weights[1][:, 0, :, :4], optimize=True)
    levels = bass[:-1].reshape(count, -1, channels).sum(1)
    # A microphone that was not running is taken to have been no nearer than any other.
    levels = np.where(present, levels, np.where(present, levels, np.inf).min(1, keepdims=True))
    return Evidence(
        vectors=(*vectors, voices),
        counts=np.column_stack([present.sum(1) > 1, np.ones(count)]).astype(np.float32),
        kinds=kinds,
        power=np.log10(heard[:-1].reshape(count, -1).mean(1) / 200 + 1e-8),
        levels=levels,
        search=np.zeros((count, SEARCH_VALUES), np.float32),
        cells=np.eye(count, dtype=np.float32),
        first=first,
    )
