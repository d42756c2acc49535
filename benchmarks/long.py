"""Long recordings: time, memory and quality.

python benchmarks/long.py            people who move, come late or leave
python benchmarks/long.py MINUTES    the command on 48 kHz files of that length, which with their
                                     outputs take 50 MB a minute in the temporary folder
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile as sf
import soxr
from common import header, row
from seats import RATE, drawn, in_own_files, render, turns

import bss

FULL_RATE = 48000
SPAN = 10 * RATE
SECONDS, MOVE = 120, 60
ALWAYS = [(0, SECONDS)]
LINE, RING = ("rwcp-jr1-line", [1, 4]), ("rwcp-e2a-ring", [0, 2, 4, 6])
HALL, HEAD = ("reverb-medium1", [0, 4]), ("surrey-a", [0, 1])


def scene(place, voices, spans, *seats, seconds=SECONDS):
    """A pair of seats is a move from one to the other."""
    seats = [[(0, s)] if isinstance(s, str) else [(0, s[0]), (MOVE, s[1])] for s in seats]
    return render(*place, seconds, voices, spans, seats)


def talk(seed, talkers=2):
    return turns(talkers, SECONDS, 6, seed)


def errors(mix, images, sources):
    """Return each span's worst error in dB under the mixture, with one pairing for all spans."""
    paired = sources[:, (images.T @ sources / np.linalg.norm(sources, axis=0)).argmax(1)]
    wrong = np.square(paired - images).reshape(-1, SPAN, images.shape[1]).sum(1).max(1)
    return 10 * np.log10(np.square(mix[:, 0]).reshape(-1, SPAN).sum(1) / wrong)


def changing():
    print("\nError of the worst output, in dB under the mixture. Changes happen at 60 s.")
    header("Scene", "Talkers", "Files", "Before, worst span", "60 to 80 s", "After, worst span")
    for name, (mix, images) in {
        "Monologues": scene(HALL, [2, 3], [[(0, 60)], [(60, 120)]], "far_angla", "near_anglb"),
        "Late talker": scene(RING, [4, 5, 6], [*talk(1), [(60, 64)]], "az050", "az130", "az170"),
        "One moves, both talk": scene(LINE, [6, 7], [ALWAYS] * 2, "az050", ("az130", "az090")),
        "One moves": scene(HALL, [13, 15], talk(4), "near_angla", ("far_anglb", "near_anglb")),
        "One moves, 4 microphones": scene(RING, [8, 9], talk(2), "az050", ("az130", "az170")),
        "Both move": scene(HEAD, [10, 11], talk(3), ("az-60", "az+15"), ("az+60", "az-30")),
        "They trade seats": scene(LINE, [0, 4], talk(5), ("az050", "az130"), ("az130", "az050")),
    }.items():  # fmt: skip
        sources = bss.separate(mix, RATE).sources
        each = errors(mix, images, sources)
        row(
            name, images.shape[1], sources.shape[1], each[:6].min(), each[6:8].min(), each[8:].min()
        )


def conversations(count=12, seed=1):
    print(f"\n{count} random conversations, in which people move, come late or leave.")
    header(
        "Sources", "Each in a file of their own", "And no file more", "Worst talker, median dB",
        "Good verdicts on wrong files",
    )  # fmt: skip
    results = {"Counted": [], "Given": []}
    for index in range(count):
        mix, images, _ = drawn(seed, index)
        for name, given in zip(results, (None, images.shape[1]), strict=True):
            result = bss.separate(mix, RATE, given)
            own, paired = (
                in_own_files(images, result.sources),
                (images.T @ result.sources).argmax(1),
            )
            error = (result.sources[:, paired] - images).var(0) / images.var(0)
            exact = own and result.sources.shape[1] == images.shape[1]
            misled = not own and result.verdict.rating == "good"
            results[name].append((own, exact, misled, -10 * np.log10(error.max())))
    for name, each in results.items():
        *counts, worst = np.array(each).T
        own, exact, misled = (int(flags.sum()) for flags in counts)
        row(name, own, exact, np.median(worst), misled)


def widen(audio):
    """Return audio at the full rate, with copies of its band shifted up to fill the rest."""
    wide = soxr.resample(audio, RATE, FULL_RATE)
    carrier = np.tile(np.float32([1, -0.5, -0.5]), len(wide) // 3)[:, None]
    return wide + np.diff(wide, axis=0, prepend=wide[:1]) * carrier


def command(file, folder):
    """Return the seconds and peak megabytes of `bss separate`, and its estimates of the time."""
    start = time.perf_counter()
    # A small process in between, since a child's peak starts from its parent's.
    launch = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    program = Path(sys.executable).with_name("bss")
    arguments = [sys.executable, "-c", launch, program, "separate", file, "-o", folder, "--force"]
    with subprocess.Popen(arguments, stdout=-1, stderr=-1, text=True) as process:
        ends = [
            time.perf_counter() - start + 60 * int(left[1]) + int(left[2])
            for line in process.stderr
            if (left := re.search(r"(\d+):(\d+) left", line))
        ]
        peak = int(process.stdout.read()) / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return time.perf_counter() - start, peak, ends


def speed(minutes):
    seconds, names = round(60 * minutes), ("az050", "az090", "az110", "az130")
    spans, still = turns(2, seconds, 6, 0), [[(0, names[0])], [(0, names[2])]]
    moving = [[(at, names[at // 60 % 2]) for at in range(0, seconds, 60)], still[1]]
    header("48 kHz", "Minutes", "Seconds", "Peak MB", "Real time", "Foretold s", "Files", "dB")
    for name, seats, channels, length in [
        ("Stereo", still, 2, seconds // 10),
        ("Stereo", still, 2, seconds),
        ("Stereo, a move every minute", moving, 2, seconds),
        ("Mono", still, 1, seconds),
    ]:
        mix, images = render(*LINE, length, [0, 7], spans, seats)
        with tempfile.TemporaryDirectory() as folder:
            file, out = Path(folder, "long.wav"), Path(folder, "out")
            with sf.SoundFile(file, "w", FULL_RATE, channels, "PCM_24") as sound:
                for start in range(0, length, 600):
                    sound.write(widen(mix[start * RATE : (start + 600) * RATE, :channels]))
            os.sync()
            took, peak, ends = command(file, out)
            wide = (sf.read(path, dtype="float32")[0] for path in out.glob("source-*"))
            sources = np.stack([soxr.resample(each, FULL_RATE, RATE) for each in wide], 1)
        told = f"{min(ends):.0f} to {max(ends):.0f}" if ends else "-"
        error = (sources[:, (images.T @ sources).argmax(1)] - images).var(0)
        gain = np.mean(10 * np.log10((mix[:, :1] - images).var(0) / error))
        row(name, length / 60, took, peak, length / took, told, sources.shape[1], gain)


if __name__ == "__main__":
    if sys.argv[1:]:
        speed(float(sys.argv[1]))
    else:
        changing()
        conversations()
