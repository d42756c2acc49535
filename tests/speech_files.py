"""Speech for the codec's tests, all from the shipped voices."""

from functools import cache
from pathlib import Path

import numpy as np
import soxr

from bss.recordings import voices

RATE = 8000
FROZEN = Path(__file__).parent / "frozen"
WORDS = {"=first": (0, 0.5), "zwölf": (0, 2.6), "[third]": (1, 1.2)}  # voice, and start in seconds


@cache
def _voices():
    audio, rate = voices()
    return soxr.resample(audio, rate, RATE)


def speech(seconds=3.0, voice=0, start=0.0):
    return _voices()[round(start * RATE) :, voice][: round(seconds * RATE)].copy()


def decibels(audio, reference):
    return 10 * np.log10(np.mean(np.square(audio, dtype=float)) / np.mean(reference**2.0))


def word(label, rng):
    """A scrap of speech at a random speed and level, amid noise."""
    said = speech(0.45, *WORDS[label])
    said = soxr.resample(said * np.hanning(len(said)) ** 0.3, RATE, RATE * rng.uniform(0.93, 1.07))
    padded = np.pad(said, rng.integers(400, 6000, 2))
    return (padded + rng.normal(0, said.std() / 15, len(padded))) * 10 ** rng.uniform(-2.5, 0)
