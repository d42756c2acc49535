"""Reading audio files of any format and length."""

import logging
import mmap
import os
import re
import stat
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import soundfile as sf

from bss.errors import BssError
from bss.files.formats import PYAV_SUFFIXES
from bss.files.staging import explained
from bss.limits import MAX_CHANNELS, MAX_RATE

DECODE_BLOCK = 1 << 15  # samples
SPOOL_IN_MEMORY = 1 << 24  # bytes of decoded audio that are not worth a file
UNKNOWN_LENGTHS = (0, 2**63 - 1)  # what libsndfile makes of a header that was never finished

# Encodings in which any sample can be found exactly, and the bits that each sample takes.
_DIRECT = {"PCM_S8": 8, "PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
_DIRECT |= {"FLOAT": 32, "DOUBLE": 64, "ULAW": 8, "ALAW": 8}
_BITS = _DIRECT | {"IMA_ADPCM": 4, "MS_ADPCM": 4, "G721_32": 4, "GSM610": 1.625}


@dataclass(frozen=True)
class AudioFile:
    """An open recording: a Signal of float32 (samples, channels), safe to read from any thread."""

    path: Path
    rate: int
    shape: tuple[int, int]
    notes: tuple[str, ...]  # sentences on anything amiss with the file
    _read: Callable[[int, int], np.ndarray]
    tracks: int = 1  # sound tracks, of which this is the first
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.shape[0])
        if stop <= start:
            return np.empty((0, self.shape[1]), np.float32)
        with self._lock:
            return self._read(start, stop - start)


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
    size = check_readable(path)
    with ExitStack() as stack:
        file = None if path.suffix.lower() in PYAV_SUFFIXES else stack.enter_context(_open(path))
        if file is None or _needs_pyav(file) or _is_chained(path, file):
            audio = _through_pyav(path, scratch, stack)
        else:
            audio = _through_soundfile(path, file, size, scratch, stack)
        if not audio.shape[0]:
            raise BssError(f"{path} holds no samples; record or export it again.")
        yield audio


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


def _needs_pyav(file: sf.SoundFile) -> bool:
    """libsndfile stops early where it must guess the length; FFmpeg misreads big-endian WAV."""
    guessed = file.frames in UNKNOWN_LENGTHS or file.subtype.startswith("MPEG")
    return guessed and file.endian != "BIG"


def _is_chained(path: Path, file: sf.SoundFile) -> bool:
    """Of Ogg streams end to end, as joined files and radio recordings are, libsndfile reads one."""
    if file.format != "OGG":
        return False
    with path.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(b"OggS\x00\x02", 1) > 0  # the first page of a stream


def _not_audio(path: Path) -> BssError:
    kind = path.suffix[1:].upper() or "audio"
    cause = "is not" if path.stat().st_size else "is empty, so not"
    return BssError(
        f"{path} {cause} readable as {kind}; check its suffix, copy it again or convert it."
    )


def _damaged(path: Path) -> BssError:
    return BssError(f"{path} is damaged or cut short; copy it again or convert it with ffmpeg.")


def _check_limits(path: Path, rate: int, channels: int) -> None:
    if channels > MAX_CHANNELS:
        raise BssError(
            f"{path} has {channels} channels and the limit is {MAX_CHANNELS}; export fewer."
        )
    if rate > MAX_RATE:
        raise BssError(
            f"{path} is sampled at {rate / 1000:g} kHz and the limit is {MAX_RATE // 1000} kHz; "
            "resample it."
        )


def _cut_short(path: Path, seconds: float) -> str:
    return f"{path} seems to be cut short; the {seconds:.1f} s that it holds were used."


def _open(path: Path) -> sf.SoundFile:
    try:
        return sf.SoundFile(native_name(path))
    except (sf.LibsndfileError, TypeError):  # TypeError: a .raw file, which has no header
        raise _not_audio(path) from None


