"""Writing audio that neither clips nor is rounded away."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from bss.errors import BssError
from bss.files.formats import Format, output_format
from bss.files.reader import open_audio
from bss.files.staging import Stage, explained
from bss.signal.base import Signal, blocks

WAV_BYTES = 2**32 - 2**16  # what a plain WAV can hold, with room for its header
HEADROOM = 10 ** (-0.1 / 20)  # the peak after a change of gain
FEWEST_STEPS = 2**10  # an integer format is too coarse for a peak of fewer steps than this
_ENCODINGS = {16: ("s16", "pcm_s16le"), 24: ("s32", "pcm_s24le"), 32: ("flt", "pcm_f32le")}


def write_audio(
    stage: Stage,
    files: Mapping[Path, Signal],
    rate: int,
    format: Format | None = None,
    *,
    start: float | None = None,
) -> float:
    """Write (samples, channels) signals with one gain for all, and return that gain.

    Without `format`, each name's suffix decides: float WAV or 24-bit FLAC. `start` is the time of
    the first sample in seconds since midnight, which makes a WAV a broadcast WAV.
    """
    formats = {path: output_format(path, format, audio.shape[1]) for path, audio in files.items()}
    peaks = [peak(block) for audio in files.values() for block in blocks(audio)]
    gain = common_gain(peaks, min(chosen.bits for chosen in formats.values()))
    for path, audio in files.items():
        write_scaled(stage, path, audio, rate, formats[path], gain, start)
    return gain


class ColumnWriter:
    """Takes (samples, columns) blocks in order and, at the end, gives chosen columns a file each.

    Columns go to disk as float WAV, which usually is the output itself. They are written a second
    time only for a gain or another format. `start` is as for `write_audio`.
    """

    def __init__(
        self, stage: Stage, beside: Path, samples: int, rate: int, *, start: float | None = None
    ) -> None:
        self._stage, self._beside, self._samples, self._rate = stage, beside, samples, rate
        self._start, self._open = start, ExitStack()
        self._files: dict[Path, Callable[[np.ndarray], None]] = {}
        self._peaks: list[list[float]] = []

    def __enter__(self) -> "ColumnWriter":
        return self

    def __exit__(self, *error: Any) -> None:
        self._open.__exit__(*error)

    def write(self, block: np.ndarray) -> None:
        while len(self._files) < block.shape[1]:
            path = self._stage.scratch(self._beside)
            shape, folder = (self._samples, 1), self._beside.parent
            file = audio_file(path, folder, shape, self._rate, Format.WAV, self._start)
            self._files[path] = self._open.enter_context(file)
            self._peaks.append([])
        for column, write, peaks in zip(block.T, self._files.values(), self._peaks, strict=True):
            for part in blocks(column):
                samples = np.ascontiguousarray(part)
                peaks.append(peak(samples))
                write(samples)

    def peaks(self, columns: Iterable[int]) -> list[float]:
        return [each for column in columns for each in self._peaks[column]]

    def finish(
        self, columns: Mapping[Path, int], format: Format, gain: float | None = None
    ) -> float:
        """Stage each output from its column, with one gain for all, and return that gain.

        Writers that share a gain are given it, as `common_gain` makes it of all their peaks.
        """
        self._open.close()
        gain = gain or common_gain(self.peaks(columns.values()), format.bits)
        for final, column in columns.items():
            path = list(self._files)[column]
            if gain == 1 and format is Format.WAV:
                self._stage.keep(path, final)
                continue
            with open_audio(path) as audio:
                write_scaled(self._stage, final, audio, self._rate, format, gain, self._start)
            path.unlink()
        return gain


def write_scaled(
    stage: Stage,
    final: Path,
    audio: Signal,
    rate: int,
    format: Format,
    gain: float,
    start: float | None,
) -> None:
    """Write one signal, multiplied by a gain that keeps it within full scale."""
    with audio_file(stage.path(final), final, audio.shape, rate, format, start) as write:
        for block in blocks(audio):
            write(_encode(block, gain, format.bits))


def peak(block: np.ndarray) -> float:
    return float(np.maximum(block.max(initial=0), -block.min(initial=0)))


def common_gain(peaks: Iterable[float], bits: int) -> float:
    """Return 1, unless the loudest peak would clip or be too few steps of an integer format."""
    loudest = float(np.max([0.0, *peaks]))
    if not math.isfinite(loudest):
        raise BssError("The result holds NaN or infinite samples; check the input for them.")
    too_quiet = bits < 32 and 0 < loudest * 2 ** (bits - 1) < FEWEST_STEPS
    return HEADROOM / loudest if loudest > 1 or too_quiet else 1.0


def gain_note(gain: float) -> str | None:
    """Return the sentence that reports a gain, if there was one."""
    decibels = 20 * math.log10(gain)
    if gain < 1:
        return f"All outputs were turned down by {-decibels:.1f} dB so that none clips."
    if gain > 1:
        return f"All outputs were turned up by {decibels:.1f} dB so that rounding loses nothing."
    return None


def _encode(block: np.ndarray, gain: float, bits: int) -> np.ndarray:
    """Return float32, int16, or 24 bits at the top of int32."""
    if bits == 32:
        return (block if gain == 1 else block * gain).astype(np.float32, copy=False)
    full = 2 ** (bits - 1)
    steps = np.multiply(block, gain * full, dtype=np.float64)
    np.rint(steps, out=steps).clip(-full, full - 1, out=steps)
    return steps.astype(np.int16) if bits == 16 else steps.astype(np.int32) << 8


@contextmanager
def audio_file(
    temporary: Path,
    final: Path,
    shape: tuple[int, ...],
    rate: int,
    format: Format,
    start: float | None,
    *,
    growing: bool = False,
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that takes encoded blocks, `shape` in all. Errors are told of `final`.

    A `growing` WAV may reach any length. Each block goes straight to the file, whose header says
    "unknown length" until it is closed, so it can be read to its end even after a kill.
    """
    import av  # libsndfile writes no start time through soundfile, and hides why a write failed

    samples, channels = shape
    container = format.suffix[1:]
    sample_format, pcm = _ENCODINGS[format.bits]
    options = {"fflags": "+bitexact"}  # leaves out the library's name
    if container == "wav":
        large = samples * channels * format.bits // 8 > WAV_BYTES
        options |= {"rf64": "always" if large else "never", "write_bext": f"{start is not None:d}"}
    if growing:
        options |= {"rf64": "auto", "flush_packets": "1"}
    # Microphones are not loudspeakers, so more than two get no positions.
    layout = {1: "mono", 2: "stereo"}.get(channels, f"{channels} channels")

    def write(block: np.ndarray) -> None:
        row = np.ascontiguousarray(block).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(row, sample_format, layout)
        frame.sample_rate = rate
        with explained(final):
            file.mux(stream.encode(frame))

    file = av.open(str(temporary.absolute()), "w", container, container_options=options)
    try:
        if start is not None:
            file.metadata["time_reference"] = str(round(start * rate))
        codec = pcm if container == "wav" else "flac"
        stream: Any = file.add_stream(codec, rate, layout=layout, format=sample_format)
        with explained(final):
            file.start_encoding()
        yield write
        with explained(final):
            file.mux(stream.encode())
            file.close()
    finally:
        with suppress(OSError):
            file.close()
