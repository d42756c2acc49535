"""Cutting a take into words, at its pauses and at the dips within what lies between them."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import (
    grey_opening,
    maximum_filter1d,
    median_filter,
    minimum_filter1d,
    uniform_filter1d,
)

from bss.errors import BssError
from bss.signal.base import Signal
from bss.speech.vocoder.frames import FRAME_RATE, Frames
from bss.speech.vocoder.mono import whole_frames
from bss.speech.words.utterance import GAP, RANGE, bursts, energy_and_level, trimmed

MOST_SECONDS = 600
_VOWEL = 18  # dB below the loudest frame within half a second, down to which vowels reach
# Frames between vowels that consonants alone seldom fill. With more than GAP, `extent` would find
# two words in a span and keep one.
_PAUSE = GAP - 2
_STEADY = 150  # frames for which a level must last to be noise
_SONOROUS = 0.1  # the share of the take's greatest sonority that a word reaches
_DIP = 6  # dB below the sound on both sides at which one word may run into the next


def take_frames(audio: Signal, rate: float) -> Frames:
    """Return the frames of a recording of words, or refuse one that is silent or too long."""
    if audio.shape[0] > MOST_SECONDS * rate > 0:
        raise BssError(f"The audio is longer than {MOST_SECONDS} s; cut it into shorter takes.")
    frames = whole_frames(audio, rate)
    if not frames.power.max() > 1e-30:
        raise BssError("The audio is silent; record the word again.")
    return frames


def segments(take: Frames) -> list[slice]:
    """Return spans of frames that cover a take and meet in its pauses, with one sound in each.

    Pauses are measured between vowels, since a room's tail fills those between whole words.
    A click or a breath gets no span of its own, being brief, faint or unvoiced beside a word.
    """
    energy, level = energy_and_level(take)
    # An opening keeps the level of whatever lasts longer than a word, and so follows the noise.
    noise = grey_opening(median_filter(level, 9), _STEADY)
    peaks = maximum_filter1d(level, FRAME_RATE)
    vowels = (level > peaks - _VOWEL) & (level > noise + 6) & (level > -RANGE - 10)
    if not vowels.any():
        return [slice(0, len(take))]
    sonority = uniform_filter1d(vowels * take.voicing**2 * energy**0.15, 15, mode="constant")
    sounds = bursts(np.flatnonzero(vowels), _PAUSE)
    least = _SONOROUS * sonority[vowels].max()
    kept = [sound for sound in sounds if sonority[sound].max() >= least]
    edges = [int(a[-1] + level[a[-1] : b[0]].argmin()) for a, b in pairwise(kept)]
    return [slice(*span) for span in pairwise([0, *edges, len(take)])]


def examples_in(take: Frames) -> list[Frames]:
    """Return each saying of the word in a training take."""
    return [trimmed(take[span]) for span in segments(take)]


def dips(frames: Frames) -> list[int]:
    """Return the frames at which the level is lowest within 50 ms, and well below both sides."""
    level = energy_and_level(frames)[1]
    before, after = (maximum_filter1d(level, 41, origin=side) for side in (20, -20))
    lowest = (level == minimum_filter1d(level, 11)) & (level < np.minimum(before, after) - _DIP)
    return [int(run.mean()) for run in bursts(np.flatnonzero(lowest), 5) if len(run)]
