"""The shipped voices as microphones and recorders would hear them."""

from functools import cache

import numpy as np
import soxr

from bss.recordings import RATE, voices


@cache
def talkers(seconds=6):
    dry = voices()[0][: seconds * RATE].astype(float)
    return 0.05 * (dry - dry.mean(axis=0)) / dry.std(axis=0)


def heard(source, seat, mics=2, spacing=4.0, echo=0.4):
    """One source in a room; `spacing` is the samples that sound takes from one mic to the next."""
    random, taps = np.random.default_rng(seat), np.arange(2400)[:, None]
    direct = np.sinc(taps - 60 - spacing * np.cos(0.5 + 1.1 * seat) * np.arange(mics))
    tail = random.standard_normal((len(taps), mics)) * np.exp(-taps / 500) * (taps > 100)
    response = direct + echo * tail / np.linalg.norm(tail, axis=0)
    size = 1 << (len(source) + len(taps)).bit_length()
    spectra = np.fft.rfft(source, size)[:, None] * np.fft.rfft(response, size, axis=0)
    return np.fft.irfft(spectra, axis=0)[: len(source)]


def room(sources=None, mics=2, **options):
    sources = talkers()[:, :2] if sources is None else sources
    mix = sum(heard(source, seat, mics, **options) for seat, source in enumerate(sources.T))
    return (mix + hiss(mix.shape, 1e-4)).astype(np.float32)


def hiss(shape, level, seed=0):
    return level * np.random.default_rng(seed).standard_normal(shape)


def recorder(audio, late=0.0, ppm=0.0, rate=RATE):
    """Audio as a recorder has it that starts late, or early, and has its own clock."""
    skip = round(late * RATE)
    audio = audio[skip:] if skip >= 0 else np.vstack([hiss((-skip, audio.shape[1]), 1e-3), audio])
    if ppm or rate != RATE:
        audio = soxr.resample(audio, RATE, rate * (1 + ppm * 1e-6), "VHQ")
    return audio.astype(np.float32)


def snr(clean, other):
    clean = np.asarray(clean, float)
    return 10 * np.log10(np.sum(clean**2) / (np.sum((clean - other) ** 2) + 1e-300))


class Looped:
    """A Signal of any length that holds one short array, and notes its longest read."""

    def __init__(self, audio, length):
        self.audio, self.shape, self.longest = audio, (length, audio.shape[1]), 0

    def __getitem__(self, samples):
        start, stop, _ = samples.indices(self.shape[0])
        self.longest = max(self.longest, stop - start)
        return self.audio.take(np.arange(start, stop), axis=0, mode="wrap")
