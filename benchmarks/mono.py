"""One microphone. `python mono.py [PART...]` runs some of the parts."""

import numpy as np
import peers
import soundfile as sf
from cast import RATE, STANDARD, UNSEEN, diarization_error, people, rendered
from common import DATA, header, row, run_parts
from noisereduce import reduce_noise

import bss

SETS = {"Standard": STANDARD, "Unseen": UNSEEN}


def interviews():
    """The first microphone of the interviews."""
    header("Scenes", "dB", "Count right")
    for name, recipes in SETS.items():
        gains, right = [], []
        for _, scene in rendered(recipes, "interview"):
            sources = bss.separate(scene.mix[:, 0], RATE).sources
            gains.append(people.improvement(scene, sources).mean())
            right.append(sources.shape == scene.talkers.shape)
        row(name, np.mean(gains), f"{sum(right)} of {len(right)}")


def noise():
    """The first microphone of one talker in noise, beside noisereduce in its two modes."""
    header("Scenes", "bss dB", "noisereduce dB", "Stationary noisereduce dB")
    for name, recipes in SETS.items():
        gains = []
        for _, scene in rendered(recipes, "alone"):
            audio = scene.mix[:, 0]
            outputs = [bss.separate(audio, RATE).sources]
            outputs += [reduce_noise(audio, RATE, stationary)[:, None] for stationary in (0, 1)]
            gains.append([people.improvement(scene, each)[0] for each in outputs])
        row(name, *np.mean(gains, 0))


def meetings():
    """Diarization error on real meetings, beside Resemblyzer, which is told the count."""
    header("Recording", "Talkers", "Files", "bss %", "Resemblyzer %")
    errors = []
    for path in sorted((DATA / "mono").glob("*.flac")):
        audio, rate = sf.read(path)
        active = people.read_rttm(path.with_suffix(".rttm"), 100 * len(audio) // rate)
        ours = [output.turns for output in bss.separate(audio, rate).outputs]
        theirs = peers.diarize(audio, active.shape[1])
        errors.append([diarization_error(active, each) for each in (ours, theirs)])
        row(path.stem, active.shape[1], len(ours), *errors[-1])
    row("mean", "", "", *np.mean(errors, 0))


if __name__ == "__main__":
    run_parts(interviews, noise, meetings)
