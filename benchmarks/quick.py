"""A check that needs only a clone: the shipped voices in simulated rooms, beside FastMNMF2.

bss gets no option, and the peer is told the number of talkers. The voices are synthetic and the
mixer is the one that the networks were trained with, so the measured rooms are the harder test.
"""

from functools import partial

import numpy as np
import peers
from common import geometric_mean, header, row, timed
from scipy.signal import lfilter

import bss
from bss.recordings import voices

VOICES, RATE = voices()
FAN = lfilter([1], [1, -0.9], np.random.default_rng(0).standard_normal(10 * RATE))
PEOPLE = {"sway": 0.05, "noise": FAN, "snr": 15}
SCENES = {
    "Two in turns, 2 microphones": (2, {"mics": 2, "take_turns": True, **PEOPLE}),
    "Three in turns, 2 microphones": (3, {"mics": 2, "take_turns": True, **PEOPLE}),
    "Three in turns, 4 microphones": (3, {"mics": 4, "take_turns": True, **PEOPLE}),
    "Two at once, 3 microphones": (2, {"mics": 3, **PEOPLE}),
    "Two loudspeakers, 2 microphones": (2, {"mics": 2, "snr": 50}),
}


def gain(made, estimates: np.ndarray) -> float:
    """Return the mean SDR improvement. A talker with no output gains nothing."""
    scores = bss.compare(made.references, estimates, mixture=made.mixture).sources
    return float(np.mean([score.sdr_improvement or 0 for score in scores]))


if __name__ == "__main__":
    header("Scene", "Files", "bss dB", "Peer dB", "bss s", "Peer s", "Times as fast")
    rows = []
    for seed, (name, (count, options)) in enumerate(SCENES.items(), 100):
        made = bss.mix(VOICES[:, :count], RATE, rt60=0.4, seed=seed, **options)
        result, time = timed(partial(bss.separate, made.mixture, RATE), 3)
        other, peer_time = timed(partial(peers.separate, made.mixture, "fastmnmf2", count))
        rows.append((gain(made, result.sources), gain(made, other), time, peer_time))
        row(name, len(result.outputs), *rows[-1], peer_time / time)
    row("all", "", *np.mean(rows, 0), geometric_mean(each[3] / each[2] for each in rows))
