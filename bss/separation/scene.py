"""The fitted model of a recording, whether of a clip or of an hour.

    x(f, t) ~ N(0, sum_k a_k(t) v_k(f, t) R_k(f, t) + R_background(f, t))

This is the local Gaussian model with activities a. What is kept is small: who is there, and where
in time each is known to sound. The spatial covariances R and the variances v follow from that and
the sound nearby, so `render` fits them block by block.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bss.separation import blind
from bss.separation.estimates import GUIDE_BANDS, GUIDE_FRAMES
from bss.separation.talkers.evidence import Evidence, Whiteners
from bss.separation.talkers.finding import Searched

Array = np.ndarray
UNKNOWN, BACKGROUND = -1, -2


@dataclass(frozen=True)
class Scene:
    talkers: Evidence  # of each source: its place, its voice and its cells
    alone: Array  # (cells,): the source that is heard alone, or BACKGROUND, or UNKNOWN
    searched: tuple[Searched, ...]  # where nobody is alone; a share for each source
    levels: Array  # (sources, the recording's channels): the power of its bass, or 0 if unknown
    microphones: tuple[int, ...]  # the channel at which each source is delivered
    certainty: float  # the log-odds of the least sure decision that set the number of sources
    overlap: float  # the share of the sound in which several are heard at once
    conversation: bool  # whether most of the sound is one voice at a time
    filters: Callable[[tuple[bool, ...]], Whiteners]  # under which the places were measured
    spots: bool = False  # whether each microphone seeds a source, and `talkers` says nothing

    def guide(self, cells: Array) -> Array:
        """Return what is known of some cells, as `estimates.estimate` takes it, for all sources."""
        classes = np.append(np.arange(len(self.talkers)), BACKGROUND)
        guide = np.empty((GUIDE_BANDS, len(classes), len(cells), GUIDE_FRAMES), np.float32)
        guide[:] = (self.alone[cells] == classes[:, None])[..., None]
        for search in self.searched:
            _, here, there = np.intersect1d(cells, search.cells, return_indices=True)
            if len(here):
                shares = search.shares.reshape(*search.shares.shape[:2], -1, GUIDE_FRAMES)
                guide[:, :, here] = blind.guide_from(shares[:, :, there])
        return guide.reshape(GUIDE_BANDS, len(classes), -1)
