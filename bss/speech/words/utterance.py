"""Finding a word amid silence or noise, and bringing it to a fixed length and level."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bss.speech.training.augment import add_noise, recolour, reverberate
from bss.speech.vocoder.frames import CENTRES, NOMINAL, WIDTH, Frames, cosines, join, to_values

MOMENTS = 16  # the instants at which a word is sampled
VARIABLES = MOMENTS * WIDTH
_RANGE = 35  # dB below its peak that still belong to a word
_GAP = 25  # frames of quiet that end a word
_STEADY = 15  # frames at one level that may be noise
_EMPHASIS = (np.gradient(CENTRES) * (CENTRES > 130)).astype(np.float32)
_FLOOR = 3e-6

# A word's mean spectrum says more about the talker and the microphone than about the word.
# All of its level and broad shape is taken out, and 0.4 of its detail.
_BROAD = np.pad(cosines(4), ((0, 0), (0, 1)))
_PERSONAL = 0.4 * np.eye(WIDTH) + 0.6 * _BROAD.T @ _BROAD


def _noise_level(level: np.ndarray) -> float:
    """Return the noise's level beside the word, given each frame's in dB below the loudest.

    Silence or fainter noise may lie further out, so the quietest frames alone do not tell it.
    """
    heard = np.sort(level[level > -_RANGE - 10])
    quiet = heard[len(heard) // 8] if len(heard) else -_RANGE
    if len(level) < _STEADY:
        return quiet
    stretches = sliding_window_view(level, _STEADY)
    means = stretches.mean(axis=1)
    means[(stretches.std(axis=1) > 1.5) | (means > -8)] = -np.inf
    # A held sound of the word is steady too, but only noise is so on both sides of the peak.
    both = min(side.max(initial=-np.inf) for side in np.split(means, [level.argmax()]))
    return max(quiet, both - 1.5)


def presence(frames: Frames) -> np.ndarray:
    """Return how surely each frame belongs to the most prominent word, from 0 to 1."""
    energy = np.convolve(frames.power @ _EMPHASIS, [0.25, 0.5, 0.25])[1:-1]
    level = 10 * np.log10(energy / (energy.max() + 1e-38) + 1e-12)
    threshold = min(max(_noise_level(level) + 2, -_RANGE), -6)
    weight = ((level - threshold) / min(12, -threshold / 2)).clip(0, 1)
    sure = np.flatnonzero(weight > 0.3)
    if not len(sure):
        return np.ones(len(frames))
    bursts = np.split(sure, np.flatnonzero(np.diff(sure) > _GAP) + 1)
    # A click can be louder than the word, but not for as long.
    word = max(bursts, key=lambda burst: np.sum(energy[burst] ** 0.25))
    weight[: max(0, word[0] - 3)] = weight[word[-1] + 4 :] = 0
    return weight


def trimmed(frames: Frames) -> Frames:
    """Return the word with at most 0.3 s on either side, at a level that is safe in float32."""
    inside = np.flatnonzero(presence(frames))
    word = frames[max(0, inside[0] - 30) : inside[-1] + 31]
    return word.scaled(1 / (float(word.power.max()) + 1e-37))


def word_values(frames: Frames) -> np.ndarray:
    """Return the (VARIABLES,) envelope and voicing of a word, over equal shares of its length."""
    weight = presence(frames)
    frames, weight = frames[weight > 0], weight[weight > 0]
    frames = frames.scaled(NOMINAL * weight.sum() / (frames.energy @ weight + 1e-30))
    values = to_values(Frames(frames.power + np.float32(_FLOOR), frames.voicing, frames.pitch))
    place = (np.cumsum(weight) - weight / 2) / weight.sum() * MOMENTS - 0.5
    shares = weight * np.exp(-(((place - np.arange(MOMENTS)[:, None]) / 0.7) ** 2).clip(0, 60))
    word = shares @ values / shares.sum(axis=1, keepdims=True)
    return (word - word.mean(axis=0) @ _PERSONAL).ravel().astype(np.float32)


def vary(frames: Frames, rng: np.random.Generator) -> Frames:
    """Return a word as another talker might say it, at an uneven pace, in a room or in noise."""
    if rng.random() < 0.5:
        frames = reverberate(frames, rng)
    pace = np.exp(np.interp(np.linspace(0, 2, len(frames)), [0, 1, 2], rng.normal(0, 0.25, 3)))
    times = np.cumsum(pace) - pace[0]
    which = np.rint(np.interp(np.arange(int(times[-1]) + 1), times, np.arange(len(frames))))
    frames = recolour(frames[which.astype(int)], rng, 0.06, 0.6)
    if rng.random() < 0.4:
        return frames
    weight = presence(frames)
    quiet = frames[np.zeros(15, int)].scaled(0)
    power = frames.energy @ weight / weight.sum() * 10 ** rng.uniform(-3.5, -0.5)
    return add_noise(join(quiet, frames, quiet), rng, power)
