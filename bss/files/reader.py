"""Reading audio files of any format and length."""

import io
import logging
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile as sf

from bss.errors import BssError
from bss.files.audio import DECODE_BLOCK, Spool, check_limits, not_audio
from bss.files.audio import AudioFile as AudioFile
from bss.files.chunks import Layout, read_layout
from bss.signal.base import Signal

UNKNOWN_LENGTH = 2**63 - 1  # what libsndfile makes of a FLAC header that was never finished

# Encodings in which any sample can be found exactly, and the bytes that each sample takes.
_WIDTHS = {"PCM_S8": 1, "PCM_U8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4}
_WIDTHS |= {"FLOAT": 4, "DOUBLE": 8, "ULAW": 1, "ALAW": 1}


def read_audio(path: Path) -> tuple[np.ndarray, int]:
    """Return a whole file as float32 (samples, channels) and its rate. Its notes are logged."""
    with open_audio(path) as audio:
        for note in audio.notes:
            logging.getLogger("bss").warning(note)
        return audio[:], audio.rate


@contextmanager
def open_audio(path: Path, scratch: Path | None = None) -> Iterator[AudioFile]:
    """Open a recording to be read a stretch at a time, in bounded memory.

    Formats that cannot be read from an exact sample are decoded first, into a nameless file in the
    folder `scratch`. Give one for long recordings: the system's temporary folder may be memory.
    """
    check_readable(path)
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        magic, layout = file.read(4), read_layout(file)
        if layout and layout.joined:
            raise BssError(f"{path} is several files end to end; join them in an audio editor.")
        core = layout or magic == b"fLaC"
        audio = _through_soundfile(path, file, layout, scratch, stack) if core else None
        if audio is None:
            if magic == b"RIFX":  # FFmpeg would take it for little-endian, and decode noise
                raise not_audio(path)
            from bss.files.containers import decode

            audio = decode(path, scratch, stack, ignore_length=bool(layout and layout.stale))
        if not audio.shape[0]:
            raise BssError(f"{path} holds no samples; record or export it again.")
        yield _described(audio, layout) if layout else audio


def native_name(path: Path) -> str | bytes:
    """Return a path as libsndfile needs it: bytes where a name may not be text, and never `-`."""
    return str(path.absolute()) if os.name == "nt" else os.fsencode(path.absolute())


def check_readable(path: Path) -> int:
    """Refuse what is not a file that can be opened, naming the cause. Return its size."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise BssError(f"{path} is a folder; name a file in it.")
        if not stat.S_ISREG(status.st_mode):
            raise BssError(f"{path} is a pipe or device; save its audio to a file first.")
        path.open("rb").close()
    except (FileNotFoundError, NotADirectoryError):
        raise BssError(f"{path} does not exist; check the name and the folder.") from None
    except PermissionError:
        raise BssError(f"You have no permission to read {path}; change that or copy it.") from None
    except OSError as error:
        raise BssError(f"Cannot open {path} ({error.strerror}); check the name.") from None
    return status.st_size


def _through_soundfile(
    path: Path, file: BinaryIO, layout: Layout | None, scratch: Path | None, stack: ExitStack
) -> AudioFile | None:
    """Open a WAV, RF64, AIFF or FLAC, unless libsndfile would not read it to its end."""
    try:
        sound = stack.enter_context(sf.SoundFile(native_name(path)))
    except (sf.LibsndfileError, TypeError):  # TypeError: soundfile wants a rate for a `.raw`
        return None
    check_limits(path, sound.samplerate, sound.channels)
    stale, direct = layout and layout.stale, sound.subtype in _WIDTHS
    if sound.frames == UNKNOWN_LENGTH or sound.subtype.startswith("MPEG") or (stale and not direct):
        return None
    samples: Signal
    if layout and stale and len(layout.audio) != sound.frames * _frame_bytes(sound):
        samples = _Raw(path, file, layout, sound)
    elif direct:
        samples = _Seekable(path, sound)
        try:
            samples[max(0, sound.frames - 1) : sound.frames]
        except BssError:  # a FLAC that is cut short
            return None
    else:
        samples = spool = Spool(path, scratch, stack)
        with suppress(sf.LibsndfileError):
            while len(block := sound.read(DECODE_BLOCK, "float32", always_2d=True)):
                spool.append(block)
    return AudioFile(path, sound.samplerate, samples, ("",) * sound.channels)


def _described(audio: AudioFile, layout: Layout) -> AudioFile:
    reference = layout.time_reference
    return replace(
        audio,
        track_names=tuple(layout.track_names.get(c, "") for c in range(audio.shape[1])),
        start=None if reference is None else reference / audio.rate,
        cut=layout.cut,
    )


class _Seekable:
    def __init__(self, path: Path, sound: sf.SoundFile) -> None:
        self.shape = (sound.frames, sound.channels)
        self._path, self._sound = path, sound

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        with suppress(sf.LibsndfileError):
            if samples.start != self._sound.tell():
                self._sound.seek(samples.start)
            block = self._sound.read(samples.stop - samples.start, "float32", always_2d=True)
            if len(block) == samples.stop - samples.start:
                return block
        raise _damaged(self._path)


class _Raw:
    """Uncompressed audio under a stale header, which libsndfile decodes as if it had none."""

    def __init__(self, path: Path, file: BinaryIO, layout: Layout, sound: sf.SoundFile) -> None:
        self._path, self._file, self._offset = path, file, layout.audio.start
        self._width = _frame_bytes(sound)
        self.shape = (len(layout.audio) // self._width, sound.channels)
        usual = "BIG" if layout.big_endian else "LITTLE"
        endian = usual if sound.endian == "FILE" else sound.endian
        self._form = sound.samplerate, sound.channels, sound.subtype, endian, "RAW"

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        size = (samples.stop - samples.start) * self._width
        self._file.seek(self._offset + samples.start * self._width)
        if len(data := self._file.read(size)) < size:
            raise _damaged(self._path)
        with sf.SoundFile(io.BytesIO(data), "r", *self._form) as sound:
            return sound.read(dtype="float32", always_2d=True)


def _frame_bytes(sound: sf.SoundFile) -> int:
    return sound.channels * _WIDTHS[sound.subtype]


def _damaged(path: Path) -> BssError:
    return BssError(f"{path} is damaged; copy it again or convert it with ffmpeg.")
