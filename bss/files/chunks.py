"""What libsndfile does not tell of a WAV or AIFF: where its audio ends, its time and its tracks.

After a 12-byte head, such a file is a row of chunks: a 4-letter name, a 32-bit size and a body.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO, Literal
from xml.etree import ElementTree

_HEAD = re.compile(rb"(?:RIFF|RIFX|RF64|BW64)....WAVE|FORM....AIF[FC]", re.DOTALL)
_NAME = re.compile(rb"[ -~]{4}")
# What recorders and taggers put after the audio. The last three are tags and not chunks.
_TRAILER = re.compile(rb"LIST|iXML|bext|cue |smpl|_PMX|id3 |ID3 |ID3[\2-\4]\0|TAG|APETAGEX")
_ID3V1_BYTES = 128
_TAIL_BYTES = 1 << 22  # how far from the end trailers are sought when the header does not tell
_MOST_CHUNKS, _MOST_TEXT_BYTES = 1000, 1 << 20
_BEXT_DESCRIPTION, _BEXT_TIME_REFERENCE = slice(0, 256), slice(338, 346)  # EBU Tech 3285


@dataclass(frozen=True)
class Layout:
    audio: range  # the bytes of the file that are sound
    stale: bool  # the header announces less than that, or was written before the length was known
    cut: bool  # it announces more
    joined: bool  # another whole file follows
    big_endian: bool
    time_reference: int | None  # samples since midnight
    track_names: dict[int, str]  # by channel, from 0


def read_layout(file: BinaryIO) -> Layout | None:
    """Return the layout of a WAV, RF64 or AIFF, and None for any other file."""
    if not (head := _HEAD.fullmatch(_read(file, 0, 12))):
        return None
    chunks = _Chunks(file, "big" if head[0][:4] in (b"RIFX", b"FORM") else "little")
    bodies: dict[bytes, range] = {}
    for name, body in chunks.starting_at(12):
        bodies[name] = body
        if name in (b"data", b"SSND"):
            break
    else:
        return None
    start, stop = body.start, body.stop
    if name == b"SSND":
        start += 8 + chunks.number(start, 4)
    elif b"ds64" in bodies:
        stop = start + chunks.number(bodies[b"ds64"].start + 8, 8)

    # A writer that cannot know the size puts in about 2 or 4 GB.
    unknown = -(stop - start) % 2**31 <= 2**24 and stop > start
    cut = stop > chunks.size and not unknown
    end = chunks.size if cut else chunks.end_of_audio(start, stop)
    bodies = dict(chunks.starting_at(end)) | bodies
    bext, ixml = (chunks.text(bodies.get(name, range(0))) for name in (b"bext", b"iXML"))
    return Layout(
        audio=range(start, end),
        stale=end != stop and not cut,
        cut=cut,
        joined=not bodies.keys().isdisjoint([b"RIFF", b"FORM"]),
        big_endian=chunks.order == "big",
        time_reference=int.from_bytes(bext[_BEXT_TIME_REFERENCE], "little") if bext else None,
        track_names=_ixml_names(ixml) or _bext_names(bext),
    )


class _Chunks:
    def __init__(self, file: BinaryIO, order: Literal["big", "little"]) -> None:
        self._file, self.order, self.size = file, order, file.seek(0, os.SEEK_END)

    def number(self, position: int, width: int) -> int:
        return int.from_bytes(_read(self._file, position, width), self.order)

    def text(self, body: range) -> bytes:
        return _read(self._file, body.start, min(len(body), _MOST_TEXT_BYTES))

    def starting_at(self, position: int) -> Iterator[tuple[bytes, range]]:
        """Yield the name and body of each chunk, for as long as there seems to be one."""
        for _ in range(_MOST_CHUNKS):
            position = self._after_padding(position)
            head = _read(self._file, position, 10)
            if head.startswith(b"TAG") and position + _ID3V1_BYTES == self.size:
                body = range(position, self.size)
            elif re.match(rb"ID3[\2-\4]\0", head):  # its size has seven bits to a byte
                size = sum(byte << 7 * place for place, byte in enumerate(head[:5:-1]))
                body = range(position + 10, position + 10 + size)
            elif _NAME.match(head) and len(head) >= 8:
                body = range(position + 8, position + 8 + int.from_bytes(head[4:8], self.order))
            else:
                return
            yield head[:4], body
            position = body.stop

    def end_of_audio(self, start: int, stop: int) -> int:
        """Return where audio ends that is announced to end at `stop`."""
        for end in range(stop, self.size + 1, 2**32):  # sizes past 4 GB wrap around
            after = self._after_padding(end) if (end - start) % 2 else end
            # A tag that is cut short or followed by padding still shows that the audio has ended.
            known = _TRAILER.match(_read(self._file, after, 8))
            if after == self.size or (known and len(known[0]) > 3) or self._fills_the_rest(after):
                return end
        first = max(stop if stop < self.size else start, self.size - _TAIL_BYTES)
        trailers = _TRAILER.finditer(_read(self._file, first, _TAIL_BYTES))
        places = (first + trailer.start() for trailer in trailers)
        return next(filter(self._fills_the_rest, places), self.size)

    def _fills_the_rest(self, position: int) -> bool:
        """Whether chunks lead from here to the file's very end, as audio would not by chance."""
        return any(0 <= self.size - body.stop <= 1 for _, body in self.starting_at(position))

    def _after_padding(self, position: int) -> int:
        """A body of odd size should be followed by a zero, but some writers leave it out."""
        return position + (_read(self._file, position, 1) == b"\0")


def _read(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


def _ixml_names(ixml: bytes) -> dict[int, str]:
    names = {}
    with suppress(ElementTree.ParseError, ValueError, LookupError):
        for place, track in enumerate(ElementTree.fromstring(ixml.strip(b"\0 \r\n")).iter("TRACK")):
            channel = int(track.findtext("INTERLEAVE_INDEX") or place + 1) - 1
            names[channel] = track.findtext("NAME", "").strip()
    return names


def _bext_names(bext: bytes) -> dict[int, str]:
    """Field recorders describe the recorded tracks in order, in lines such as `sTRK3=Boom`."""
    description = bext[_BEXT_DESCRIPTION].split(b"\0")[0].decode(errors="replace")
    names = re.findall(r"^[a-z]TRK\w+=(.*)$", description, re.MULTILINE)
    return dict(enumerate(name.strip() for name in names))
