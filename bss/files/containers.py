"""Decoding with FFmpeg's libraries: every sound track, each sample at its timestamp."""

import io
import math
from array import array
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np

from bss.errors import BssError
from bss.files.audio import DECODE_BLOCK, AudioFile, Spool, check_limits, not_audio
from bss.limits import MAX_MISSING_HOURS
from bss.signal.base import Signal
from bss.signal.views import Resampled, SideBySide, Spans

LEAST_GAP = 0.01  # seconds: half a packet of AAC or Opus, and well above Matroska's rounding
JITTER_FRAMES = 15  # a jump in the timestamps is believed if it lasts for more frames than this
CLOCK_JUMP = 600.0  # seconds beyond which a broadcast's timestamps are taken for another clock's
LEAST_CUT = 0.5  # seconds by which an announced length may be too long
_OGG_PAGE_BYTES = 65307  # at most
_TS_PACKET_BYTES = 188, 192, 204

_Form = tuple[int, Any]  # a rate and a channel layout


def decode(
    path: Path, scratch: Path | None, stack: ExitStack, *, ignore_length: bool = False
) -> AudioFile:
    """Decode a file into `scratch`. With `ignore_length`, a WAV's header does not end its audio."""
    forms: dict[int, _Form] = {}
    while True:
        with _opened(path, ignore_length) as (container, file):
            streams = [stream for stream in container.streams.audio if stream.codec_context]
            codecs = [stream.codec_context for stream in streams]
            highest = max((codec.sample_rate for codec in codecs), default=0)
            check_limits(path, highest, sum(codec.layout.nb_channels for codec in codecs))
            tracks = [
                _Track(each, forms.get(each.index), Spool(path, scratch, stack)) for each in streams
            ]
            if not container.streams.audio:
                raise BssError(
                    f"{path} is not readable as audio: it has no sound track; "
                    "export it again with its sound."
                )
            end = _demux(path, container, tracks)
            tracks = [track for track in tracks if track.spool.shape[0]]
            if not tracks:
                raise not_audio(path)
            if all(track.form == track.richest for track in tracks):
                return _assemble(path, container, tracks, _is_cut(container, file, tracks, end))
            # A later part has a higher rate or more channels, which the first pass has lost.
            forms = {track.stream.index: track.richest for track in tracks}


@contextmanager
def _opened(path: Path, ignore_length: bool) -> Iterator[tuple[Any, BinaryIO]]:
    # FFmpeg is handed the open file and may open nothing, so a playlist reads no file or address.
    options = {"protocol_whitelist": "none"} | ({"ignore_length": "1"} if ignore_length else {})
    # Up to 18, the last for Python 3.11, PyAV stops at a tag that is not UTF-8 unless told not to.
    lenient: Any = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    with _Input(path) as file:
        try:
            container = av.open(file, container_options=options, **lenient)
        except av.FFmpegError:
            raise not_audio(path) from None
        with container:
            yield container, file


class _Input(io.FileIO):
    def seek(self, offset: int, whence: int = 0, /) -> int:
        """FFmpeg tries places that are not in the file, and PyAV would print the exception."""
        try:
            return super().seek(offset, whence)
        except OSError:
            return -1


