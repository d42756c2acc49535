"""How much processor time and memory do reading and writing take? Needs ffmpeg on the PATH."""

import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import soundfile as sf
from common import header, row
from formats import make

from bss.files.formats import Format
from bss.files.reader import open_audio
from bss.files.staging import staged
from bss.files.writer import ColumnWriter
from bss.recordings import voices
from bss.signal.base import blocks
from bss.signal.resample import resample

RATE, SECONDS = 48000, 300
MADE = {
    "24-bit.wav": "-c:a pcm_s24le",
    "piped.wav": "-f wav",
    "plain.flac": "",
    "24-bit.w64": "-c:a pcm_s24le",
    "vorbis.ogg": "-c:a libvorbis",
    "plain.mp3": "",
    "aac.m4a": "-aac_coder fast",
    "opus.webm": "-c:a libopus -compression_level 0",
}


def read(path: Path) -> None:
    with open_audio(path, path.parent) as audio:
        for _ in blocks(audio):
            pass


def write(audio: np.ndarray, folder: Path, format: Format) -> None:
    files = {folder / f"source-{k + 1}{format.suffix}": k for k in range(audio.shape[1])}
    with staged(force=True) as stage:
        stage.hold(folder)
        with ColumnWriter(stage, folder / "source-1.wav", len(audio), RATE) as writer:
            for block in blocks(audio):
                writer.write(block)
            writer.finish(files, format)


def measure(name: str, work: Callable[[], None]) -> None:
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    tracemalloc.start()
    work()
    row(name, f"{min(times):.3f}", f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}")
    tracemalloc.stop()


def main() -> None:
    dry, rate = voices()
    audio = np.resize(resample(dry[:, :2].copy(), rate, RATE), (SECONDS * RATE, 2)) / 2
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sf.write(folder / "source.wav", audio, RATE, "PCM_24")
        header(f"{SECONDS} s of 48 kHz stereo", "Processor seconds", "Peak MB")
        for file, options in MADE.items():
            path = make(folder / "source.wav", folder / file, options)
            measure(f"Read {file}", partial(read, path))
        for format in Format:
            measure(f"Write {format}", partial(write, audio, folder / "out", format))


if __name__ == "__main__":
    main()
