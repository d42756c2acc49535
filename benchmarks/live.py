"""Live separation: quality, time to settle and CPU.

--drawn N   also score N unseen interviews and parties
--soak MIN  only run `bss live` through the virtual devices, in real time
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import cast
import numpy as np
import psutil
import soundfile as sf
from common import DATA, header, row, yardstick
from scipy.optimize import linear_sum_assignment

from bss import LiveSeparator
from bss.signal.resample import resample

scenes = yardstick("scenes")
RATE = scenes.RATE
STANDARD = scenes.load(DATA / "scenes.json")
RIG = Path(__file__).resolve().parents[1] / "tests" / "virtual-audio"
WINDOW, STEP = 2.0, 0.5  # seconds, of the scores that follow the settling


def stream(mix: np.ndarray, rate: int = RATE) -> tuple[np.ndarray, float]:
    """Return the sources of 16 ms blocks, aligned with the input, and the share of a core used."""
    live, size = LiveSeparator(mix.shape[1], rate), round(0.016 * rate)
    padded = np.pad(mix, ((0, live.delay), (0, 0)))
    start = time.process_time()
    blocks = [live.process(padded[n : n + size]) for n in range(0, len(padded), size)]
    return np.concatenate(blocks)[live.delay :], (time.process_time() - start) * rate / len(mix)


def span(start: float, stop: float, *signals: np.ndarray) -> list[np.ndarray]:
    return [signal[int(start * RATE) : int(stop * RATE)] for signal in signals]


def with_a_move(scene: dict) -> tuple[np.ndarray, np.ndarray]:
    """Return 20 s of a scene, then 20 s with its first talker at the next free place."""
    places = sorted(path.stem for path in (DATA / "rooms" / scene["room"]).glob("*.flac"))
    first, second = scene["sources"]
    at = places.index(first["at"])
    free = next(place for place in places[at + 1 :] + places[:at] if place != second["at"])
    moved = scene | {"seconds": 40, "sources": [first | {"at": free}, second]}
    before = scenes.render(scene | {"seconds": 20}, DATA)
    after = span(20, 40, *scenes.render(moved, DATA))
    gain = before[0].std() / after[0].std()
    mix, images = (np.concatenate([a, gain * b]) for a, b in zip(before, after, strict=True))
    return mix, images


def gain_in_place(images: np.ndarray, mix: np.ndarray, out: np.ndarray) -> float:
    """Return the SDR improvement with no new pairing; NaN unless both sources sound throughout."""
    power = np.square(images).reshape(2, -1, 2).mean(1)
    if power.min() < 1e-3 * power.max():
        return np.nan
    own = np.diag(scenes.sdr_matrix(images, out))
    return float(np.mean(own - scenes.sdr_matrix(images, mix[:, :1])[:, 0]))


def settling(shortfall: np.ndarray) -> float:
    """Return the middle of the first window from which a mean shortfall stays within 3 dB."""
    return (np.flatnonzero(shortfall > 3).max(initial=-1) + 1) * STEP + WINDOW / 2


def pairs(chosen: list[dict]) -> None:
    header("Scene", "dB, 10 to 20 s", "dB, 10 to 20 s after a move", "Cores")
    finals, curves = [], []
    for scene in chosen:
        mix, images = with_a_move(scene)
        out, cores = stream(mix)
        pairing = linear_sum_assignment(-scenes.sdr_matrix(*span(10, 20, images, out)))[1]
        signals = images, mix, out[:, pairing]
        finals.append([*(gain_in_place(*span(t, t + 10, *signals)) for t in (10, 30)), cores])
        starts = np.add.outer([0, 20], np.arange(0, 14, STEP))
        curves.append([[gain_in_place(*span(t, t + WINDOW, *signals)) for t in s] for s in starts])
        row(scene["name"], *finals[-1])
    row("mean", *np.mean(finals, 0))

    shortfall = np.nanmean(np.array(finals)[:, :2, None] - curves, 0)
    header("dB short of that, at", *(f"{t} s" for t in range(1, 13)), "Within 3 dB after, s")
    for name, curve in zip(("the start", "a move"), shortfall, strict=True):
        row(name, *curve[:24:2], settling(curve))


def others(chosen: list[dict], rate: int) -> None:
    header(f"Scene at {rate // 1000} kHz", "Sources", "Microphones", "dB, 10 to 20 s", "Cores")
    figures = []
    for scene in chosen:
        mix, images = scenes.render(scene | {"seconds": 20}, DATA)
        fast = resample(mix, RATE, rate)
        if rate > RATE:  # real microphones are never empty above 8 kHz
            fast += 1e-3 * fast.std() * np.random.default_rng(0).standard_normal(fast.shape)
        out, cores = stream(fast, rate)
        gain = scenes.improvement(*span(10, 20, images, mix, resample(out, rate, RATE))).mean()
        figures.append((gain, cores))
        row(scene["name"], images.shape[1], mix.shape[1], gain, cores)
    row("mean", "", "", *np.mean(figures, 0))


def _after_speech(active: np.ndarray, since: float) -> float:
    """Return when each of (frames, talkers) has spoken for 5 s since some time."""
    spoken = np.cumsum(active[round(100 * since) :], 0).min(1)
    return since + np.searchsorted(spoken, 500) / 100


def _reseated(recipe: dict) -> dict:
    first, second = recipe["talkers"]
    seats = sorted(path.stem for path in (DATA / "rooms" / recipe["room"]).glob("*.flac"))
    free = [seat for seat in seats if seat not in (first["at"], second["at"])]
    return recipe | {"talkers": [first | {"at": free[len(free) // 2]}, second]}


def people(recipes: list[dict]) -> None:
    """Score interviews, and parties of 20 s. Settling is scored for 8 s from 5 s of speech on."""
    header(
        "People", "Scenes", "dB, second half", "From the start", "After a change of seat", "Cores"
    )
    interviews, parties = [], []
    for recipe, scene in cast.rendered(recipes, "interview"):
        out, cores = stream(scene.mix)
        seconds, start = len(out) / RATE, _after_speech(scene.active, 0)
        spans = (seconds / 2, seconds), (start, start + 8)
        gains = [heard_gain(*span(*each, scene.talkers, scene.mix, out)) for each in spans]
        ((_, moved),) = cast.rendered([_reseated(recipe)])
        cut, start = 20 * RATE, _after_speech(scene.active[:, :1], 20)
        mix = np.vstack([scene.mix[:cut], moved.mix[cut : round((start + 8) * RATE)]])
        gains.append(heard_gain(*span(start, start + 8, moved.talkers, mix, stream(mix)[0])))
        interviews.append((*gains, cores))
    row("interview", len(interviews), *np.mean(interviews, 0))
    longer = [r | {"talkers": [t | {"seconds": 20} for t in r["talkers"]]} for r in recipes]
    for _, scene in cast.rendered(longer, "party"):
        out, cores = stream(scene.mix)
        signals = scene.talkers, scene.mix, out
        parties.append([*(heard_gain(*span(*s, *signals)) for s in ((10, 20), (5, 13))), cores])
    row("party", len(parties), *np.mean(parties, 0)[:2], "", np.mean(parties, 0)[2])


def heard_gain(images: np.ndarray, mix: np.ndarray, out: np.ndarray) -> float:
    """Return the mean SDR improvement of the talkers who are heard in a stretch."""
    heard = images[:, images.var(0) > 0.01 * images.var(0).max()]
    return scenes.improvement(heard, mix, out[:, out.any(0)]).mean()


def wrong_samples(recording: np.ndarray, sent: np.ndarray) -> int:
    """Count the samples of `sent` that are missing from the recording, or changed in it."""
    # Both begin with silence, for as long as their programs took to start.
    recording, sent = (each[(np.abs(each) > 1e-3).any(1).argmax() :] for each in (recording, sent))
    kept = recording[: len(sent)]
    return int((kept != sent[: len(kept)]).any(1).sum()) + len(sent) - len(kept)


def soak(minutes: float) -> None:
    seconds = round(60 * minutes)
    mix, images = scenes.render(STANDARD[0] | {"seconds": seconds}, DATA)
    mix = (mix / 2).astype(np.float32)  # no source may pass full scale and be turned down
    with tempfile.TemporaryDirectory() as name:
        mic, speaker, out = (Path(name, each) for each in ("mic.wav", "speaker.wav", "out"))
        sf.write(mic, mix, RATE, "FLOAT")
        command = [sys.executable, RIG, "--mic", mic, "--speaker", speaker, "--"]
        command += [sys.executable, "-c", "from bss.cli import main; main()", "live", "--json"]
        command += ["--rate", RATE, "--seconds", seconds + 5, "--listen", 1, "-o", out]
        rig = psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE)
        memory = []
        while rig.poll() is None:
            time.sleep(1)
            with suppress(psutil.NoSuchProcess):
                memory.append(max((each.memory_info().rss for each in rig.children()), default=0))
        if rig.returncode:
            sys.exit("The run failed.")
        report = json.load(rig.stdout)
        captured, *sources, heard = (
            sf.read(path, dtype="float32", always_2d=True)[0]
            for path in (*report["files"], speaker)
        )
    header(f"{minutes:g} minutes through the virtual devices", "")
    row("Captured samples that differ from the input", wrong_samples(captured, mix))
    row("Played samples that differ from the source", wrong_samples(heard, sources[0]))
    row("Overflows and gaps reported", f"{report['overflows']} and {report['gaps']}")
    row("Samples lost by the clock", round(report["lost"] * RATE))
    separated = np.hstack(sources)[captured.any(1).argmax() :]
    last = span(seconds - 10, seconds, images, mix, separated)
    row("SDR improvement in the last 10 s, dB", scenes.improvement(*last).mean())
    fifths = np.array_split(np.array(memory) / 1e6, 5)
    row("Peak memory in each fifth, MB", ", ".join(f"{part.max():.0f}" for part in fifths))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--drawn", type=int, default=0)
    parser.add_argument("--soak", type=float)
    options = parser.parse_args()
    if options.soak:
        soak(options.soak)
    else:
        stream(scenes.render(STANDARD[0] | {"seconds": 2}, DATA)[0])  # compiling is not timed
        people(cast.STANDARD)
        pairs([scene for scene in STANDARD if scene["group"] == "pair"])
        four = [scene for scene in STANDARD if len(scene.get("mics", ())) == 4]
        others(four[:2], 3 * RATE)
        if options.drawn:
            people(cast.UNSEEN[: 6 * options.drawn])
