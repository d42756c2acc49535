"""Dry sounds at 16 kHz: recorded speech and noise, and synthetic music, laughter and clatter."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile as sf
import soxr
from scipy import fft, ndimage

from training.rooms import RATE, colour

Array = np.ndarray
SPEEDS = (0.84, 0.92, 1.0, 1.09, 1.19)  # each makes another voice of a reader
_HUMAN = ("esc-baby-cry", "esc-person-sneeze")  # never a background, or laughter would be one too
_HELD_OUT = 9  # one reader in so many is kept from the listener, for what is fitted after it


@dataclass(frozen=True, eq=False)
class Corpus:
    readers: list[Array]
    adults: int  # the first so many readers are LibriSpeech's, and the others are learners
    noises: list[Array]
    outbursts: list[Array]

    @classmethod
    def read(cls, data: Path) -> "Corpus":
        """Read the training folders of the data: speech/train* and noise/train."""
        files = defaultdict(list)
        for file in sorted(data.glob("speech/train*/*")):
            files[file.parent.name, file.stem.split("-")[0]].append(file)
        noises = {f.stem: sf.read(f, dtype="f4")[0] for f in sorted(data.glob("noise/train/*"))}
        outbursts = [noises.pop(name) for name in _HUMAN]
        with ThreadPoolExecutor() as pool:
            readers = pool.map(
                lambda own: np.hstack([sf.read(f, dtype="f4")[0] for f in own]), files.values()
            )
        return cls(
            [_without_waits(each) for each in readers],
            sum(folder == "train" for folder, _ in files),
            list(noises.values()),
            outbursts,
        )

    def cast(self, held_out: bool | None) -> Array:
        """Return the readers that are held out, those that are not, or with None all of them."""
        index = np.arange(len(self.readers))
        return index if held_out is None else index[(index % _HELD_OUT == 0) == held_out]


def _without_waits(speech: Array) -> Array:
    """Return speech at unit power, its pauses cut to about 0.4 s. Turns bring their own."""
    steps = speech[: len(speech) // 320 * 320].reshape(-1, 320)
    power = np.mean(steps**2, 1)
    kept = steps[ndimage.maximum_filter1d(power, 21) > 2e-3 * np.sum(power**2) / power.sum()]
    return kept.ravel() / kept.std()


def equalised(wave: Array, rng: np.random.Generator, decibels: float, slope: float = 0) -> Array:
    """Return a wave at unit power through a random equaliser, tilted by `slope` dB an octave."""
    size = fft.next_fast_len(len(wave), real=True)
    tilt = (np.maximum(fft.rfftfreq(size, 1 / RATE), 40) / 1000) ** (slope / 6)
    gains = (colour(rng, size, decibels) * tilt).astype(np.float32)
    out = fft.irfft(fft.rfft(wave.astype(np.float32), size) * gains, size)[: len(wave)]
    return out / (out.std() + 1e-9)


def excerpt(wave: Array, length: int, rng: np.random.Generator, speed: float = 1) -> Array:
    """Return `length` samples from anywhere in a looped wave, played at another speed."""
    start, needed = rng.integers(len(wave)), int(length * speed) + 64
    piece = wave[start : start + needed]
    piece = np.concatenate([piece, np.resize(wave[: needed - len(piece)], needed - len(piece))])
    return (piece if speed == 1 else soxr.resample(piece, RATE * speed, RATE, "MQ"))[:length]


def laugh(voice: Array, rng: np.random.Generator) -> Array:
    """Return breathy, falling repeats of one of a voice's loud moments."""
    starts = rng.integers(len(voice) - 4000, size=8)
    start = max(starts, key=lambda at: voice[at : at + 2000].std())
    pitch, period, parts = rng.uniform(1.1, 1.9), int(RATE / rng.uniform(4, 6.5)), []
    breath, share = rng.uniform(0.1, 1.2), rng.uniform(0.4, 0.8)
    for count in range(rng.integers(3, 9)):
        vowel = soxr.resample(voice[start : start + 4000], RATE * pitch * 0.97**count, RATE, "LQ")
        vowel = np.resize(vowel / (vowel.std() + 1e-9), int(period * share))
        pulse = np.pad(vowel * np.hanning(len(vowel)), (period - len(vowel), 0))
        air = equalised(rng.standard_normal(period), rng, 5, -2) * np.hanning(period) * breath
        parts.append((pulse + air) * 0.9**count)
    return np.concatenate(parts).astype(np.float32)


def _strike(rng: np.random.Generator) -> Array:
    """Return a knock, a click or a clink: a burst of noise and a few ringing modes."""
    ring = np.exp(rng.uniform(np.log(0.003), np.log(0.12)))
    time = np.arange(int(5 * ring * RATE) + 64, dtype=np.float32) / RATE
    modes = np.exp(rng.uniform(np.log(80), np.log(7500), (rng.integers(1, 7), 1))).astype("f")
    tone = np.sin(2 * np.pi * modes * time).mean(0) * np.exp(-time / ring) * rng.random()
    burst = equalised(rng.standard_normal(len(time)), rng, 6, rng.uniform(-7, 2))
    return tone + burst * np.exp(-time / (ring * rng.uniform(0.1, 1))) * rng.random()


