"""Two recorders against one: what a late start, drift, another rate and a drop cost.

Run as `python benchmarks/recorders.py`. The hour-long part needs about 2 GB for its inputs.
"""

import tracemalloc
from itertools import combinations

import numpy as np
import soundfile as sf
import soxr
from common import DATA, header, row, timed, yardstick
from drawn import draw_people
from scipy.signal import coherence, oaconvolve

import bss
from bss.prepare.sync.alignment import synchronise
from bss.signal.base import blocks

scenes = yardstick("scenes")
RATE = scenes.RATE
NAMES = ["a.wav", "b.wav"]

# Seconds late, ppm fast, sample rate, samples dropped after 4 s
RECORDERS = {
    "0.3 s late, +150 ppm": (0.3, 150, RATE, 0),
    "5 s early, -200 ppm, 44.1 kHz": (-5, -200, 44100, 0),
    "20 ppm": (0, 20, RATE, 0),
    "60 s early, +80 ppm, drops 32 ms": (-60, 80, RATE, 512),
}


def recorded(channel: np.ndarray, late: float, ppm: float, rate: int, lost: int) -> np.ndarray:
    """Return a channel as another recorder would have it, with other talk before an early start."""
    channel = np.delete(channel, np.s_[4 * RATE : 4 * RATE + lost])[max(round(late * RATE), 0) :]
    other = sf.read(DATA / "sources" / "talker-226.flac")[0][::-1]
    before = np.resize(other - other.mean(), max(round(-late * RATE), 0))
    return soxr.resample(np.append(before, channel), RATE, rate * (1 + ppm * 1e-6), "VHQ")[:, None]


def pair_scenes() -> list[dict]:
    """Return the pair scenes, and some of them again with one talker after the other."""
    pairs = [scene for scene in scenes.load(DATA / "scenes.json") if scene["group"] == "pair"]
    turns = []
    for scene in pairs[::2]:
        half, (one, two) = scene["seconds"] / 2, scene["sources"]
        sources = [one | {"pauses": [[half, 99]]}, two | {"pauses": [[0, half]]}]
        turns.append(scene | {"name": scene["name"] + " in turn", "sources": sources})
    return pairs + turns


def gain(images: np.ndarray, mix: np.ndarray, sources: np.ndarray, skip: float = 0) -> float:
    """Return the SDR improvement after the first `skip` seconds."""
    start = int(skip * RATE)
    return scenes.improvement(images[start:], mix[start:], sources[start:]).mean()


def clips() -> None:
    print("SDR improvement in dB from one recorder, and its change with a second that is:")
    first, *others = RECORDERS
    columns = [first, "The same, from 0.8 s on", *others]
    header("Scene", "One recorder", *columns, "Worst drift error, ppm", "Time, ms")
    table = []
    for scene in pair_scenes():
        mix, images = scenes.render(scene, DATA)
        alone = bss.separate(mix, RATE, sources=2).sources
        changes, errors, times = [], [], []
        for late, ppm, rate, lost in RECORDERS.values():
            files = [mix[:, :1], recorded(mix[:, 1], late, ppm, rate, lost)]
            joined, seconds = timed(lambda: synchronise(files, [RATE, rate], NAMES))  # noqa: B023
            first_file = joined.signal[round(joined.lead_in * RATE) :][: len(mix)]
            sources = bss.separate(first_file, RATE, sources=2).sources
            # Until a late recorder starts, and the room's echo of that time ends, there is one.
            for skip in [0, late + 0.5] if late > 0 else [0]:
                changes.append(gain(images, mix, sources, skip) - gain(images, mix, alone, skip))
            errors.append(abs(joined.recorders[1].drift_ppm - ppm))
            times.append(seconds)
        table.append([gain(images, mix, alone), *changes, max(errors), 1000 * np.median(times)])
        row(scene["name"], *table[-1])
    row("Mean of the pair scenes", *np.mean(table[:8], axis=0))


def in_step() -> None:
    mixes = [scenes.render(scene, DATA)[0] for scene in scenes.load(DATA / "scenes.json")]
    mixes += [scenes.render(scene, DATA)[0] for scene in pair_scenes()[8:]]
    mixes.append(sf.read(DATA / "real" / "two-talkers-5-mics.flac")[0])
    for name in ("rss", "rsm2"):
        mixes.append(np.array([sf.read(DATA / "real" / f"{name}_m{m}.wav")[0] for m in "AB"]).T)
    untouched = 0
    for mix in mixes:
        count = mix.shape[1]
        joined = synchronise(np.hsplit(mix, count), [RATE] * count, ["file"] * count)
        untouched += np.array_equal(joined.signal[:], mix.astype(np.float32))
    print(f"\nRecordings in step, a file per channel, left untouched: {untouched} of {len(mixes)}")


