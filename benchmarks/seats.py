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


_ROOMS = {
    "reverb-small1": 8, "reverb-medium1": 8, "reverb-large1": 8, "rwcp-e2a-line": 6,
    "rwcp-e2a-ring": 8, "rwcp-jr1-line": 6, "rwcp-jr1-ring": 8, "surrey-a": 2,
}  # fmt: skip
EVENTS = (("moves",), ("late",), ("moves", "late"), ("leaves", "late"), ("moves", "leaves"))


def drawn(seed: int, index: int, seconds: float = 120) -> tuple[np.ndarray, np.ndarray, tuple]:
    """Return a random conversation as `render` does, and what happens in it.

    It has 2 to 4 talkers and at least as many microphones, up to 6. Each event befalls another
    talker, in the middle half of the time. No seat is used twice.
    """
    random, events = np.random.default_rng([seed, index]), EVENTS[index % len(EVENTS)]
    talkers = int(random.integers(len(events) + 1, 5))
    count = min(6, talkers + int(random.choice([0, 0, 1, 2])))
    while True:
        room = str(random.choice(list(_ROOMS)))
        free = sorted(path.stem for path in (DATA / "rooms" / room).glob("*.flac"))
        free = random.permutation(free[:: 2 if room == "surrey-a" else 1]).tolist()
        if _ROOMS[room] >= count and len(free) >= talkers + ("moves" in events):
            break
    times = dict(zip(events, random.uniform(0.25, 0.75, len(events)) * seconds, strict=True))
    who = {event: k for k, event in enumerate(events)}
    spans, now, last = [[] for _ in range(talkers)], 0.0, None
    while now < seconds:
        away = [last, who["late"] if now < times.get("late", 0) else None]
        away.append(who["leaves"] if now > times.get("leaves", seconds) else None)
        new = [k for k in range(talkers) if k not in away and not spans[k]]
        last = random.choice(new or [k for k in range(talkers) if k not in away] or [last])
        end = now + 5 * random.lognormal(-0.2, 0.6)
        spans[last].append((now, end))
        now = max(now + 0.2, end + random.uniform(-0.8, 0.7))
    seats = [[(0, free.pop())] for _ in range(talkers)]
    if "moves" in events:
        seats[who["moves"]].append((times["moves"], free.pop()))
    mics = np.linspace(0, _ROOMS[room], count, endpoint=False).astype(int).tolist()
    voices = random.choice(len(readers()), talkers, replace=False).tolist()
    return *render(room, mics, seconds, voices, spans, seats, random.uniform(-45, -30)), events


def in_own_files(images: np.ndarray, sources: np.ndarray) -> bool:
    """Say whether each talker has a file of their own, which holds 90% of their seconds."""
    clean, out = (each.reshape(-1, RATE, each.shape[1]) for each in (images, sources))
    power, best, homes = np.square(clean).sum(1), (clean.mT @ out).argmax(2), set()
    for loudness, files in zip(power.T, best.T, strict=True):
        seconds = np.bincount(files[loudness > 0.05 * loudness.max()])
        if seconds.max() >= 0.9 * seconds.sum():
            homes.add(seconds.argmax())
    return len(homes) == images.shape[1]
