"""Still sources in rooms. `python rooms.py [PART...]` runs some of the parts named at the end."""

import copy
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import peers
import soundfile as sf
import soxr
from common import DATA, geometric_mean, header, row, run_parts, timed, yardstick
from drawn import draw

import bss

scenes = yardstick("scenes")
RATE = scenes.RATE
STANDARD = scenes.load(DATA / "scenes.json")
UNSEEN = partial(draw, 30, seed=2027)  # seeds 1 to 3 were used for tuning, and this one never


def rendered(chosen):
    for scene in chosen:
        yield scene, *scenes.render(scene, DATA)


def gain(images, mix, estimates):
    return scenes.improvement(images, mix, estimates).mean()


def side_by_side(chosen, ours, theirs):
    """Print each scene's SDR improvement and time for us and for a peer, then each group's."""
    header("Scene", "bss dB", "Peer dB", "bss s", "Peer s", "Times as fast")
    groups = defaultdict(list)
    for scene, mix, images in rendered(chosen):
        count = images.shape[1]
        result, time = timed(partial(ours, mix, RATE, count), 3)
        other, peer_time = timed(partial(peers.separate, mix, theirs, count))
        cells = gain(images, mix, result.sources), gain(images, mix, other), time, peer_time
        row(scene["name"], *cells, peer_time / time)
        groups[scene["group"]].append(cells)
    for name, rows in [*groups.items(), ("all", [r for each in groups.values() for r in each])]:
        row(f"**{name}**", *np.mean(rows, 0), geometric_mean(r[3] / r[2] for r in rows))


def default():
    """The default method beside FastMNMF2."""
    side_by_side(STANDARD, bss.separate, "fastmnmf2")


def classic():
    """AuxIVA and ILRMA beside pyroomacoustics' own."""
    chosen = [scene for scene in STANDARD if scene["group"] in ("pair", "square")]
    for method in ("auxiva", "ilrma"):
        print(f"\n{method}")
        ours = partial(bss.separate, method=method, iterations=50, window=0.256)
        side_by_side(chosen, ours, method)


def unseen():
    """Thirty more scenes, on which nothing was tuned."""
    header("Group", "Scenes", "Mean dB", "Worst scene dB", "Worst source dB")
    groups = defaultdict(list)
    for scene, mix, images in rendered(UNSEEN()):
        result = bss.separate(mix, RATE, images.shape[1])
        groups[scene["group"]].append(scenes.improvement(images, mix, result.sources))
    for name, gains in groups.items():
        means = [each.mean() for each in gains]
        row(name, len(gains), np.mean(means), min(means), min(map(min, gains)))


def counting():
    """How often the number of sources is found, with none given."""
    header("Scenes", "Right", "Too many", "Too few")
    for name, chosen in (("Standard", STANDARD), ("Unseen", UNSEEN())):
        chosen = [scene for scene in chosen if scene["group"] != "crowd"]
        alone = [scene | {"sources": scene["sources"][:1]} for scene in chosen]
        for label, each in ((name, chosen), (f"{name}, first talker alone", alone)):
            miss = np.array(
                [
                    len(bss.separate(mix, RATE).outputs) - images.shape[1]
                    for _, mix, images in rendered(each)
                ]
            )
            row(label, f"{sum(miss == 0)} of {len(miss)}", sum(miss > 0), sum(miss < 0))


def _early(scene, images):
    """Return each source's direct sound and first 50 ms of echoes, at its image's level."""
    with tempfile.TemporaryDirectory() as folder:
        cut = copy.deepcopy(scene) | {"room": folder}
        for source in scene["sources"]:
            response = sf.read(DATA / "rooms" / scene["room"] / f"{source['at']}.flac")[0]
            end = np.abs(response[:, scene["mics"][0]]).argmax() + RATE // 20
            sf.write(f"{folder}/{source['at']}.flac", response[:end], RATE, "PCM_24")
        early = scenes.render(cut, DATA)[1]
    return early * np.vecdot(early.T, images.T) / np.vecdot(early.T, early.T)


def dereverb():
    """SDR improvement against the direct sound plus 50 ms."""
    header("Group", "Default dB", "With dereverb dB", "True images dB")
    groups = defaultdict(list)
    for scene, mix, images in rendered(STANDARD):
        early, count = _early(scene, images), images.shape[1]
        wet, dry = (bss.separate(mix, RATE, count, dereverb=on).sources for on in (False, True))
        groups[scene["group"]].append([gain(early, mix, each) for each in (wet, dry, images)])
    for name, rows in groups.items():
        row(name, *np.mean(rows, 0))


def _full_band(voice, rate):
    """Return a voice at a high rate, with its top octave mirrored up to fill the band."""
    wide = soxr.resample(voice, RATE, rate)
    treble = np.diff(wide, 2, prepend=[0, 0]) * (rate / RATE) ** 2
    phase = 2 * np.pi * np.arange(len(wide)) / rate
    return wide + treble * (0.5 * np.cos(14000 * phase) + 0.2 * np.cos(17000 * phase))


def rates():
    """The same scenes at 16, 44.1 and 48 kHz."""
    header("Scenes", "Rate", "dB", "At 16 kHz dB", "Worst loss dB", "Time over 16 kHz")
    talkers = [sf.read(path, 10 * RATE)[0] for path in sorted(DATA.glob("sources/talker-*"))]

    for rate in (44100, 48000):
        up, down = partial(soxr.resample, in_rate=RATE, out_rate=rate), (rate, RATE)
        measured = [(up(mix), up(images)) for _, mix, images in rendered(STANDARD)]
        simulated = []
        for seed, (count, mics) in enumerate([(2, 2), (2, 2), (3, 3), (2, 4), (3, 2)]):
            voices = [_full_band(voice, rate) for voice in talkers[seed : seed + count]]
            made = bss.mix(voices, rate, mics=mics, rt60=0.3, snr=50, seed=seed)
            simulated.append((made.mixture, made.references))
        for name, cases in (("Standard, resampled", measured), ("Simulated, full band", simulated)):
            results = []
            for mix, images in cases:
                count, narrow = images.shape[1], soxr.resample(mix, *down)
                high, time = timed(partial(bss.separate, mix, rate, count), 2)
                low, base = timed(partial(bss.separate, narrow, RATE, count), 2)
                low_gain = gain(soxr.resample(images, *down), narrow, low.sources)
                results.append((gain(images, mix, high.sources), low_gain, time / base))
            high, low, ratio = np.transpose(results)
            row(name, rate, high.mean(), low.mean(), max(low - high), geometric_mean(ratio))


def process():
    """The whole command on a 10 s stereo clip, beside a script that runs AuxIVA."""
    header("Command", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        clip = f"{folder}/mix.wav"
        sf.write(clip, scenes.render(STANDARD[0], DATA)[0], RATE)
        ours = [Path(sys.executable).with_name("bss")]
        for name, command in {
            "bss --help": [*ours, "--help"],
            "bss separate": [*ours, "separate", clip, "-o", folder, "--force"],
            "pyroomacoustics AuxIVA": [sys.executable, peers.__file__, clip, folder],
        }.items():
            row(
                name, timed(partial(subprocess.run, command, check=True, capture_output=True), 5)[1]
            )


if __name__ == "__main__":
    run_parts(default, classic, unseen, counting, dereverb, rates, process)
