"""Writing audio that neither clips nor is rounded away."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soundfile as sf

from bss.errors import BssError
from bss.files.formats import Format, output_format
from bss.files.reader import native_name, open_audio
from bss.files.staging import Stage
from bss.signal.base import Signal, blocks

WAV_BYTES = 2**32 - 2**16  # what a plain WAV can hold, with room for its header
HEADROOM = 10 ** (-0.1 / 20)  # the peak after a change of gain
FEWEST_STEPS = 2**10  # an integer format is too coarse for a peak of fewer steps than this


def write_audio(
    stage: Stage, files: Mapping[Path, Signal], rate: int, format: Format | None = None
) -> float:
    """Write (samples, channels) signals with one gain for all, and return that gain.

    Without `format`, each name's suffix decides: float WAV or 24-bit FLAC.
    """
    formats = {path: output_format(path, format, audio.shape[1]) for path, audio in files.items()}
    peaks = [_peak(block) for audio in files.values() for block in blocks(audio)]
    gain = _common_gain(peaks, min(chosen.bits for chosen in formats.values()))
    for path, audio in files.items():
        _write_scaled(stage, path, audio, rate, formats[path], gain)
    return gain


class ColumnWriter:
    """Takes (samples, columns) blocks in order and, at the end, gives chosen columns a file each.

    Columns go to disk as float WAV, which usually is the output itself. They are written a second
    time only for a gain or another format.
    """

    def __init__(self, stage: Stage, beside: Path, samples: int, rate: int) -> None:
        self._stage, self._beside, self._samples, self._rate = stage, beside, samples, rate
        self._open = ExitStack()
        self._files: dict[Path, sf.SoundFile] = {}
        self._peaks: list[list[float]] = []

    def __enter__(self) -> "ColumnWriter":
        return self

    def __exit__(self, *error: Any) -> None:
        self._open.__exit__(*error)

    def write(self, block: np.ndarray) -> None:
        while len(self._files) < block.shape[1]:
            path = self._stage.scratch(self._beside)
            file = _sound_file(
                path, self._beside.parent, (self._samples, 1), self._rate, Format.WAV
            )
            self._files[path] = self._open.enter_context(file)
            self._peaks.append([])
        for column, file, peaks in zip(block.T, self._files.values(), self._peaks, strict=True):
            for part in blocks(column):
                samples = np.ascontiguousarray(part)
                peaks.append(_peak(samples))
                file.write(samples)

    def finish(self, columns: Mapping[Path, int], format: Format) -> float:
        """Stage each output from its column, with one gain for all, and return that gain."""
        self._open.close()
        peaks = [peak for column in columns.values() for peak in self._peaks[column]]
        gain = _common_gain(peaks, format.bits)
        for final, column in columns.items():
            path = list(self._files)[column]
            if gain == 1 and format is Format.WAV:
                self._stage.keep(path, final)
                continue
            with open_audio(path) as audio:
                _write_scaled(self._stage, final, audio, self._rate, format, gain)
            path.unlink()
        return gain


def _write_scaled(
    stage: Stage, final: Path, audio: Signal, rate: int, format: Format, gain: float
) -> None:
    """Write one signal, multiplied by a gain that keeps it within full scale."""
    with _sound_file(stage.path(final), final, audio.shape, rate, format) as file:
        for block in blocks(audio):
            file.write(_encode(block, gain, format.bits))


def _peak(block: np.ndarray) -> float:
    return float(np.maximum(block.max(initial=0), -block.min(initial=0)))


def _common_gain(peaks: Iterable[float], bits: int) -> float:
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
    if bits == 32:
        return block if gain == 1 else block * gain
    # libsndfile rounds down, which would add an offset and double the largest error.
    full = 2 ** (bits - 1)
    steps = np.rint(np.multiply(block, gain * full, dtype=np.float64)).clip(-full, full - 1)
    return steps.astype(np.int32) << (32 - bits)


@contextmanager
def _sound_file(
    temporary: Path, final: Path, shape: tuple[int, ...], rate: int, format: Format
) -> Iterator[sf.SoundFile]:
    """Open a file for audio of a known (samples, channels); errors are told of `final`."""
    samples, channels = shape
    container = format.suffix[1:].upper()
    if container == "WAV" and samples * channels * format.bits // 8 > WAV_BYTES:
        container = "RF64"
    subtype = "FLOAT" if format.bits == 32 else f"PCM_{format.bits}"
    name = native_name(temporary)
    full = BssError(
        f"Cannot finish writing {final}: the disk is full; free space or write elsewhere."
    )
    try:
        with sf.SoundFile(name, "w", rate, channels, subtype, format=container) as file:
            yield file
        # libsndfile keeps quiet when its last write, on closing, fails.
        if samples and len(sf.read(name, start=samples - 1)[0]) != 1:
            raise full
    except (sf.LibsndfileError, AssertionError) as error:
        raise full from error
