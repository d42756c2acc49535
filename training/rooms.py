"""Random rooms, quick to draw and varied enough to stand in for measured ones.

Image sources give the direct sound and the early echoes, through a directional mouth and
microphone. Noise with the coherence of a diffuse field gives the rest.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import fft

from bss.mixing.shoebox import SOUND_SPEED

Array = np.ndarray
RATE = 16000
LAYOUTS = ("array", "coincident", "head", "spread", "close", "mono")
_CENTRES = np.array([125, 500, 2000, 8000])  # Hz, of the bands in which materials differ
_ORDERS = np.array([o for o in product(range(-3, 4), repeat=3) if np.abs(o).sum() <= 3])
_EARLY, _FINE = 2048, 16  # taps that hold the images, and how finely they are placed


def bands(size: int) -> Array:
    """Return (bands, bins) weights that add up to 1 in every bin of an FFT."""
    octaves = np.log2(np.maximum(fft.rfftfreq(size, 1 / RATE), 1))
    return np.array([np.interp(octaves, np.log2(_CENTRES), row) for row in np.eye(len(_CENTRES))])


def colour(rng: np.random.Generator, size: int, decibels: float, knots: int = 9) -> Array:
    """Return the gains of a random smooth equaliser, for the bins of an FFT."""
    octaves = np.log2(np.maximum(fft.rfftfreq(size, 1 / RATE), 1))
    return 10 ** (
        np.interp(octaves, np.linspace(6, 13, knots), rng.normal(0, decibels, knots)) / 20
    )


def _unit(vectors: Array) -> Array:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)


def _level(angles: Array) -> Array:
    return np.stack([np.cos(angles), np.sin(angles), 0 * angles], -1)


@dataclass(frozen=True)
class Room:
    """A shoebox with microphones in it. Positions are in metres."""

    size: Array
    rt60: Array  # (bands,)
    liveness: float  # the echoes' power, over what an empty box would give
    seats: Array  # (seats, 3)
    microphones: Array  # (microphones, 3)
    axes: Array  # (microphones, 3): where each points
    directivity: Array  # (bands,): 0 is omnidirectional and 0.5 a cardioid
    colours: Array  # (microphones, bins)
    spreading: Array  # (bins, microphones, microphones): a square root of the diffuse coherence

    @property
    def taps(self) -> int:
        return self.colours.shape[1] - 1

    def response(self, place: Array, rng: np.random.Generator) -> Array:
        """Return the (taps, microphones) response to a talker who roughly faces the microphones."""
        size, area = 2 * self.taps, 2 * np.sum(self.size.prod() / self.size)
        absorption = 1 - np.exp(-0.161 * self.size.prod() / (area * self.rt60))
        facing = _unit(_unit(self.microphones.mean(0) - place) + rng.normal(0, 0.4, 3))
        mouth = np.array([0.05, 0.15, 0.3, 0.42]) * rng.uniform(0.6, 1.3)

        odd = _ORDERS % 2
        images = (_ORDERS + odd) * self.size + np.where(odd, -place, place)
        bounces = np.abs(_ORDERS).sum(1)
        images += rng.normal(0, 0.08, images.shape) * bounces[:, None]
        gains = np.sqrt(1 - absorption) ** bounces[:, None]
        gains *= np.where(
            bounces[:, None], rng.uniform(0.3, 1.1, gains.shape) * self.liveness**0.5, 1
        )
        if rng.random() < 0.5:  # a table top
            images = np.vstack([images, place - [0, 0, rng.uniform(0.5, 1)]])
            gains, odd = np.vstack([gains, rng.uniform(0.1, 0.6, 4)]), np.vstack([odd, [0, 0, 1]])
        paths = self.microphones[:, None] - images
        metres = np.linalg.norm(paths, axis=-1)
        leaving = (_unit(paths) * (1 - 2 * odd)) @ facing
        arriving = -np.einsum("mid,md->mi", _unit(paths), self.axes)
        gains = gains / metres[..., None] * (1 - mouth * (1 - leaving[..., None]))
        gains *= 1 - self.directivity * (1 - arriving[..., None])
        delays = (metres - metres.min()) / SOUND_SPEED * RATE + 24
        pulses = np.zeros((len(metres), len(_CENTRES), _EARLY * _FINE), np.float32)
        mic, image = np.nonzero(delays < _EARLY - 200)
        times = np.round(delays[mic, image] * _FINE).astype(int)
        np.add.at(pulses, (mic, slice(None), times), gains[mic, image])
        early = np.sum(fft.rfft(pulses)[..., : _EARLY // 2 + 1] * bands(_EARLY), 1)

        seconds = np.arange(self.taps) / RATE
        since = np.maximum(seconds - (delays.min(1).mean() / RATE + 0.002), 0)
        decay = np.exp(-6.9 * seconds / self.rt60[:, None]) * (1 - np.exp(-since / 0.012))
        energy = 16 * np.pi * (1 - absorption) / (area * absorption) * (1 - mouth) ** 2
        energy *= (1 - self.directivity) ** 2 * rng.uniform(0.4, 1.1) * self.liveness
        decay *= np.sqrt(energy / np.sum(decay**2, 1))[:, None]
        field = fft.rfft(rng.standard_normal((len(metres), self.taps)), size)
        field = fft.irfft(np.einsum("fmn,nf->mf", self.spreading, field))[:, None, : self.taps]
        late = np.sum(fft.rfft((field * decay).astype(np.float32), size) * bands(size), 1)
        whole = (fft.rfft(fft.irfft(early), size) + late) * self.colours
        return fft.irfft(whole)[:, : self.taps].T.astype(np.float32)


def draw_room(rng: np.random.Generator, layout: str, mics: int, seats: int) -> Room:
    """Return a room with some seats. In the `close` layout microphone k is near seat k."""
    floor = np.maximum(rng.uniform([3.2, 3], [5, 4.5]) * rng.lognormal(0.25, 0.25), 2.8)
    size = np.append(floor, rng.uniform(2.4, 3.6))
    rt60 = np.clip(rng.lognormal(-0.95, 0.45), 0.12, 1.1) * np.array([1.1, 1, 0.9, 0.6])
    rt60 *= rng.lognormal(0, 0.15, 4)
    centre = size * rng.uniform(0.35, 0.65, 3)
    centre[2] = rng.uniform(0.8, 1.3)
    arc = 2 * np.pi if layout in ("close", "spread") else rng.choice([2, 3, 3, 6.28])
    angles = arc * (rng.permutation(seats) + rng.uniform(0.2, 0.8, seats)) / seats
    angles += rng.choice([0, rng.uniform(0, 6.28)])
    reach = rng.uniform(0.5, 1.2) if layout == "close" else np.exp(rng.uniform(-0.6, 0.9))
    places = centre + _level(angles) * reach * rng.lognormal(0, 0.25, (seats, 1))
    places[:, 2] = rng.uniform(1.1, 1.5, seats)
    places = np.clip(places, 0.3, size - 0.3)

    axes, directivity, index = _unit(rng.normal(size=(mics, 3))), np.zeros(4), np.arange(mics)
    if layout == "close":
        axes = _unit(places[index % seats] - centre + rng.normal(0, 0.2, (mics, 3)))
        away = np.exp(rng.uniform(-2.4, -0.7)) * rng.lognormal(0, 0.2, (mics, 1))
        microphones = places[index % seats] - axes * away
        directivity += rng.choice([0, 0, 0.45])
    elif layout == "spread":
        microphones = centre + rng.normal(0, 0.5 * reach, (mics, 3)) * [1, 1, 0.2]
    elif layout in ("coincident", "head"):
        axes = _level(2 * np.pi * index / mics)
        microphones = centre + axes * (0.11 if layout == "head" else rng.uniform(0.002, 0.03))
        directivity += [0.02, 0.12, 0.33, 0.45] if layout == "head" else rng.uniform(0.25, 0.55)
    else:
        width = np.exp(rng.uniform(np.log(0.03), np.log(0.4)))
        ring = _level(2 * np.pi * (index + rng.uniform(-0.3, 0.3, mics)) / mics) / 2
        line = np.outer(index / max(mics - 1, 1) - 0.5, [1, 0, 0])
        microphones = centre + width * (ring if rng.random() < 0.5 else line)
        directivity += np.array([0, 0, 0.05, 0.2]) * rng.random()

    size_fft = 2 * fft.next_fast_len(max(_EARLY, int(min(rt60[1], 0.8) * RATE)), real=True)
    hertz = fft.rfftfreq(size_fft, 1 / RATE)
    apart = np.linalg.norm(microphones[:, None] - microphones, axis=-1)
    pattern = (directivity @ bands(size_fft))[:, None, None]
    overlap = (1 - pattern) ** 2 + pattern**2 * (axes @ axes.T) / 3
    coherence = (
        np.sinc(2 * hertz[:, None, None] * apart / SOUND_SPEED) * overlap / overlap[:, :1, :1]
    )
    spreading = np.linalg.cholesky(coherence + 1e-3 * np.eye(mics))
    mismatch = 3 if layout in ("close", "spread") and rng.random() < 0.4 else 0.4
    colours = np.array([colour(rng, size_fft, mismatch) for _ in index])
    return Room(
        size,
        rt60,
        10 ** rng.uniform(-1, 0.1),
        places,
        microphones,
        axes,
        directivity,
        colours,
        spreading,
    )
