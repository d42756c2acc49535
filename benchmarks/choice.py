"""Is the choice between one matrix and a room right, and what does it cost?"""

import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile as sf
from common import DATA, header, row, timed, yardstick
from instantaneous import RATE, TALKERS, load, matrix_mix

from bss.separation.matrix.choice import one_matrix_explains
from bss.signal.resample import resample

Case = tuple[str, np.ndarray, int]
MUSIC = ["music-jazz", "music-strings"]


def delayed(sources: np.ndarray, gains: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Mix with a gain and a delay for each (microphone, source), and a little hiss."""
    hertz = np.fft.rfftfreq(len(sources), 1 / RATE)
    paths = gains * np.exp(-2j * np.pi * hertz[:, None, None] * seconds)
    mix = np.fft.irfft(np.einsum("fms,fs->fm", paths, np.fft.rfft(sources, axis=0)), axis=0)
    return mix + np.random.default_rng(0).normal(0, 0.01 * mix.std(), mix.shape)


def coded(audio: np.ndarray, suffix: str, bitrate: str) -> np.ndarray:
    """Pass audio through one of ffmpeg's lossy coders."""
    with tempfile.TemporaryDirectory() as folder:
        plain, lossy, back = (Path(folder) / name for name in ("a.wav", f"b.{suffix}", "c.wav"))
        sf.write(plain, audio, RATE)
        for arguments in ([plain, "-b:a", bitrate, lossy], [lossy, back]):
            subprocess.run(["ffmpeg", "-v", "error", "-i", *arguments], check=True)
        return sf.read(back)[0]


def rooms() -> Iterator[Case]:
    scenes = yardstick("scenes")
    for scene in scenes.load(DATA / "scenes.json"):
        mix = scenes.render(scene, DATA)[0]
        yield "Scenes", mix, RATE
        yield "Scenes at 48 kHz", resample(mix, RATE, 48000), 48000
        yield "Scenes, 2 s", mix[3 * RATE : 5 * RATE], RATE
        alone = scenes.render(scene | {"sources": scene["sources"][:1]}, DATA)[0]
        yield "Scenes with one talker", alone, RATE
    for name in ("rss", "rsm2"):
        (a, rate), (b, _) = (sf.read(DATA / "real" / f"{name}_m{m}.wav") for m in "AB")
        yield "Real recordings", np.column_stack([a, b]), rate
    yield "Real recordings", *sf.read(DATA / "real" / "two-talkers-5-mics.flac")
    rng = np.random.default_rng(1)
    for seconds in [2, 10] * 6:
        pair = load(rng.choice(TALKERS, 2, replace=False), seconds, rng.uniform(0, 15))
        side = rng.uniform(0.2, 1) * np.array([[0, 0], [1, -1]]) / 343
        yield "Delays alone, 2 cm", delayed(pair, np.ones((2, 2)), 0.02 * side), RATE
        yield "Delays alone, 30 cm", delayed(pair, np.ones((2, 2)), 0.3 * side), RATE
        apart = 1 - np.eye(2)
        bleed = np.eye(2) + apart * 10 ** (-rng.uniform(10, 26) / 20)
        late = apart * rng.uniform(0.002, 0.008)
        yield "Close microphones with bleed", delayed(pair, bleed, late), RATE


def matrices() -> Iterator[Case]:
    rng = np.random.default_rng(2)
    shapes = [(2, 2), (3, 3), (4, 4), (8, 8), (1, 2), (2, 4), (3, 8), (3, 2), (6, 2)]
    for seconds in (2, 10):
        for snr in (None, 40, 20):
            for count, microphones in shapes:
                for kind, names in (("Speech", []), ("Music and speech", MUSIC)):
                    names = [*names, *rng.permutation(TALKERS)][:count]
                    sources = load(names, seconds, rng.uniform(0, 15))
                    mix = matrix_mix(sources, microphones, rng, snr)
                    yield f"{kind}, {'no noise' if snr is None else f'{snr} dB SNR'}", mix, RATE
    for names in (TALKERS[:2], TALKERS[2:5], MUSIC):
        mix = matrix_mix(load(names, 10), 2, rng)
        yield "Matrix at 48 kHz", resample(mix, RATE, 48000), 48000
        for suffix in ("mp3", "m4a"):
            for bitrate in ("32k", "96k"):
                yield "After MP3 or AAC", coded(mix, suffix, bitrate), RATE


def main() -> None:
    header("Recordings", "Truth", "Right", "Of", "Median ms", "Longest ms")
    for truth, cases in (("room", rooms()), ("matrix", matrices())):
        results = defaultdict(list)
        for group, audio, rate in cases:
            samples = np.ascontiguousarray(audio, np.float32)
            answer, seconds = timed(lambda a=samples, r=rate: one_matrix_explains(a, r), 3)
            results[group].append((answer == (truth == "matrix"), 1000 * seconds))
        for group, values in results.items():
            right, times = np.transpose(values)
            row(group, truth, int(right.sum()), len(right), np.median(times), times.max())


if __name__ == "__main__":
    main()
