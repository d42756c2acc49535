"""Which channels were recording when."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

SHORTEST_GAP = 0.25
"""Seconds. A shorter gap holds too few frames to be worth a fit."""


@dataclass(frozen=True)
class Coverage:
    """A recording in consecutive runs, each with one set of channels that were recording.

    edges: (runs + 1,), in samples, rising from 0 to the recording's length.
    present: (runs, channels), bool. Neighbouring runs differ, and every run has a channel.
    """

    edges: np.ndarray
    present: np.ndarray

    @classmethod
    def from_gaps(cls, gaps: Sequence[np.ndarray], length: int) -> "Coverage":
        """Build it from each channel's (start, stop) rows, which may overlap.

        Where every channel has a gap, none is missing any sound, so all count as present.
        """
        gaps = [np.reshape(spans, (-1, 2)).astype(int).clip(0, length) for spans in gaps]
        edges = np.unique(np.concatenate([[0, length], *map(np.ravel, gaps)]))
        present = np.column_stack([~inside(spans, edges[:-1]) for spans in gaps])
        present[~present.any(axis=1)] = True
        changes = np.append(True, np.any(present[1:] != present[:-1], axis=1))
        return cls(np.append(edges[:-1][changes], length), present[changes])

    def gaps(self, channel: int) -> np.ndarray:
        """Return the (start, stop) rows in which a channel is missing."""
        return self.edges[runs_of(~self.present[:, channel])]

    def complete(self) -> np.ndarray:
        """Return the (start, stop) rows in which no channel is missing."""
        return self.edges[runs_of(np.logical_and.reduce(self.present, axis=1))]

    def of(self, channels: Sequence[int]) -> "Coverage":
        """Return the coverage of some channels."""
        return self.from_gaps([self.gaps(channel) for channel in channels], int(self.edges[-1]))

    def delayed(self, lags: Sequence[int]) -> "Coverage":
        """Return the coverage of `Delayed(signal, lags)`: a channel is missing after its end."""
        end, most = int(self.edges[-1]), max(lags)
        gaps = [np.vstack([self.gaps(c), [end, end + most]]) for c in range(len(lags))]
        moved = [spans + lag * (spans > 0) for spans, lag in zip(gaps, lags, strict=True)]
        return self.from_gaps(moved, end + most)

    def without_runs_under(self, samples: float) -> "Coverage":
        """Join each shorter run to a neighbour that has fewer of the same channels, if any has."""
        present, lengths = self.present.copy(), np.diff(self.edges)
        short = np.flatnonzero(lengths < samples)
        for step in (1, -1):  # from each side in turn, so that a chain of short runs goes too
            for run in short[::step]:
                if 0 <= run - step < len(present) and np.all(present[run - step] <= present[run]):
                    present[run] = present[run - step]
        gaps = [self.edges[runs_of(~there)] for there in present.T]
        return self.from_gaps(gaps, int(self.edges[-1]))


def runs_of(mask: np.ndarray) -> np.ndarray:
    """Return the (start, stop) rows of the runs of True in a one-dimensional mask."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def inside(spans: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Return a mask of the samples that lie in any of the (start, stop) rows."""
    started, stopped = (np.searchsorted(np.sort(edges), samples, "right") for edges in spans.T)
    return started > stopped


def describe_gaps(gaps: np.ndarray, rate: float, name: str) -> list[str]:
    """Say when a channel is missing, if it is for long."""
    seconds = gaps[gaps[:, 1] - gaps[:, 0] > SHORTEST_GAP * rate] / rate
    if not len(seconds):
        return []
    when = " and ".join(f"from {start:.1f} to {stop:.1f} s" for start, stop in seconds[:2])
    more = f", {len(seconds)} times in all" if len(seconds) > 2 else ""
    return [
        f"There is no sound on {name} {when}{more}; the sound there is kept, but with fewer "
        "microphones to separate it."
    ]
