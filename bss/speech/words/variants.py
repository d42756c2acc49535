"""Data augmentation: other ways to say a word, and sounds that are none of the words."""

from collections.abc import Callable, Sequence

import numpy as np

from bss.speech.coding.entropy import TOTAL
from bss.speech.coding.mixture import BLOCK, FACTORS, TOP, Mixture, rebuild, step_size
from bss.speech.training.augment import add_noise, recolour, reverberate
from bss.speech.vocoder.frames import BANDS, WIDTH, Frames, cosines, from_values, join
from bss.speech.words.utterance import extent, presence

_SHAPES = cosines(9)
_FINE = 16  # the quantiser's step at which babble is drawn


def vary(word: Frames, rng: np.random.Generator) -> Frames:
    """Return a word said another way, by another talker, and at times in a room or in noise."""
    return _in_other_conditions(_repronounced(word, rng), rng)


def _repronounced(word: Frames, rng: np.random.Generator) -> Frames:
    """Let stress, colour and voicing drift over a word, move its formants, and at times clip it."""
    span = extent(word)
    length = span.stop - span.start
    place = 3 * (np.arange(len(word)) - span.start) / length
    knots = (1 - np.abs(place.clip(0, 3)[:, None] - np.arange(4))).clip(0)
    drift = rng.normal(0, 0.8, (4, 1)) + rng.normal(0, 1.4, (4, 8)) @ _SHAPES[1:]
    power = _formants_moved(word.power, rng.normal(0, 0.5, 2)) * np.exp(knots @ drift)
    voicing = (word.voicing + knots @ rng.normal(0, 0.1, 4)).clip(0, 1)
    said = Frames(power.astype(np.float32), voicing.astype(np.float32), word.pitch)
    head, tail = (length * rng.uniform(0, 0.15, 2)).astype(int)
    return said[span.start + head : span.stop - tail] if rng.random() < 0.3 else said


def _in_other_conditions(frames: Frames, rng: np.random.Generator) -> Frames:
    """Give a sound an uneven pace, another voice and channel, and at times a room or noise."""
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


def _formants_moved(power: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Warp (frames, BANDS) powers by two shifts in bands, near 450 Hz and near 1400 Hz."""
    bands = np.arange(BANDS)
    source = (bands + np.interp(bands, [0, 7, 17, 28], [0, *shifts, 0])).clip(0, BANDS - 1)
    return power @ (1 - np.abs(bands[:, None] - source)).clip(0).astype(np.float32)


def _at_unit_level(frames: Frames) -> Frames:
    """Scale frames to a mean square of 1."""
    return frames.scaled(1 / (float(frames.energy.mean()) + 1e-30))


def near_miss(words: Sequence[Frames], rng: np.random.Generator) -> Frames:
    """Return a non-word in the user's own voice, made from words with no silence around them.

    It is pieces of words spliced, a word with other vowels, or several words run together.
    """

    def any_word() -> Frames:
        return _at_unit_level(words[int(rng.integers(len(words)))])

    def piece() -> Frames:
        word = any_word()
        length = max(1, int(len(word) * rng.uniform(0.25, 0.65)))
        start = rng.integers(len(word) - length + 1)
        return word[start : start + length][:: -1 if rng.random() < 0.4 else 1]

    def other_vowels() -> Frames:
        word, shifts = any_word(), rng.choice([-1, 1], 2) * rng.uniform(2, 5, 2) * [0.7, 1]
        return Frames(_formants_moved(word.power, shifts), word.voicing, word.pitch)

    def string(part: Callable[[], Frames]) -> Frames:
        return join(*(part() for _ in range(rng.integers(2, 4))))

    kind = rng.random()
    sound = other_vowels() if kind < 0.44 else string(piece if kind < 0.88 else any_word)
    return _in_other_conditions(sound, rng)


def babble(mixture: Mixture, frames: int, rng: np.random.Generator) -> Frames:
    """Return nonsense sampled from the codec's model of speech, about as long as `frames`."""
    length, classes = 4 + int(frames * rng.lognormal(0, 0.45)), [rng.integers(len(mixture.axes))]
    for draw in rng.integers(TOTAL, size=20 + length // BLOCK):  # 20 blocks to forget the start
        classes.append(mixture.class_table[classes[-1]].searchsorted(draw, "right") - 1)
    deviations = 0.8 * 2 ** (mixture.spread[classes] / 8) / step_size(_FINE)
    scores = np.rint(deviations * rng.standard_normal((len(classes), FACTORS))).clip(-TOP, TOP)
    values = rebuild(mixture, np.array(classes), scores, _FINE)[0].reshape(-1, WIDTH)[-length:]
    sound = _at_unit_level(from_values(values, np.zeros(length, np.float32)))
    return _in_other_conditions(
        sound.scaled(np.hanning(length + 2)[1:-1] ** rng.uniform(0.5, 2)), rng
    )


def noise(frames: int, rng: np.random.Generator) -> Frames:
    """Return knocks, hisses or notes: a few fixed spectra that swell and decay.

    They last from a tenth to five times as long as `frames`.
    """
    length, tonal = 3 + int(frames * 10 ** rng.uniform(-1, 0.7)), rng.random() < 0.5
    time, power = np.arange(length)[:, None], np.full((length, BANDS), 1e-9)
    for _ in range(rng.integers(1, 5)):
        peaks = rng.normal(0, rng.uniform(0, 2 if tonal else 0.8), BANDS)
        tilt = rng.uniform(0, 5) * np.linspace(0, 1, BANDS)
        spectrum = np.exp(peaks + rng.normal(0, 6, 6) @ _SHAPES[:6] - tilt)
        onset = rng.integers(-length // 2, length * 3 // 4 + 1)
        frames_to_fade = np.exp(np.where(time < onset, rng.uniform(-1, 3), rng.uniform(0.5, 5)))
        swell = np.exp(rng.normal() - np.abs(time - onset) / frames_to_fade)
        power += swell * spectrum / spectrum.sum()
    power *= rng.gamma(6 if tonal else 2, 1, power.shape)
    voicing = np.full(length, rng.uniform(0.4, 1) if tonal else rng.uniform(0.05, 0.4), np.float32)
    return _in_other_conditions(Frames(power.astype(np.float32), voicing, 0 * voicing), rng)
