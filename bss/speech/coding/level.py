"""Bringing speech of any loudness to the level that the model expects, and back."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bss.speech.coding.entropy import TOTAL, Reader, Writer, damaged, lengths, unzigzag, zigzag
from bss.speech.vocoder.frames import NOMINAL, Frames

_LEVELS = 1024  # of half a decibel each; 0 is silence
_SPAN = 50  # frames between the knots of the boost
_REACH = 3  # spans on either side that a knot must not make too loud
_MOST_BOOST = 10  # steps of 6 dB
_CHANGES = np.r_[0, TOTAL - (TOTAL >> 10) * np.arange(2 * _MOST_BOOST, -1, -1)][None]


@dataclass(frozen=True)
class Level:
    """A segment's mean power, and how far each of its quiet passages is turned up."""

    index: int
    boosts: np.ndarray  # (spans,)

    @property
    def power(self) -> float:
        """The mean square sample."""
        return 10 ** ((self.index - _LEVELS // 2) / 20)

    @property
    def bits(self) -> float:
        """What it takes in the stream."""
        return np.log2(_LEVELS) + float(lengths(_CHANGES)[0, self._changes].sum())

    @property
    def _changes(self) -> np.ndarray:
        return zigzag(np.diff(self.boosts, prepend=0))

    def gain(self, frames: int) -> np.ndarray:
        """Return what multiplies each frame's power on its way to the nominal level."""
        knots = np.arange(len(self.boosts)) * _SPAN + _SPAN // 2
        return NOMINAL / self.power * 4 ** np.interp(np.arange(frames), knots, self.boosts)

    def restoring(self, decoded: Frames) -> np.ndarray:
        """Return the gains that undo `gain` and give decoded frames the input's mean power."""
        back = 1 / self.gain(len(decoded))
        return back * (self.power / np.mean(decoded.energy * back))

    def write(self, writer: Writer) -> None:
        writer.number(self.index, _LEVELS)
        writer.put(_CHANGES, np.zeros_like(self.boosts), self._changes)


SILENCE = Level(0, np.zeros(0, int))


def measure_level(frames: Frames) -> Level:
    """Return a segment's level, with a boost of 6 dB steps for each half second."""
    energy = frames.energy.astype(float) + 1e-40
    index = min(_LEVELS - 1, round(20 * np.log10(energy.mean())) + _LEVELS // 2)
    if index < 1:
        return SILENCE
    spans = np.pad(energy, (0, -len(energy) % _SPAN), "symmetric").reshape(-1, _SPAN)

    def around(values: np.ndarray) -> np.ndarray:
        return sliding_window_view(np.pad(values, _REACH, "edge"), 2 * _REACH + 1)

    # Steady noise in a long pause stays far enough below the nominal level to take few bits.
    floor = around(np.median(spans, axis=1)).min(axis=1)
    loudest = np.maximum(around(spans.mean(axis=1)).max(axis=1) / 2, 30 * floor)
    boosts = np.floor(np.log2(energy.mean() / loudest) / 2).clip(0, _MOST_BOOST)
    return Level(index, boosts.astype(int))


def read_level(reader: Reader, frames: int) -> Level:
    """Undo `Level.write` for a segment of so many frames."""
    if not (index := reader.number(_LEVELS)):
        return SILENCE
    boosts = unzigzag(reader.get(_CHANGES, np.zeros(-(-frames // _SPAN), int))).cumsum()
    if not 0 <= boosts.min() <= boosts.max() <= _MOST_BOOST:
        raise damaged()
    return Level(index, boosts)