def _through_soundfile(
    path: Path, file: sf.SoundFile, size: int, scratch: Path | None, stack: ExitStack
) -> AudioFile:
    _check_limits(path, file.samplerate, file.channels)
    if file.format in ("WAV", "WAVEX", "RF64") and file.subtype in _BITS:
        outside = size - file.frames * file.channels * _BITS[file.subtype] / 8
        if outside > max(1e6, size / 10):
            raise BssError(
                f"The header of {path} announces only its first "
                f"{file.frames / file.samplerate:.1f} s; repair it with "
                "`ffmpeg -ignore_length 1 -i IN -c copy -rf64 auto OUT.wav`."
            )
    # Sizes from 2 GB less a little are also what a writer puts in when it does not know.
    announced = re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", file.extra_info)
    cut = announced and int(announced[2]) < int(announced[1]) < 0x7F000000
    unended = "lacks an end-of-stream" in file.extra_info
    notes = (_cut_short(path, file.frames / file.samplerate),) if cut or unended else ()

    def read(start: int | None, count: int) -> np.ndarray:
        try:
            if start is not None and start != file.tell():
                file.seek(start)
            block = file.read(count, "float32", always_2d=True)
        except sf.LibsndfileError:
            raise _damaged(path) from None
        if start is not None and len(block) < count:
            raise _damaged(path)
        return block

    def decode() -> Iterator[np.ndarray]:
        while len(block := read(None, DECODE_BLOCK)):
            yield block

    if file.subtype not in _DIRECT:
        shape, spooled = _spool(path, decode(), scratch, stack)
        return AudioFile(path, file.samplerate, shape, notes, spooled)
    if file.frames:  # a FLAC that was cut short is refused now, not after the work
        read(file.frames - 1, 1)
    return AudioFile(path, file.samplerate, (file.frames, file.channels), notes, read)


def _through_pyav(path: Path, scratch: Path | None, stack: ExitStack) -> AudioFile:
    import av

    # Up to 18, the last for Python 3.11, PyAV stops at a tag that is not UTF-8 unless told not to.
    lenient: Any = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        # An absolute path, since FFmpeg takes the start of `take:1.mp3` for a protocol.
        container = av.open(str(path.absolute()), **lenient)
    except av.FFmpegError:
        raise _not_audio(path) from None
    with container:
        tracks = container.streams.audio
        if not tracks:
            raise BssError(f"{path} has no sound track; export it again with its sound.")
        track, kinds = tracks[0], set()
        if codec := track.codec_context:
            _check_limits(path, codec.sample_rate, codec.layout.nb_channels)

        def decode() -> Iterator[np.ndarray]:
            packer = av.AudioResampler(format="flt", frame_size=DECODE_BLOCK)
            for frame in chain(_frames(container.demux(track)), [None]):
                if frame:
                    kinds.add((frame.sample_rate, frame.layout.name, frame.format.name))
                if len(kinds) > 1:
                    raise BssError(
                        f"{path} changes its rate or channels partway; convert it with ffmpeg."
                    )
                for packed in packer.resample(frame):
                    yield packed.to_ndarray().reshape(packed.samples, -1)

        try:
            shape, spooled = _spool(path, decode(), scratch, stack)
        except av.FFmpegError:
            raise _damaged(path) from None
        rate, notes = kinds.pop()[0] if kinds else 1, []
        if shape[0] / rate < _announced_seconds(track) - 0.5:
            notes.append(_cut_short(path, shape[0] / rate))
        if len(tracks) > 1:
            notes.append(f"{path} has {len(tracks)} sound tracks; the first was used.")
        return AudioFile(path, rate, shape, tuple(notes), spooled, len(tracks))


def _frames(packets: Iterator[Any]) -> Iterator[Any]:
    """Decode PyAV packets. Lyrics or padding after the last frame of an MP3 are not damage."""
    import av

    junk = None
    for packet in packets:
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            if packet.stream.container.format.name != "mp3":
                raise
            junk = error
            continue
        if junk and frames:
            raise junk
        yield from frames


def _announced_seconds(track: Any) -> float:
    if track.duration:
        seconds = float(track.duration * track.time_base)
        # With no header to tell it, FFmpeg guesses from the file's size and its first bit rate.
        file, size = track.container, seconds * (track.codec_context.bit_rate or 0) / 8
        guessed = file.format.name in ("mp3", "aac") and size < 1.01 * file.size
        return 0 if guessed else seconds
    alone = len(track.container.streams) == 1
    return (track.container.duration or 0) / 1e6 if alone else 0


def _spool(
    path: Path, decoded: Iterator[np.ndarray], scratch: Path | None, stack: ExitStack
) -> tuple[tuple[int, int], Callable[[int, int], np.ndarray]]:
    """Store decoded blocks; return their shape together, and a function that reads them back."""
    folder = str(scratch or tempfile.gettempdir())
    store = stack.enter_context(
        tempfile.SpooledTemporaryFile(SPOOL_IN_MEMORY, dir=folder)  # noqa: SIM115
    )
    samples = channels = 0
    for block in decoded:
        with explained(Path(folder, f"a decoded copy of {path.name}")):
            store.write(block.data)
        samples, channels = samples + len(block), block.shape[1]

    def read(start: int, count: int) -> np.ndarray:
        block = np.empty((count, channels), np.float32)
        store.seek(start * channels * block.itemsize)
        store.readinto(block.data)
        return block

    return (samples, channels), read
