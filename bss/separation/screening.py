"""Deciding which channels can be separated, and cleaning them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bss.dsp.repair import Repaired, describe
from bss.dsp.signal import Signal
from bss.dsp.survey import survey
from bss.errors import BssError


@dataclass(frozen=True)
class Screened:
    """The usable part of a recording."""

    signal: Signal  # float32, the kept channels, at the input's level
    kept: tuple[int, ...]  # their places in the input, from 0
    notes: tuple[str, ...]  # sentences on what was repaired or left out


def screen(signal: Signal, rate: float, names: Sequence[str] | None = None) -> Screened:
    """Leave out dead and repeated channels and repair the rest, or refuse the recording."""
    length, channels = signal.shape
    names = names or [f"channel {c + 1}" for c in range(channels)]
    if length < rate / 2:
        raise BssError(f"The recording lasts {length / rate:.2f} s, and 0.5 s is needed.")
    found = survey(signal, rate)
    kept = np.flatnonzero(found.high > found.low).tolist()
    if len(kept) < 2:
        raise BssError("Two or more working microphones are needed.")
    notes = [note for c in kept for note in describe(found, length, c, names[c])]
    return Screened(Repaired(signal, rate, found, kept), tuple(kept), tuple(notes))
