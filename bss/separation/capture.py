"""A recording as the models take it: a few channels at one level, in cells."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from bss.limits import MAX_SOURCES
from bss.prepare.recording import Recording
from bss.separation.band import Narrowband, cell_at
from bss.separation.levels import cell_powers, usual_power
from bss.signal.base import Progress, Signal
from bss.signal.views import Channels

Array = np.ndarray
_FAINT = 0.03  # of the usual power; a fainter cell is left out of a sample
_RUN = 4  # cells that are sampled together, since each join is a click


@dataclass(frozen=True)
class Capture:
    recording: Recording
    channels: tuple[int, ...]  # those of the recording that are used, the first among them
    all_gains: Array  # that bring each channel of the recording to unit power while it sounds
    all_present: Array  # (cells, the recording's channels): whether it ran through the whole cell
    power: Array  # (cells, the recording's channels), after the gains

    @classmethod
    def of(
        cls, recording: Recording, progress: Progress | None = None, *, gains: Array | None = None
    ) -> "Capture":
        cell = cell_at(recording.rate)
        power = cell_powers(recording.signal, cell, progress)
        gains = usual_power(power) ** -0.5 if gains is None else gains
        present = np.ones(power.shape, bool)
        for channel, column in enumerate(present.T):
            for start, stop in recording.coverage.gaps(channel):
                column[start // cell : -(-stop // cell)] = False
        present[~present.any(1)] = True
        power *= gains**2
        return cls(recording, _most_telling(power), gains, present, power)

    def including(self, channels: Iterable[int]) -> "Capture":
        """Return the same, with more of the recording's channels in use."""
        return replace(self, channels=tuple(sorted({*self.channels, *channels})))

    @property
    def gaps(self) -> float:
        """The share of the time in which some channel in use was not running."""
        return float(1 - self.present.all(1).mean())

    @property
    def gains(self) -> Array:
        return self.all_gains[list(self.channels)].astype(np.float32)

    @property
    def present(self) -> Array:
        return self.all_present[:, self.channels]

    @property
    def signal(self) -> Signal:
        """The channels in use, at the recording's rate and level."""
        return Channels(self.recording.signal, self.channels)

    @property
    def band(self) -> Signal:
        return Narrowband(self.signal, self.recording.rate, self.gains)

    def sample(self, most: int, needed: Array | None = None) -> Array:
        """Return up to so many cells, in order, that have sound and the channels that are needed.

        Half are spread evenly. The others are those whose levels at the microphones are least like
        the rest, which finds a source that is seldom heard.
        """
        usable = self.all_present[:, self.channels if needed is None else needed].all(1)
        usable = usable if usable.any() else ~usable
        if usable.sum() <= most:
            return np.flatnonzero(usable)
        cells = np.flatnonzero(usable)
        runs = cells[: len(cells) // _RUN * _RUN].reshape(-1, _RUN)
        power = self.power[runs].mean(1)
        loud = power.mean(1) >= min(_FAINT, power.mean(1).max())
        runs, count = runs[loud], max(1, most // _RUN // 2)
        even = np.linspace(0, len(runs) - 1, count).astype(int)
        profiles = np.log(power[loud] + _FAINT**2)
        profiles -= profiles.mean(1, keepdims=True)
        distance = np.full(len(runs), np.inf)
        chosen = even.tolist()
        for index in range(2 * count - 1):
            distance = np.minimum(distance, np.abs(profiles - profiles[chosen[index]]).sum(1))
            if index + 1 == len(chosen):
                chosen.append(int(distance.argmax()))
        return runs[np.unique(chosen)].ravel()


def _most_telling(power: Array) -> tuple[int, ...]:
    """Return the first channel and those whose levels the others explain least, such as close ones.

    Time and memory grow with the square of their number.
    """
    if power.shape[1] <= MAX_SOURCES:
        return tuple(range(power.shape[1]))
    levels = np.log(power + _FAINT)
    order = qr(levels[:, 1:] - levels[:, :1], mode="r", pivoting=True)[1]
    return (0, *sorted((order[: MAX_SOURCES - 1] + 1).tolist()))