def _scatter(events: list[Array], starts: Array, length: int) -> Array:
    out = np.zeros(length, np.float32)
    for event, start in zip(events, starts.astype(int), strict=True):
        out[start : start + len(event)] += event[: max(0, length - start)]
    return out / (out.std() + 1e-9)


def clatter(length: int, rng: np.random.Generator) -> Array:
    """Return typing, dishes or footsteps."""
    kinds = [_strike(rng) for _ in range(rng.integers(2, 12))]
    count = 1 + int(length / RATE * np.exp(rng.uniform(-1, 2.5)))
    events = [kinds[k] * rng.lognormal(0, 0.7) for k in rng.integers(len(kinds), size=count)]
    return _scatter(events, rng.integers(length, size=count), length)


def instrument(length: int, beat: float, key: float, rng: np.random.Generator) -> Array:
    """Return a plucked, bowed or struck part, with `beat` seconds to a beat in a key in Hz."""
    times = np.cumsum(
        beat * rng.choice([0.25, 0.5, 0.5, 1, 1, 2, 4], 300) * rng.choice([0.5, 1, 1])
    )
    starts = np.r_[0, times[times < length / RATE]] * RATE
    if rng.random() < 0.15:
        drums = [_strike(rng) for _ in range(4)]
        return _scatter([drums[k] for k in rng.integers(4, size=len(starts))], starts, length)
    scale = np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16, 17, 19]) + 12 * rng.integers(-1, 3)
    partials = np.arange(1, 41)
    timbre = partials ** -rng.uniform(0.5, 2.2) * rng.lognormal(0, 0.6, 40)
    attack, decay = np.exp(rng.uniform([-6, -2], [-2, 1.5]))
    vibrato, voices, events = rng.choice([0, 0.003, 0.012]), rng.choice([1, 1, 2, 3]), []
    for samples in np.diff(starts, append=length) * rng.uniform(0.7, 1.6) + 200:
        time, note = np.arange(int(samples), dtype=np.float32) / RATE, 0
        for hertz in key * 2 ** (rng.choice(scale, voices) / 12):
            cycle = fft.irfft(np.r_[0, timbre * (partials * hertz < 7600)], 4096)
            phase = hertz * (time + vibrato * np.sin(35 * time + rng.uniform(0, 6)) / 35)
            note = note + cycle[(phase * 4096).astype(int) % 4096]
        shape = (
            (1 - np.exp(-time / attack)) * np.exp(-time / decay) * np.minimum(time[::-1] / 0.03, 1)
        )
        events.append(note * shape * rng.lognormal(0, 0.3) * (rng.random() > 0.1))
    return _scatter(events, starts, length)


def music(length: int, rng: np.random.Generator, parts: int, tune: int) -> Array:
    """Return some instruments playing together. Those of one `tune` share its tempo and key."""
    beat, key = np.random.default_rng(tune).uniform([0.3, 70], [0.8, 140])
    return equalised(
        sum(instrument(length, beat, key, rng) * rng.lognormal(0, 0.4) for _ in range(parts)),
        rng,
        3,
    )


def noise(corpus: Corpus, cast: Array, length: int, rng: np.random.Generator) -> Array:
    """Return a background: babble, clatter, hum, hiss, rumble or a recording."""
    kind, time = rng.random(), np.arange(length) / RATE
    if kind < 0.3:
        crowd = rng.choice(cast, rng.integers(1, 10))
        wave = sum(excerpt(corpus.readers[k], length, rng) * rng.lognormal(0, 0.4) for k in crowd)
        if rng.random() < 0.5:
            wave = wave + clatter(length, rng) * wave.std() * rng.uniform(0.1, 0.8)
    elif kind < 0.42:
        wave = clatter(length, rng)
    elif kind < 0.46:
        hertz = rng.choice([50, 60, rng.uniform(30, 400)])
        cycle = fft.irfft(np.r_[0, rng.lognormal(0, 1.5, 15) / np.arange(1, 16)], 4096)
        wave = cycle[(hertz * time * 4096).astype(int) % 4096]
    elif kind < 0.66:
        swell = 1 + rng.choice([0, 0, 0.5]) * np.sin(np.exp(rng.uniform(-1, 4)) * time)
        return equalised(rng.standard_normal(length) * swell, rng, 4, rng.uniform(-9, 0))
    else:
        chosen = corpus.noises[rng.integers(len(corpus.noises))]
        wave = excerpt(chosen, length, rng, rng.lognormal(-0.1, 0.3))
    return equalised(wave, rng, 4, rng.uniform(-3.5, 1))
