"""Stretches in which some channels are zero: a recorder that was not running, or a muted one.

Such a channel looks like a perfectly cancelled source, and would draw every filter towards it. So
the fit hears the rest of the recording, joined up, and each gap gets filters of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np

from bss.separation.long import imitation
from bss.separation.long.imitation import Filters
from bss.separation.long.playback import FADE, Render, Stretch, filtered
from bss.signal.base import Signal

Array = np.ndarray
_SHORTEST_END = 0.02  # seconds of zeros that are a gap at either end,
_SHORTEST = 0.25  # and elsewhere
_LEAST_COVERED = 2.0  # seconds that all channels must share for the rest to count as gaps
_LEARN_SECONDS, _LEARN_VALUES = 24, 1 << 22


@dataclass(frozen=True)
class Coverage:
    """A recording in consecutive runs, each with one set of channels that work."""

    edges: Array  # (runs + 1,), in samples
    present: Array  # (runs, channels)

    @property
    def whole(self) -> Array:
        return np.logical_and.reduce(self.present, 1)

    @property
    def offsets(self) -> Array:
        """Where each edge lies once the gaps are cut out."""
        return np.concatenate([[0], np.cumsum(np.diff(self.edges) * self.whole)])

    def restored(self, sample: int) -> int:
        """Return where a sample lay before the gaps were cut out."""
        run = int(np.searchsorted(self.offsets, sample)) - 1
        return int(self.edges[run] + sample - self.offsets[run])

    def share_with_fewer(self, channels: int) -> float:
        few = ~self.whole & (self.present.sum(1) < channels)
        return float(np.diff(self.edges) @ few / self.edges[-1])

    def notes(self, rate: int, names: Sequence[str], *, ends: bool) -> list[str]:
        """Say when each channel is missing. The ends of separate files are told of elsewhere."""
        notes = []
        for name, there in zip(names, self.present.T, strict=True):
            spans = self.edges[np.flatnonzero(np.diff(~there, prepend=False, append=False))] / rate
            inner = (spans[::2] > 0) & (spans[1::2] < self.edges[-1] / rate)
            spans = spans.reshape(-1, 2)[(spans[1::2] - spans[::2] > _SHORTEST) & (ends | inner)]
            when = " and ".join(f"from {since:.1f} to {until:.1f} s" for since, until in spans[:2])
            more = f", {len(spans)} times in all" if len(spans) > 2 else ""
            if when:
                notes.append(
                    f"There is no sound on {name} {when}{more}; the sound there is kept, but with "
                    "fewer microphones to separate it."
                )
        return notes


def _runs(silences: Sequence[Array], length: int) -> Coverage:
    edges = np.unique(np.concatenate([[0, length], *map(np.ravel, silences)]))
    begun = partial(np.searchsorted, v=edges[:-1], side="right")
    present = [begun(each[:, 0]) == begun(each[:, 1]) for each in silences]
    return Coverage(edges, np.stack(present, 1))


def coverage(silences: Sequence[Array], length: int, rate: int) -> Coverage | None:
    """Return the gaps, given each channel's (start, stop) runs of zeros, or None if there are none.

    Silence in all channels at once is no gap. Nor is that of noise gates, which leave too little.
    """
    found, chosen = _runs(silences, length), []
    alone = np.diff(found.edges) * found.present.any(1)
    alone = np.concatenate([[0], np.cumsum(alone)])
    for spans in silences:
        lasts = np.diff(alone[np.searchsorted(found.edges, spans)])[:, 0] / rate
        outer = (spans[:, 0] == 0) | (spans[:, 1] == length)
        chosen.append((spans[outer & (lasts > _SHORTEST_END)], spans[~outer & (lasts > _SHORTEST)]))
    ends = _runs([outer for outer, _ in chosen], length)
    every = _runs([np.sort(np.concatenate(both), 0) for both in chosen], length)
    found = every if 2 * every.offsets[-1] >= ends.offsets[-1] else ends
    found.present[~found.present.any(1)] = True
    return found if _LEAST_COVERED * rate <= found.offsets[-1] < length else None


class Covered:
    """A view of a signal with its gaps cut out."""

    def __init__(self, signal: Signal, runs: Coverage) -> None:
        self._signal, self._edges, self._offsets = signal, runs.edges, runs.offsets
        self.shape = int(self._offsets[-1]), signal.shape[1]

    def __getitem__(self, samples: slice, /) -> Array:
        start, stop, _ = samples.indices(self.shape[0])
        cuts, parts = self._offsets.clip(start, stop), [self._signal[:0]]
        for run in np.flatnonzero(np.diff(cuts) > 0):
            first, end = (cuts[run : run + 2] + self._edges[run] - self._offsets[run]).tolist()
            parts.append(self._signal[first:end])
        return np.concatenate(parts)


def _stand_in(
    audio: Array, sources: Array, rate: int, present: Array, microphones: Sequence[int]
) -> Callable[[Array], Array]:
    """Learn from audio and its sources how they follow from some of its channels."""
    audio, heard = audio[:, present], present[list(microphones)]
    if not heard.any():  # the reference is missing, so the next microphone takes its place
        whole = sources.sum(1, keepdims=True)
        other = audio[:, :1] * (imitation.rms(whole) / imitation.rms(audio[:, :1]))
        sources = sources + (other - whole) / sources.shape[1]
    elif not heard.all():  # bleed is all there is of those talkers, and it stays where it is
        if audio.shape[1] == 1:
            return lambda block: block[:, present] * heard
        sources = sources * heard
    size = imitation.sizes(len(audio) / rate / 4, rate)[0]
    taps = imitation.regression(audio, sources, size)
    filters = Filters.of(taps, size, imitation.adds_up(sources, audio))
    return lambda block: filters(block[:, present])


def bridged(
    signal: Signal, rate: int, runs: Coverage, inner: Sequence[Stretch], microphones: Sequence[int]
) -> list[Stretch]:
    """Extend the stretches that separate `Covered(signal, runs)` to the whole signal.

    microphones: where each column of the outputs is heard.
    """
    length, channels = signal.shape
    learn, fade = min(round(_LEARN_SECONDS * rate), _LEARN_VALUES // channels), round(FADE * rate)
    covered, stops = Covered(signal, runs), [0, *(each.stop for each in inner)]

    @lru_cache(1)
    def prepared(index: int) -> Render:
        return inner[index].prepare()

    def shifted(index: int, shift: int) -> Render:
        render = prepared(index)
        return lambda start, stop: render(start - shift, stop - shift)

    @lru_cache(channels)
    def stand_in(index: int, first: int, present: tuple[bool, ...]) -> Render:
        end = min(first + learn, stops[index + 1])
        lesson = covered[first:end], prepared(index)(first, end)
        return filtered(signal, rate, _stand_in(*lesson, rate, np.array(present), microphones))

    out = []
    for (start, stop), offset, present in zip(
        pairwise(runs.edges.tolist()), runs.offsets.tolist(), runs.present, strict=False
    ):
        index = min(int(np.searchsorted(stops, offset, "right")), len(inner)) - 1
        if not present.all():  # gaps near each other share what is learnt
            near = min(offset // learn * learn, stops[index + 1] - learn)
            out.append(
                Stretch(stop, partial(stand_in, index, max(near, stops[index]), (*present,)))
            )
            continue
        shift = start - offset
        stop -= fade * (stop < length)  # the fade must be over while every channel is still there
        while start < stop:
            start = min(stop, stops[index + 1] + shift)
            out.append(Stretch(start, partial(shifted, index, shift)))
            index += 1
    return out
