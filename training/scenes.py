"""Random recordings whose truth is known, made with the product's mixer."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from bss.mixing.propagation import Convolved, diffuse, swaying
from bss.mixing.turns import InTurns, take_turns
from training import sounds
from training.rooms import LAYOUTS, RATE, Room, colour, draw_room
from training.sounds import SPEEDS, Corpus

Array = np.ndarray
STEP = 256  # samples for which activity is marked
_LAYOUT_SHARES = (0.47, 0.07, 0.06, 0.08, 0.17, 0.15)


@dataclass(frozen=True)
class Truth:
    """A recording at 16 kHz, and what it was made of."""

    mixture: Array  # (samples, microphones)
    images: Array  # (sources, samples, microphones)
    active: Array  # (steps, sources): speech with its short pauses, or any other sound
    voices: tuple[int, ...]  # a number for each reader and speed, or -1 for other sounds
    layout: str
    together: bool  # whether the sources sound all at once
    moving: tuple[bool, ...]  # whether each changes place
    sway: float  # metres
    snr: float  # dB

    @property
    def microphones(self) -> list[int]:
        """Where each source should be delivered."""
        return [k * (self.layout == "close") for k in range(len(self.voices))]


def active_steps(dry: Array) -> Array:
    """Return which steps of a dry source sound, with pauses under 0.3 s filled."""
    power = np.mean(dry[: len(dry) // STEP * STEP].reshape(-1, STEP) ** 2, axis=1)
    loud = power > 3e-3 * np.sum(power**2) / (power.sum() + 1e-30)
    return ndimage.binary_closing(np.pad(loud, 19), np.ones(19))[19:-19]


def _speech(corpus: Corpus, voice: int, length: int, rng: np.random.Generator) -> Array:
    """Return a voice, never repeating itself if it can, now and then with a laugh or a sneeze."""
    reader, speed = divmod(voice, len(SPEEDS))
    wave = sounds.excerpt(
        corpus.readers[reader], length, rng, SPEEDS[speed] * rng.uniform(0.99, 1.01)
    )
    for _ in range(rng.poisson(length / RATE / 70)):
        burst = sounds.laugh(corpus.readers[reader], rng)
        if rng.random() < 0.4:
            burst = sounds.excerpt(
                corpus.outbursts[rng.integers(2)], RATE, rng, rng.uniform(0.6, 1)
            )
            burst = burst / (burst.std() + 0.01) * np.hanning(RATE)
        at = rng.integers(length)
        wave[at : at + len(burst)] = burst[: length - at]
    return sounds.equalised(wave, rng, 2.5)


def _converse(speech: list[Array], rng: np.random.Generator) -> Array:
    """Return (talkers, samples) in turns that differ in level, some talkers coming late."""
    columns = [each[:, None].copy() for each in speech]
    overlap, usual = rng.choice([0, 0.2, 0.4, 0.4, 0.6, 0.8]), np.exp(rng.uniform(0.2, 1.7))
    turns = take_turns(columns, RATE, rng, overlap=overlap, usual=usual)
    length = max(own[-1].end for own in turns) + int(rng.uniform(0.2, 1.5) * RATE)
    for column, own in zip(columns, turns, strict=True):
        spread = rng.uniform(0, 0.35)
        for turn in own:
            column[turn.start : turn.stop] *= rng.lognormal(0, spread)
    return np.array(
        [InTurns(c, own, RATE, length)[:][:, 0] for c, own in zip(columns, turns, strict=True)]
    )


def dry_sources(
    corpus: Corpus, voices: list[int], seconds: float, together: bool, rng: np.random.Generator
) -> Array:
    shares = np.ones(len(voices))
    if not together:
        shares = rng.uniform(0.5, 1.5, len(voices)) * rng.choice([1, 1, 1, 0.25], len(voices))
        shares /= shares.sum()
    tune, waves = int(rng.integers(1 << 30)), []
    for voice, share in zip(voices, shares, strict=True):
        length = int(max(share * seconds, 1.5) * RATE)
        if voice >= 0:
            once = len(corpus.readers[voice // len(SPEEDS)]) / SPEEDS[voice % len(SPEEDS)]
            waves.append(
                _speech(corpus, voice, length if together else min(length, int(once)), rng)
            )
        elif together and max(voices) >= 0 and rng.random() < 0.3:
            hiss = sounds.equalised(rng.standard_normal(length), rng, 4, -1) * rng.random()
            waves.append(sounds.clatter(length, rng) + hiss)
        else:
            waves.append(
                sounds.music(length, rng, rng.integers(1, 5) if max(voices) >= 0 else 1, tune)
            )
    if not together:
        dry = _converse(waves, rng)
        if rng.random() < 0.25:  # a long pause
            at = (
                int(np.argmax(np.roll(~dry.any(0), -(start := rng.integers(dry.shape[1]))))) + start
            )
            pause = np.zeros((len(dry), int(rng.uniform(1, 7) * RATE)), np.float32)
            dry = np.hstack([dry[:, : at % dry.shape[1]], pause, dry[:, at % dry.shape[1] :]])
        return dry
    for wave in waves:
        if rng.random() < 0.25:
            at = rng.integers(len(wave))
            wave[at : at + int(rng.uniform(0.05, 0.35) * len(wave))] = 0
    return np.array(waves, np.float32)


def _image(
    dry: Array, room: Room, route: Array, cuts: Array, sway: float, rng: np.random.Generator
) -> Array:
    """Return a source at the microphones, at each place of its route from one cut to the next."""
    image = np.zeros((len(dry), len(room.microphones)), np.float32)
    for place, start, stop in zip(route, cuts, cuts[1:], strict=False):
        if dry[start:stop].any():
            piece = np.pad(dry[start:stop], (0, min(room.taps, len(dry) - stop)))[:, None]
            heard = swaying(piece, room.response(place, rng), sway, RATE, rng)
            image[start : start + len(piece)] += heard[:]
    return image


def _routes(
    room: Room, count: int, length: int, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """Return each source's places and the cuts between them. Some move, trade seats or walk."""
    routes = [(room.seats[[k]], np.array([0, length])) for k in range(count)]
    kind, halves = rng.random(), np.array([0, int(rng.uniform(0.25, 0.75) * length), length])
    if kind < 0.12:
        routes[0] = room.seats[[0, -1]], halves
    elif kind < 0.16 and count > 1:
        routes[:2] = (room.seats[[0, 1]], halves), (room.seats[[1, 0]], halves)
    elif kind < (0.45 if count == 1 else 0.21):
        cuts = np.linspace(0, length, length // RATE + 2).astype(int)
        steps = ndimage.gaussian_filter1d(rng.normal(0, 0.8, (len(cuts), 3)) * [1, 1, 0.05], 1.5, 0)
        steps *= (ndimage.gaussian_filter1d(rng.normal(size=len(cuts)), 2) > -0.1)[:, None]
        places = np.abs(room.seats[0] + steps.cumsum(0) - 0.3) % (2 * room.size - 1.2)
        places = 0.3 + np.minimum(places, 2 * room.size - 1.2 - places)
        away = places - room.microphones.mean(0)
        places += away * np.maximum(0.6 / np.linalg.norm(away, axis=1, keepdims=True) - 1, 0)
        routes[0] = places, cuts
    return routes


def _background(
    corpus: Corpus, cast: Array, room: Room, length: int, rng: np.random.Generator
) -> Array:
    """Return one or two noises at unit power: from all around, or from a corner like a fan."""
    corners = [room.response(room.size * rng.choice([0.1, 0.5, 0.9], 3), rng) for _ in range(2)]
    total = np.zeros((length, len(room.microphones)), np.float32)
    for gain in (1, rng.uniform(0.1, 1))[: rng.integers(1, 3)]:
        wave = sounds.noise(corpus, cast, min(length, 16 * RATE), rng)[:, None]
        heard = diffuse(wave, corners, length, RATE, rng, directions=rng.integers(4, 9))[:]
        if rng.random() < 0.15:
            fan = sounds.equalised(rng.standard_normal(length), rng, 5, rng.uniform(-7, -1))
            heard = Convolved(fan[:, None], corners[0][None])[:]
        total += heard * (gain / (heard[:, 0].std() + 1e-9))
    return total / total[:, 0].std()


def recorded(waves: Array, rng: np.random.Generator) -> Array:
    """Return (signals, samples, microphones) through one recorder: its colour, band and slips."""
    length, mics = waves.shape[1:]
    size = fft.next_fast_len(length, real=True)
    hertz = fft.rfftfreq(size, 1 / RATE)
    gains = colour(rng, size, 2.5) / np.sqrt(1 + (np.exp(rng.uniform(3, 5.3)) / (hertz + 1)) ** 4)
    top = rng.choice([3700, 5200, 7000, 7700, 9000], p=[0.05, 0.02, 0.08, 0.45, 0.4])
    gains *= np.clip((top - hertz) / 250 + 1, 1e-4, 1)
    spectra = fft.rfft(waves.swapaxes(1, 2), size) * gains.astype(np.float32)
    waves = fft.irfft(spectra, size)[..., :length].swapaxes(1, 2)
    if mics > 1 and rng.random() < 0.04:
        at = rng.integers(length)
        waves[:, at:, -1] = np.roll(waves[:, at:, -1], rng.integers(-100, 100), 1)
    return waves


def draw_voices(
    corpus: Corpus, cast: Array, count: int, at_once: bool, rng: np.random.Generator
) -> list[int]:
    """Return a voice's number for each source, or -1 for music or another sound."""
    lengths = np.minimum([len(corpus.readers[k]) for k in cast], 30 * RATE)
    alike = rng.random() < 0.6  # from one collection, at one speed
    if alike:
        lengths = lengths * ((cast < corpus.adults) == (rng.random() < 0.85))
    readers = rng.choice(cast, count, replace=False, p=lengths / lengths.sum()) * len(SPEEDS)
    voices = (
        readers + rng.choice(len(SPEEDS), 1 if alike else count, p=[0.12, 0.2, 0.36, 0.2, 0.12])
    ).tolist()
    if rng.random() < (0.25 if at_once else 0.05):
        band = count if at_once and rng.random() < 0.35 else 1
        voices[-band:] = [-1] * band
    return voices


def draw(
    corpus: Corpus,
    seed: int | tuple[int, ...],
    seconds: float,
    *,
    held_out: bool | None = None,
    together: float = 0.22,
    most_mics: int = 8,
) -> Truth:
    """Return a recording with about `seconds` of sound.

    held_out: which readers may speak, as for `Corpus.cast`.
    together: the chance that the sources sound all at once, and do not take turns.
    """
    rng, cast = np.random.default_rng(seed), corpus.cast(held_out)
    layout = str(rng.choice(LAYOUTS, p=_LAYOUT_SHARES))
    count = int(rng.choice([1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5]))
    mics = {
        "array": rng.choice([2, 2, 2, 2, 3, 4, 4, 6, 8]),
        "spread": rng.integers(2, 5),
        "mono": 1,
    }
    mics = min(int(mics.get(layout, 2)), most_mics)
    at_once = layout != "mono" and count > 1 and rng.random() < together * 1.4
    if layout == "close":
        count = mics = max(2, min(count, 4))
    elif at_once:
        count = min(count, mics + 2 * (rng.random() < 0.3), 4)
    still = rng.random() < (0.55 if at_once else 0.12)  # loudspeakers in a quiet room

    voices = draw_voices(corpus, cast, count, at_once, rng)
    dry = dry_sources(
        corpus, voices, min(seconds, rng.uniform(6, 20)) if at_once else seconds, at_once, rng
    )
    active, length = np.stack([active_steps(each) for each in dry], 1), dry.shape[1]

    room = draw_room(rng, layout, mics, count + (layout != "close"))
    routes = _routes(room, count, length, rng)
    if still or at_once or layout == "close":
        routes = [(room.seats[[k]], np.array([0, length])) for k in range(count)]
    sway = 0.0 if still else float(rng.choice([0.01, 0.02, 0.035, 0.05, 0.05, 0.07]))
    images = np.array([_image(d, room, *r, sway, rng) for d, r in zip(dry, routes, strict=True)])
    for k, image in enumerate(images):
        heard = image[: len(active) * STEP, k * (layout == "close")][np.repeat(active[:, k], STEP)]
        image *= 10 ** (rng.uniform(-12 if rng.random() < 0.15 else -6, 1) / 20) / heard.std()

    snr = rng.uniform(28, 55) if still else rng.uniform(15, 40) if layout == "close" else None
    snr = snr or (rng.triangular(0, 6, 28) if count == 1 else rng.triangular(5, 15, 40))
    background = _background(corpus, cast, room, length, rng) * 10 ** (-snr / 20)
    hiss = 10 ** (-max(snr, rng.uniform(25, 65)) / 20)
    background += hiss * rng.standard_normal(background.shape, np.float32)
    waves = recorded(np.concatenate([images, background[None]]), rng)
    waves *= rng.lognormal(0, 0.5 if layout in ("close", "spread") else 0.1, mics).astype("f")
    moving = tuple(len(route) > 1 for route, _ in routes)
    return Truth(
        waves.sum(0), waves[:-1], active, tuple(voices), layout, at_once, moving, sway, snr
    )
