"""Synthetic voices for `bss demo` and the tests."""

from importlib.resources import files

import numpy as np
import soundfile as sf

RATE = 16000
NAMES = ("ljspeech", "john", "cori")


def voices() -> tuple[np.ndarray, int]:
    """Return the three voices as float32 (samples, 3), padded to the longest, and their rate."""
    readings = []
    for name in NAMES:
        with (files(__name__) / f"{name}.flac").open("rb") as file:
            readings.append(sf.read(file, dtype="float32")[0])
    length = max(map(len, readings))
    return np.column_stack([np.pad(one, (0, length - len(one))) for one in readings]), RATE
