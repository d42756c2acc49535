"""What grid.py times: each job by our API, by our command and by the nearest peer.

`python jobs.py NAME ROLE` runs one in the current folder, which holds its inputs. Imports stand
inside the functions, so that each pays for its own.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import soundfile as sf


def read(name):
    return sf.read(f"{name}.wav", dtype="float32", always_2d=True)


def make_inputs(seconds, rate, channels):
    """Write two talkers whom no separator was tuned on, mixed in a simulated room and by gains."""
    import soxr
    from common import DATA

    def talker(part):
        clips = sorted(DATA.glob("speech/train/**/*.flac"))[part::40]
        parts = [soxr.resample(*sf.read(path), rate) for path in clips]
        audio = np.concatenate([(each - each.mean()) / each.std() for each in parts])
        return np.resize(audio, seconds * rate) / 20

    dry = np.column_stack([talker(3), talker(22)])
    room = bss().mix(dry, rate, mics=channels, rt60=0.3, snr=40, seed=7)
    files = {
        "dry/a": dry[:, 0],
        "dry/b": dry[:, 1],
        "folder/room": room.mixture,
        "room": room.mixture,
        "matrix": bss().mix(dry, rate, mics=channels, snr=60).mixture,
        "references": room.references,
        "estimates": room.references @ [[1, 0.1], [0.1, 1]] + 0.1 * room.mixture[:, [1]],
        "first": room.mixture[:, 0],
        "late": soxr.resample(room.mixture[rate // 4 :, 1], rate, rate * (1 + 1e-4)),
    }
    for name, audio in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        sf.write(f"{name}.wav", audio, rate, "FLOAT")
    Path("a.bss").write_bytes(bss().encode(dry[:, :1], rate))
    codec2_encode()


def bss():
    return import_module("bss")


def auxiva():
    import peers

    audio, rate = read("room")
    peers.separate(audio, "auxiva", 2, size=1 << round(np.log2(0.256 * rate)))


def again():
    result = bss().separate(*read("room"))
    result.images()
    result.apply(*read("room"))


def fastica():
    options = {"whiten_solver": "eigh", "random_state": 0}
    import_module("sklearn.decomposition").FastICA(2, **options).fit_transform(read("matrix")[0])


def correlate():
    from scipy import signal

    signal.correlate(read("first")[0], read("late")[0], method="fft").argmax()


def synchronise():
    (first, rate), (late, _) = read("first"), read("late")
    bss().synchronise([first, late], [rate, rate], ["first", "late"])


def mix():
    (a, rate), (b, _) = read("dry/a"), read("dry/b")
    bss().mix([a, b], rate, mics=sf.info("room.wav").channels, rt60=0.3)


def shoebox():
    import pyroomacoustics as pra

    (a, rate), (b, _) = read("dry/a"), read("dry/b")
    absorption, order = pra.inverse_sabine(0.3, [6, 5, 3])
    room = pra.ShoeBox([6, 5, 3], rate, materials=pra.Material(absorption), max_order=order)
    room.add_source([2, 3.5, 1.5], a[:, 0]).add_source([4, 3.5, 1.5], b[:, 0])
    places = [[2.5 + 0.08 * m, 2.5, 1.2] for m in range(sf.info("room.wav").channels)]
    room.add_microphone_array(np.transpose(places)).simulate()


def compare():
    (references, rate), (estimates, _) = read("references"), read("estimates")
    return bss().compare(references, estimates, rate)


def bss_eval():
    import fast_bss_eval

    fast_bss_eval.bss_eval_sources(
        *(read(n)[0].T.astype(float) for n in ("references", "estimates"))
    )


def plot():
    compare().plot().savefig("plot.png")


def specgram():
    from matplotlib.figure import Figure

    bss_eval()
    (references, rate), (estimates, _) = read("references"), read("estimates")
    figure = Figure((12, 9), layout="constrained")
    for axes, wave in zip(figure.subplots(4, 2), [*references.T, *estimates.T], strict=True):
        axes[0].plot(wave)
        axes[1].specgram(wave + 1e-9 * np.sin(np.arange(len(wave))), 512, rate)
    figure.savefig("plot.png")


def live():
    audio, rate = read("room")
    separator = bss().LiveSeparator(min(audio.shape[1], 8), rate)
    for block in np.array_split(audio[:, :8], len(audio) * 50 // rate):
        separator.process(block)


def models(module):
    audio, library = read("matrix")[0], import_module(module)
    for model in (library.PCA(2), library.FactorAnalysis(1), library.FastICA(2, random_state=0)):
        model.fit_transform(audio)


def codec2_encode():
    import soxr

    narrow = soxr.resample(*read("dry/a"), 8000)
    samples = (narrow * 32767).astype("<i2").tobytes()
    subprocess.run(["c2enc", "1200", "-", "a.c2"], input=samples, check=True)


def codec2_decode():
    subprocess.run(["c2dec", "1200", "a.c2", "a.raw"], check=True, stderr=subprocess.DEVNULL)


@dataclass(frozen=True)
class Job:
    command: str | None
    ours: Callable | None = None
    peer: Callable | None = None
    peer_name: str = ""
    channels: bool = True  # whether their number matters


JOBS = {
    "separate, room": Job(
        "separate room.wav -o out --force",
        lambda: bss().separate(*read("room")),
        auxiva,
        "pyroomacoustics' AuxIVA, told that there are two sources",
    ),
    "separate, matrix": Job(
        "separate matrix.wav -o out --force",
        lambda: bss().separate(*read("matrix")),
        fastica,
        "scikit-learn's FastICA, told the same",
    ),
    "separate, mono": Job(
        "separate first.wav -o out --force", lambda: bss().separate(*read("first")), channels=False
    ),
    "images and apply": Job("separate room.wav -o out --force --report", again, channels=False),
    "debleed": Job("debleed room.wav -o clean --force"),
    "synchronise": Job(
        "separate first.wav late.wav -o out --force",
        synchronise,
        correlate,
        "SciPy's cross-correlation, which finds no drift; the command also separates",
        channels=False,
    ),
    "batch": Job("batch folder -o batch --force", channels=False),
    "mix": Job(
        "mix dry -o out.wav --force --rt60 0.3 --mics {channels}", mix, shoebox, "pyroomacoustics"
    ),
    "compare": Job(
        "compare references.wav estimates.wav", compare, bss_eval, "fast_bss_eval", False
    ),
    "plot": Job(
        "compare references.wav estimates.wav --plot plot.png --force",
        plot,
        specgram,
        "fast_bss_eval, then matplotlib's plot and specgram",
        channels=False,
    ),
    "page": Job(
        "compare references.wav estimates.wav --html page.html --force",
        lambda: compare().html(),
        channels=False,
    ),
    "live": Job("live --from room.wav --mics {live_channels}", live),
    "analyze": Job(
        "analyze matrix.wav",
        lambda: models("bss.estimators"),
        lambda: models("sklearn.decomposition"),
        "scikit-learn's PCA, FactorAnalysis and FastICA; the command also runs every test",
    ),
    "encode": Job(
        "encode dry/a.wav -o out.bss --force",
        lambda: bss().encode(*read("dry/a")),
        codec2_encode,
        "Codec 2 1200",
        channels=False,
    ),
    "decode": Job(
        "decode a.bss -o out.wav --force",
        lambda: bss().decode(Path("a.bss").read_bytes()),
        codec2_decode,
        "Codec 2 1200",
        channels=False,
    ),
    "sweep": Job("sweep dry/a.wav -o sweep --force", channels=False),
}

if __name__ == "__main__":
    name, role, *numbers = sys.argv[1:]
    if name == "inputs":
        make_inputs(*map(int, numbers))
    else:
        call = getattr(JOBS[name], role)
        call()
        first = time.time()
        call()
        print(first, time.time() - first)