class _Track:
    """A sound track as it is decoded: its samples end to end, and when each frame was due."""

    def __init__(self, stream: Any, form: _Form | None, spool: Spool) -> None:
        self.stream, self.spool = stream, spool
        self.form: Any = form  # what the samples are stored as; by default the first frame's
        self.richest: Any = form  # the highest rate and the widest layout that were met
        self.ends_badly = False
        self.kinds = 0  # runs of frames of one rate, layout and sample format
        self._kind: Any = None
        self._packer: Any = None
        self._timed, self._seconds = True, 0.0
        self._positions, self._lateness = array("d"), array("d")  # of each frame, in seconds
        if stream.container.format.name == "caf" and not stream.codec_context.codec.lossy:
            # The last packet is short already, and FFmpeg 8.1 would trim it a second time.
            stream.codec_context.options = {"flags2": "+skip_manual"}

    def add(self, path: Path, packet: Any) -> None:
        try:
            frames = packet.decode()
        except av.FFmpegError:  # the timestamps of the next packets tell how much was lost
            self.ends_badly = True
            return
        if packet.size:
            self.ends_badly = packet.is_corrupt
        for frame in frames:
            kind = frame.sample_rate, frame.layout.name, frame.format.name
            if kind != self._kind:
                check_limits(path, frame.sample_rate, frame.layout.nb_channels)
                self._change(kind, frame.sample_rate, frame.layout)
            if self._timed and (time := frame.time) is not None:
                self._positions.append(self._seconds)
                self._lateness.append(time - self._seconds)
            self._seconds += frame.samples / kind[0]
            self.pack(frame)

    def _change(self, kind: Any, rate: int, layout: Any) -> None:
        self.pack(None)
        # A bare stream has no timestamps, and FFmpeg goes on making them up at the first rate.
        self._timed &= not self._kind or rate == self._kind[0]
        self._kind, self.kinds = kind, self.kinds + 1
        self.form = self.form or (rate, layout)
        highest, widest = self.richest or self.form
        self.richest = max(highest, rate), max(widest, layout, key=lambda each: each.nb_channels)
        self._packer = av.AudioResampler("flt", self.form[1], self.form[0], DECODE_BLOCK)

    def pack(self, frame: Any) -> None:
        """Store a frame, or with None whatever is still held back."""
        for packed in self._packer.resample(frame) if self._packer else ():
            self.spool.append(packed.to_ndarray().reshape(packed.samples, -1))

    @property
    def first_time(self) -> float:
        return self._lateness[0] if self._lateness else 0.0

    def gaps(self, origin: float, longest: float) -> np.ndarray:
        """Return rows of (position in the decoded sound, length), both in seconds.

        A frame's lateness is its timestamp less the sound decoded before it, and a gap is a step
        up in that. A running median keeps steps in place and removes jitter and stray timestamps.
        """
        if not self._lateness:
            return np.empty((0, 2))
        lateness = np.pad(self._lateness, JITTER_FRAMES, "edge")
        if np.abs(np.diff(lateness)).max() > LEAST_GAP:  # rare, and scipy is slow to load
            from scipy.ndimage import median_filter

            lateness = median_filter(lateness, 2 * JITTER_FRAMES + 1)
        steps = np.diff(lateness[JITTER_FRAMES:-JITTER_FRAMES], prepend=origin)
        return np.column_stack([self._positions, steps])[(steps > LEAST_GAP) & (steps < longest)]


def _demux(path: Path, container: Any, tracks: list[_Track]) -> float:
    """Decode the tracks. Return the time, in seconds, at which the last stream of any kind ends."""
    by_index, last = {track.stream.index: track for track in tracks}, {}
    try:
        for packet in container.demux():
            index = packet.stream.index
            if packet.pts is not None:
                last[index] = packet
            if index in by_index:
                by_index[index].add(path, packet)
    except av.error.PatchWelcomeError:  # as when a mono Ogg stream leads on to a stereo one
        raise BssError(
            f"{path} changes its format partway in a way that cannot be read; "
            "convert its parts one by one."
        ) from None
    except av.FFmpegError:
        for track in tracks:
            track.ends_badly = True
    for track in tracks:
        track.pack(None)
    ends = (float((each.pts + (each.duration or 0)) * each.time_base) for each in last.values())
    return max(ends, default=math.inf)


def _is_cut(container: Any, file: BinaryIO, tracks: list[_Track], end: float) -> bool:
    name, announced = container.format.name, (container.duration or 0) / av.time_base
    # Lyrics or padding may follow the last frame of an MP3.
    if name != "mp3" and any(track.ends_badly for track in tracks):
        return True
    if name == "ogg":  # it announces no length, but flags its last page
        file.seek(max(0, container.size - _OGG_PAGE_BYTES))
        page = file.read().rpartition(b"OggS\0")[2]
        if len(page) < 22:
            return True
        count = page[21]
        return not page[0] & 4 or len(page) < 22 + count + sum(page[22:][:count])
    if name == "mpegts":  # nor does this, but it is made of whole packets
        return all(container.size % size for size in _TS_PACKET_BYTES)
    # With no header to tell it, FFmpeg guesses the length from the size and the first bit rate.
    size = announced * (tracks[0].stream.codec_context.bit_rate or 0) / 8
    guessed = name in ("mp3", "aac") and size < 1.01 * container.size
    return not guessed and end < announced - LEAST_CUT


