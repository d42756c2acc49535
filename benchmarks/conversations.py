"""Long conversations in measured rooms, for benchmarks/long.py."""

from collections import defaultdict
from functools import cache

import numpy as np
import soundfile as sf
from common import DATA
from scipy.signal import oaconvolve

RATE = 16000
Seats = list[tuple[float, str]]  # from when a talker sits where


@cache
def readers() -> list[np.ndarray]:
    """Return the speech of each reader who has about two minutes of it."""
    files = defaultdict(list)
    for path in sorted((DATA / "speech" / "train").glob("*.flac")):
        files[path.name.split("-")[0]].append(path)
    return [
        np.concatenate([sf.read(path, dtype="float32")[0] for path in paths])
        for paths in files.values()
        if len(paths) > 5
    ]


def turns(talkers: int, seconds: float, typical: float, seed: int) -> list[list[tuple]]:
    """Return when each talker speaks: in turns of about `typical` seconds that barely overlap."""
    random, spans, now, who = np.random.default_rng(seed), [[] for _ in range(talkers)], 0.0, 0
    while now < seconds:
        end = now + typical * random.lognormal(-0.2, 0.6)
        spans[who].append((now, end))
        now = max(now + 0.2, end + random.uniform(-0.5, 0.7))
        who = (who + random.integers(1, talkers)) % talkers
    return spans


def response(room: str, seat: str, mics: list[int]) -> np.ndarray:
    taps = sf.read(DATA / "rooms" / room / f"{seat}.flac", dtype="float32")[0][:, mics]
    return taps / np.linalg.norm(taps[:, 0])


def render(
    room: str,
    mics: list[int],
    seconds: float,
    voices: list[int],
    spans: list[list[tuple]],
    seats: list[Seats],
    noise_db: float = -45,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mixture and each talker at the first microphone.

    A reader's speech runs on from turn to turn, and repeats only once it is used up.
    """
    length, images = int(seconds * RATE), []
    mix = np.random.default_rng(0).standard_normal((length, len(mics)), np.float32)
    mix *= 0.03 * 10 ** (noise_db / 20)
    for voice, spoken, places in zip(voices, spans, seats, strict=True):
        speaking, dry = np.zeros(length, bool), np.zeros(length, np.float32)
        for start, stop in spoken:
            speaking[int(start * RATE) : int(stop * RATE)] = True
        speech = readers()[voice]
        dry[speaking] = np.resize(speech, speaking.sum()) * (0.03 / speech.std())
        image, edges = np.zeros_like(mix), [int(since * RATE) for since, _ in places]
        for start, stop, (_, seat) in zip(edges, [*edges[1:], length], places, strict=True):
            wet = oaconvolve(dry[start:stop, None], response(room, seat, mics), axes=0)
            image[start : start + len(wet)] += wet[: length - start]
        mix += image
        images.append(image[:, 0])
    return mix, np.stack(images, 1)