def people(count: int = 36) -> None:
    """Split drawn scenes of people into two files, and compare what is reported with the truth."""
    cases = {  # seconds late, ppm in each half, samples dropped after a third
        "In step": (0, (0, 0), 0),
        "0.7 s late": (0.7, (0, 0), 0),
        "And 60 ppm fast": (0.7, (60, 60), 0),
        "20 ppm, then 60": (0.7, (20, 60), 0),
        "60 ppm, drops 4 ms": (0.7, (60, 60), 64),
        "60 ppm, drops 32 ms": (0.7, (60, 60), 512),
    }
    results: dict[str, list[tuple[bool, float]]] = {name: [] for name in cases}
    for scene in draw_people(count, 4242):
        mix = yardstick("people").render(scene, DATA).mix
        for name, (late, drifts, lost) in cases.items():
            kept = np.delete(mix[:, -1], np.arange(lost) + len(mix) // 3)
            halves = zip(np.array_split(kept[round(late * RATE) :], 2), drifts, strict=True)
            if drifts[0] == drifts[1]:
                halves = zip([kept[round(late * RATE) :]], drifts, strict=False)
            parts = [soxr.resample(part, RATE, RATE * (1 + ppm * 1e-6)) for part, ppm in halves]
            files = [mix[:, :1], np.concatenate(parts)[:, None]]
            second = synchronise(files, [RATE] * 2, NAMES).recorders[1]
            slip = abs(second.drift_ppm - np.mean(drifts)) * len(mix) / RATE
            right = len(second.drops) == bool(lost) and slip <= 300 * any(drifts)
            results[name].append((right, slip))
    print(
        "\nPeople who sway and take turns. Right: the true drops, and no drift where there is none."
    )
    header("Second recorder", "Right", "Median slip over the scene, µs", "Worst")
    for name, rows in results.items():
        right, slips = np.transpose(rows)
        row(name, f"{right.sum():.0f} of {count}", np.median(slips), slips.max())


def phones() -> None:
    header("Real phones", "Coherence from 0.1 to 4 kHz, before", "After")
    for folder in ("two-phones", "three-phones"):
        signals, rates = zip(*map(sf.read, sorted((DATA / "real" / folder).iterdir())), strict=True)
        rate, span = rates[0], slice(rates[0], 16 * rates[0])
        before = np.array([signal[span] for signal in signals])
        after = synchronise(signals, rates, ["file"] * len(rates)).signal[span].T
        for pair in map(list, combinations(range(len(rates)), 2)):
            spectra = [
                coherence(*each[pair], rate, nperseg=rate // 4)[1] for each in (before, after)
            ]
            row(f"{folder} {pair}", *(f"{each[25:1000].mean():.3f}" for each in spectra))


def hour() -> None:
    rng, length, at = np.random.default_rng(0), 3600 * RATE, 0
    seats = [sf.read(path, dtype="float32")[0] for path in sorted(DATA.glob("rooms/*e2a-ring/*"))]
    mix = 1e-4 * rng.standard_normal((2, length), np.float32)
    for path in sorted(DATA.glob("speech/train/**/*.flac")):
        speech = sf.read(path, dtype="float32")[0]
        image = oaconvolve(speech[None] - speech.mean(), seats[rng.integers(3)].T[[0, 4]], axes=1)
        mix[:, at : at + image.shape[1]] += image[:, : length - at]
        if (at := at + int(len(speech) * rng.uniform(0.7, 1.1))) >= length:
            break
    first = soxr.resample(mix[0], RATE, 48000)[:, None]
    second = soxr.resample(mix[1, 200 * RATE :], RATE, 48000 * (1 + 173.3e-6))[:, None]
    joined, seconds = timed(lambda: synchronise([first, second], [48000] * 2, NAMES))
    reading = timed(lambda: sum(map(len, blocks(joined.signal))))[1]
    tracemalloc.start()
    synchronise([first, second], [48000] * 2, NAMES)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    print("\nAn hour at 48 kHz, the second recorder 200 s late and 173.3 ppm fast:")
    header("Drift error, ppm", "Measuring, s", "Reading it all, s", "Peak memory, MB")
    row(f"{abs(joined.recorders[1].drift_ppm - 173.3):.4f}", seconds, reading, peak)


if __name__ == "__main__":
    clips()
    in_step()
    people()
    phones()
    hour()