def _origin(container: Any, tracks: list[_Track]) -> float:
    """Return the timestamp, in seconds, at which a player starts."""
    first = min(track.first_time for track in tracks)
    pictures = [
        float(stream.start_time * stream.time_base)
        for stream in container.streams.video
        if stream.start_time is not None
        and av.stream.Disposition.attached_pic not in stream.disposition
    ]
    # These count from zero, unless the file is a piece of a long broadcast.
    from_zero = container.format.name.startswith(("matroska", "mov")) and first < CLOCK_JUMP
    return min([first, *(pictures or [0.0] * from_zero)])


def _assemble(path: Path, container: Any, tracks: list[_Track], cut: bool) -> AudioFile:
    """Put the tracks side by side on one timeline, at the highest of their rates."""
    rate, origin = max(track.form[0] for track in tracks), _origin(container, tracks)
    check_limits(path, rate, sum(track.spool.shape[1] for track in tracks))
    restarts = container.format.flags & av.format.Flags.ts_discont.value
    signals, names, notes = [], list[str](), list[str]()
    for number, track in enumerate(tracks, 1):
        called = f"Track {number} of {path}" if len(tracks) > 1 else str(path)
        gaps = track.gaps(origin, CLOCK_JUMP if restarts else math.inf)
        if gaps[:, 1].sum() > MAX_MISSING_HOURS * 3600:
            raise BssError(
                f"{called} has over {MAX_MISSING_HOURS} hours of gaps in its timestamps, "
                "which is the limit; convert it to WAV with ffmpeg, which closes them."
            )
        signal = _with_silence(track.spool, np.rint(gaps * track.form[0]).astype(int))
        signals.append(signal if track.form[0] == rate else Resampled(signal, track.form[0], rate))
        names += _channel_names(track)
        notes += _describe(called, gaps)
        if track.kinds > 1:
            notes.append(f"{called} changes format partway; all of it was brought to the richest.")
    if unread := len(container.streams.audio) - len(tracks):
        notes.append(f"{unread} of the sound tracks in {path} gave no sound; the rest were used.")
    length = max(signal.shape[0] for signal in signals)
    joined = SideBySide([Spans(signal, [(0, length)]) for signal in signals])
    samples = joined if len(signals) > 1 else signals[0]
    return AudioFile(path, rate, samples, tuple(names), None, cut, tuple(notes))


def _with_silence(signal: Signal, gaps: np.ndarray) -> Signal:
    """Return a view with zeros put in at each row of (position, length), in samples."""
    spans, start = [], 0
    for position, length in gaps.tolist():
        spans += [(start, position), (-length, 0)]
        start = position
    return Spans(signal, [*spans, (start, max(start, signal.shape[0]))]) if spans else signal


def _channel_names(track: _Track) -> list[str]:
    tags, channels = track.stream.metadata, track.spool.shape[1]
    # An Ogg stream's title is that of the piece. QuickTime calls a track's title its name.
    untitled = track.stream.container.format.name == "ogg"
    title = "" if untitled else (tags.get("title") or tags.get("name") or "").strip()
    numbered = title and channels > 1
    return [f"{title} {channel}" if numbered else title for channel in range(1, channels + 1)]


def _describe(called: str, gaps: np.ndarray) -> Iterator[str]:
    late = gaps[gaps[:, 0] == 0, 1].sum()
    if late:
        yield f"{called} has no sound for its first {late:.2f} s, which is kept as silence."
    if len(inner := gaps[gaps[:, 0] > 0]):
        where = "a gap at" if len(inner) == 1 else f"{len(inner)} gaps, the first at"
        yield (
            f"{called} has {where} {late + inner[0, 0]:.2f} s; "
            f"{inner[:, 1].sum():.2f} s of silence keeps what follows in time."
        )
