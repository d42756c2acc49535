"""What scoring, drawing and the page cost on long files, and whether a peak survives thinning."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import soundfile as sf
from common import header, row, timed
from PIL import Image

from bss.recordings import voices
from bss.views.figures import KEY, PANEL, UPPER, WAVES

CLICK = 0.9  # one sample, over speech that stays below 0.3

# The command in a process of its own, which then reports its peak memory.
MEASURED = """
import atexit, resource, sys
from bss.cli import main
unit = 1 if sys.platform == "darwin" else 1024
atexit.register(lambda: print(resource.getrusage(0).ru_maxrss * unit, file=sys.stderr))
main()
"""


def run(*arguments: object, repeats: int = 1) -> tuple[float, float]:
    """Return a command's seconds and its peak memory in MB."""
    command = [sys.executable, "-c", MEASURED, *map(str, arguments), "--force"]
    done, time = timed(partial(subprocess.run, command, capture_output=True, check=True), repeats)
    return time, int(done.stderr.split()[-1]) / 1e6


def write(path: Path, audio: np.ndarray, rate: int, minutes: int) -> None:
    """Repeat audio for so long, with a click in the first channel a third of the way through."""
    with sf.SoundFile(path, "w", rate, audio.shape[1], "PCM_16") as file:
        while file.frames < minutes * 60 * rate:
            file.write(audio)
        file.seek(minutes * 20 * rate)
        file.write([[CLICK, 0]])


def drawn_peak(path: Path) -> float:
    """Return the highest coloured pixel of the first waveform, as a share of CLICK."""
    pixels = np.asarray(Image.open(path).convert("RGB"), int)
    top, left, width, height = (round(110 * inches) for inches in (KEY + UPPER, *WAVES, PANEL))
    coloured = np.ptp(pixels[top : top + height, left : left + width], axis=2) > 60
    return 1.08 * (1 - 2 * coloured.any(axis=1).argmax() / height)


def long_files(folder: Path) -> None:
    header("two sources", "bss compare", "seconds", "peak memory, MB", "file, MB", "click drawn")
    audio, rate = voices()
    references = 0.28 * audio[:, :2] / np.abs(audio).max()
    paths = folder / "references.wav", folder / "estimates.wav"
    for minutes in (6, 60):
        write(paths[0], references, rate, minutes)
        write(paths[1], references + 0.1 * references[:, ::-1], rate, minutes)
        row(f"{minutes} min", "alone", *run("compare", *paths), "", "")
        for option, output in {"--plot": folder / "a.png", "--html": folder / "a.html"}.items():
            cost = run("compare", *paths, option, output)
            click = f"{drawn_peak(output):.0%} of its height" if option == "--plot" else ""
            row(f"{minutes} min", option, *cost, output.stat().st_size / 1e6, click)


def report(folder: Path) -> None:
    header("bss separate, 13 s of three voices", "seconds", "peak memory, MB")
    audio, rate = voices()
    sf.write(folder / "mix.wav", audio @ (0.3 + 0.4 * np.eye(3)), rate, "FLOAT")
    command = "separate", folder / "mix.wav", "-o", folder / "out"
    row("alone", *run(*command, repeats=3))
    row("--report", *run(*command, "--report", repeats=3))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        long_files(Path(scratch))
        report(Path(scratch))
