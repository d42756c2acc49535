"""Choosing the channels that are microphones of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from bss.prepare import likeness
from bss.prepare.copies import find_copies
from bss.prepare.derived import find_derived
from bss.prepare.survey import Survey
from bss.signal.base import Signal
from bss.signal.views import Channels

_LEAST_SPAN = 1e-30  # below this, float32 has no digits left to compute with
_HISS_DB = -10.0  # steady noise that is louder than this, beside the loudest channel, is a source


class Reason(Enum):
    """Why a channel is left out. The value completes "Left out channel 2, which ..."."""

    SILENT = "is silent"
    INVALID = "is made of NaN or infinite samples"
    NOISE = "holds only hiss or hum"
    COPY = "repeats"
    MIX = "is a mix of other channels"
    PROCESSED = "is a processed blend of other channels"


@dataclass(frozen=True)
class LeftOut:
    """Why one channel of the input is not used."""

    reason: Reason
    original: int | None = None  # for a copy, the kept input channel that it repeats, from 0

    def describe(self, names: Sequence[str]) -> str:
        """Return what is said of the channel, given the names of all the input's channels."""
        return self.reason.value + ("" if self.original is None else f" {names[self.original]}")


def choose_channels(
    signal: Signal, rate: int, surveyed: Survey
) -> tuple[list[int], dict[int, LeftOut]]:
    """Return the channels to keep, and why each other one is left out."""
    left_out = _dead(surveyed, signal.shape[0])
    live = [channel for channel in range(signal.shape[1]) if channel not in left_out]
    copies = find_copies(Channels(signal, live), surveyed.of(live)) if live else {}
    kept = []
    for first in sorted(set(range(len(live))) - copies.keys()):
        twins = [live[first], *(live[copy] for copy in copies if copies[copy] == first)]
        # A safety track takes the place of a clipped one.
        kept.append(min(twins, key=lambda twin: surveyed.channels[twin].clipped > 0))
        left_out |= {twin: LeftOut(Reason.COPY, kept[-1]) for twin in twins if twin != kept[-1]}
    derived = find_derived(Channels(signal, kept), rate, surveyed.of(kept))
    for places, reason in zip(derived, (Reason.MIX, Reason.PROCESSED), strict=True):
        for channel in (kept[place] for place in places):
            twins = [twin for twin, why in left_out.items() if why.original == channel]
            left_out |= dict.fromkeys([channel, *twins], LeftOut(reason))
    return [channel for channel in kept if channel not in left_out], dict(sorted(left_out.items()))


def _dead(surveyed: Survey, length: int) -> dict[int, LeftOut]:
    """Return the channels with no microphone signal."""
    dead = {}
    for index, channel in enumerate(surveyed.channels):
        if channel.invalid > length / 2:
            dead[index] = LeftOut(Reason.INVALID)
        elif channel.span < _LEAST_SPAN:
            dead[index] = LeftOut(Reason.SILENT)
    steady = likeness.steady_channels(surveyed)
    live = np.array([index not in dead for index in range(len(steady))])
    if (live & steady).any() and (lively := live & ~steady).any():
        level = surveyed.excerpts.std(axis=(1, 2), dtype=float)
        quiet = level < level[lively].max() * 10 ** (_HISS_DB / 20)
        deaf = likeness.coherent_shares(surveyed.excerpts)[lively].max(axis=0) < likeness.HEARD
        noise = np.flatnonzero(live & steady & quiet & deaf).tolist()
        dead |= dict.fromkeys(noise, LeftOut(Reason.NOISE))
    return dead
