"""`bss debleed` on the podcast scenes, with a file for each microphone.

The level is that of a track against its talker's own sound at that microphone. As recorders, all
but the first file start late and have their own rate and clock, and are scored on those.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile as sf
import soxr
from cast import RATE, STANDARD, diarization_error, people, rendered
from common import header, row

from bss.files.staging import staged
from bss.jobs.debleed import debleed_files
from bss.jobs.separate import FileOptions

RECORDERS = [(0, RATE, 0), (0.4, 48000, 60), (0.2, 44100, -35), (0.3, RATE, 120)]  # s, Hz, ppm


def recorded(audio: np.ndarray, late: float, rate: int, ppm: float) -> np.ndarray:
    return soxr.resample(audio[round(late * RATE) :], RATE, rate * (1 + ppm * 1e-6), "VHQ")


def measure(scene, recorders: list[tuple], folder: Path) -> tuple[list, list, float, float]:
    """Return each track's SDR gain and level in dB, the diarization error and the CPU seconds."""
    paths = [folder / f"{k}.wav" for k in range(scene.mix.shape[1])]
    for path, audio, recorder in zip(paths, scene.mix.T, recorders, strict=False):
        sf.write(path, recorded(audio, *recorder), recorder[1], "FLOAT")
    start = time.process_time()
    with staged(force=True) as stage:
        summary = debleed_files(stage, paths, folder / "clean", FileOptions())
    seconds = time.process_time() - start
    gains, levels = [], []
    for k, (track, recorder) in enumerate(zip(summary.tracks, recorders, strict=False)):
        sounds = (
            recorded(scene.talkers[:, k], *recorder),
            sf.read(paths[k])[0],
            sf.read(track.file)[0],
        )
        talker, before, after = (soxr.resample(each, recorder[1], RATE) for each in sounds)
        sdr = people.sdr_matrix(talker[:, None], np.c_[before, after])[0]
        gains.append(sdr[1] - sdr[0])
        levels.append(20 * np.log10(after.std() / talker.std()))
    error = diarization_error(scene.active, [track.turns for track in summary.tracks])
    return gains, levels, error, seconds


if __name__ == "__main__":
    header("Scene", "Files", "SDR gain", "Each", "Level", "Diarization error %", "CPU s")
    for recipe, scene in rendered(STANDARD, "podcast"):
        for kind, recorders in ("one session", RECORDERS[:1] * 4), ("recorders", RECORDERS):
            with tempfile.TemporaryDirectory() as folder:
                gains, levels, error, seconds = measure(scene, recorders, Path(folder))
            each, level = (", ".join(f"{x:z.1f}" for x in values) for values in (gains, levels))
            row(recipe["name"], kind, np.mean(gains), each, level, error, seconds)
