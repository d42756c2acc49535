"""Does a simulated talker sway like the yardstick's, and what does a long `bss mix` cost?

With no argument it answers the first; with lengths in minutes, the second.
"""

import json
import os
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import soundfile as sf
from common import DATA, header, row, yardstick

import bss
from bss.recordings import voices
from bss.signal.resample import resample

RATE = 16000
EDGES = (200, 500, 1000, 2000, 4000, 7000)
WAYS = {
    "Matrix": "",
    "Matrix, noise and images": "--snr 30 --images images",
    "Room": "--rt60 0.3",
    "Room, noise and images": "--rt60 0.3 --snr 30 --images images",
    "Conversation": "--sway 0.05 --noise 0.wav --take-turns",
}


def cancellation(image: np.ndarray) -> np.ndarray:
    """Return by how many dB in each band the best fixed filter on one channel cancels the other."""
    from scipy.signal import csd  # here, since a child's peak memory starts from its parent's

    hertz, cross = csd(image.T[:, None], image.T, RATE, nperseg=8192)
    power = cross[1, 1].real
    left = power - np.abs(cross[0, 1]) ** 2 / cross[0, 0].real
    bands = [(low <= hertz) & (hertz < high) for low, high in pairwise(EDGES)]
    return 10 * np.log10([power[band].sum() / left[band].sum() for band in bands])


def sway() -> None:
    people, talkers = yardstick("people"), []
    for scene in json.loads((DATA / "people.json").read_text()):
        if "room" in scene and len(scene["mics"]) > 1:
            talker = scene["talkers"][0]
            dry = sf.read(DATA / "sources" / f"{talker['audio']}.flac")[0][: 20 * RATE]
            response = sf.read(DATA / "rooms" / scene["room"] / f"{talker['at']}.flac")[0]
            talkers.append((dry, response[:, scene["mics"][:2]]))
    header(f"Sway of {len(talkers)} talkers", *(f"{a}-{b} Hz" for a, b in pairwise(EDGES)))
    for metres in 0, 0.02, 0.05:
        ours, theirs = [], []
        for seed, (dry, response) in enumerate(talkers * (3 if metres else 1)):
            mixed = bss.mix(dry, RATE, responses=[response], sway=metres, seed=seed)
            ours.append(cancellation(mixed.mixture))
            image = people.sway(dry, response, metres, np.random.default_rng(seed))
            theirs.append(cancellation(image))
        row(f"{metres} m, bss", *np.mean(ours, axis=0))
        row(f"{metres} m, yardstick", *np.mean(theirs, axis=0))


def cost(minutes: int) -> None:
    dry, rate = voices()
    header(f"4 sources of {minutes} min at 48 kHz on 4 microphones", "Processor seconds", "Peak MB")
    with tempfile.TemporaryDirectory() as folder:
        names = [f"{k}.wav" for k in range(4)]
        for k, name in enumerate(names):
            voice = np.roll(resample(dry[:, k % 3], rate, 48000), 48000 * k)[: 12 * 48000] / 8
            with sf.SoundFile(Path(folder, name), "w", 48000, 1) as file:
                for _ in range(5 * minutes):
                    file.write(voice)
        for way, options in WAYS.items():
            command = [sys.executable, "-c", "from bss.cli import main; main()", "mix", *names]
            command += ["-o", "mix.wav", "--force", *options.split()]
            child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit(f"{way} failed.")
            row(way, usage.ru_utime + usage.ru_stime, round(usage.ru_maxrss / 1000))


if __name__ == "__main__":
    for minutes in map(int, sys.argv[1:]):
        cost(minutes)
    if not sys.argv[1:]:
        sway()
