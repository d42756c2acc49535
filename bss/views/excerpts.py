"""Fitting recordings of any length into the bytes that a page has for sound."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import av
import numpy as np
import soundfile as sf

from bss.kernels.threads import each_of
from bss.signal.base import Progress
from bss.signal.tracks import Track, at_rate
from bss.views.overview import Overview

RATES = 8000, 48000  # the lowest and highest that are stored
PEAK = 0.9
EXCERPTS = 6
OVERLAP = 0.1  # seconds that a piece runs past a join, for a codec to settle and a player to fade
TOP_BIT_RATE = 128_000  # of Opus, past which one channel sounds no better
FLAC_BIT_RATE = 64_000  # with less room than this for each track, FLAC is not worth a try
PACKET_BIT_RATE = 1000  # that WebM adds to Opus
PIECE_BYTES = 800  # of a piece's headers, its last packet and its markup

Span = tuple[float, float]  # (start, stop) in seconds of the recording


@dataclass(frozen=True)
class Budget:
    size: float  # bytes for all tracks
    bit_rate: int  # the lowest for a track; below it, time is left out instead
    piece: float = math.inf  # seconds in one file, at the most


@dataclass(frozen=True)
class Piece:
    """A stretch that is played from `start` to `stop`, and stored from `first` to `last`."""

    start: float
    stop: float
    first: float
    last: float


@dataclass(frozen=True)
class Sound:
    """The same pieces of every track, each a file that a browser decodes alone."""

    files: list[list[bytes]]  # by piece, then by track
    pieces: list[Piece]
    excerpts: list[Span]  # empty if the whole recording is held
    bit_rate: int | None  # of Opus; None for FLAC

    @property
    def media_type(self) -> str:
        return "audio/webm" if self.bit_rate else "audio/flac"


def fit_sound(
    tracks: Sequence[Track],
    views: Sequence[Overview],
    seconds: float,
    rate: int,
    budget: Budget,
    progress: Progress,
) -> Sound:
    """Return the first that fits: all as FLAC, all as Opus, or excerpts as Opus.

    views: of each track. One gain brings the highest of their peaks to PEAK.
    """
    gain = PEAK / (max(float(view.peaks[0]) for view in views) or 1)
    bits = 8 * budget.size / len(tracks)
    excerpts: list[Span] = []
    pieces = _pieces([(0, seconds)], budget.piece)
    if _bit_rate(bits, pieces) >= FLAC_BIT_RATE:
        files, size = [], 0
        for row in _encoded(tracks, pieces, gain, int(np.clip(rate, *RATES)), _flac):
            files.append(row)
            if (size := size + sum(len(file) + PIECE_BYTES for file in row)) > budget.size:
                break
        else:
            return Sound(files, pieces, excerpts, None)

    held = min(seconds, bits / (budget.bit_rate + PACKET_BIT_RATE))
    while _bit_rate(bits, pieces) < budget.bit_rate:
        held *= 0.98  # until there is room for the pieces' headers and overlaps too
        excerpts = _excerpts(views, held, rate)
        pieces = _pieces(excerpts, budget.piece)
    bit_rate, files = min(TOP_BIT_RATE, _bit_rate(bits, pieces)), []
    for row in _encoded(tracks, pieces, gain, RATES[1], partial(_opus, bit_rate=bit_rate)):
        files.append(row)
        progress(len(files) / len(pieces))
    return Sound(files, pieces, excerpts, bit_rate)


def _bit_rate(bits: float, pieces: Sequence[Piece]) -> int:
    """Return the rate of Opus, in whole kb/s, at which one track's pieces take at most `bits`."""
    stored = sum(piece.last - piece.first for piece in pieces)
    return 1000 * int(((bits - 8 * PIECE_BYTES * len(pieces)) / stored - PACKET_BIT_RATE) / 1000)


def _pieces(spans: Sequence[Span], longest: float) -> list[Piece]:
    pieces = []
    for first, last in spans:
        joins = np.arange(first, last - OVERLAP, min(longest, last - first))[1:].tolist()
        pieces += [
            Piece(start, stop, max(first, start - OVERLAP), min(last, stop + OVERLAP))
            for start, stop in pairwise([first, *joins, last])
        ]
    return pieces


def _excerpts(views: Sequence[Overview], seconds: float, rate: int) -> list[Span]:
    """Return up to EXCERPTS stretches, at most `seconds` in all. Those that touch are joined."""
    step, each = views[0].step, int(seconds * rate / EXCERPTS)
    width = max(1, each // step)
    energy = np.concatenate([view.energy[:, :-1] for view in views])  # the last column overhangs
    spans: list[Span] = []
    for column in telling_stretches(energy, width, EXCERPTS):
        start, stop = column * step / rate, (column * step + min(each, width * step)) / rate
        if spans and spans[-1][1] == start:
            start = spans.pop()[0]
        spans.append((start, stop))
    return spans


def telling_stretches(energy: np.ndarray, width: int, count: int) -> list[int]:
    """Return the first columns of `count` stretches, `width` long, in which every row is heard.

    energy: (rows, columns). A row counts for less the more of it has been chosen already, which
    gives a rare talker a turn, and a stretch counts for less beside a chosen one.
    """
    slots = energy.shape[1] // width
    shares = energy[:, : slots * width].reshape(len(energy), slots, width).sum(axis=2)
    totals = shares.sum(axis=1, keepdims=True)
    shares = shares / np.where(totals, totals, 1)
    heard, distance = np.zeros((len(energy), 1)), np.full(slots, np.inf)
    for _ in range(min(count, slots)):
        gain = (np.sqrt(heard + shares) - np.sqrt(heard)).sum(axis=0) + 1e-9
        apart = np.clip(distance * count / slots, 0.25, 1)
        best = int(np.where(distance > 0, gain * apart, -1).argmax())
        heard += shares[:, [best]]
        distance = np.minimum(distance, np.abs(np.arange(slots) - best))
    return (np.flatnonzero(distance == 0) * width).tolist()


def _encoded(
    tracks: Sequence[Track],
    pieces: Sequence[Piece],
    gain: float,
    rate: int,
    encode: Callable[[np.ndarray, int], bytes],
) -> Iterator[list[bytes]]:
    """Yield a file of each track for each piece."""
    tracks = at_rate(tracks, rate)
    for piece in pieces:
        first, last = round(piece.first * rate), round(piece.last * rate)
        waves = [(gain * track.read(first, last)).astype(np.float32) for track in tracks]
        yield each_of(lambda wave: encode(wave, rate), waves)


def _flac(wave: np.ndarray, rate: int) -> bytes:
    file = io.BytesIO()
    sf.write(file, wave, rate, "PCM_16", format="FLAC")
    return file.getvalue()


def _opus(wave: np.ndarray, rate: int, bit_rate: int) -> bytes:
    """Return float32 samples as Opus in WebM, the container that Safari has played the longest."""
    # "lowdelay" is the transform codec alone. It is four times as fast as the speech codec, never
    # exceeds a constrained rate, and keeps to one kind of packet, which some Safaris need.
    options = {"application": "lowdelay", "vbr": "constrained", "frame_duration": "60"}
    frame = av.AudioFrame.from_ndarray(wave[None], format="flt", layout="mono")
    frame.rate, frame.pts = rate, 0
    file = io.BytesIO()
    with av.open(file, "w", "webm", {"fflags": "+bitexact"}) as container:
        stream = container.add_stream("libopus", rate, options, layout="mono", bit_rate=bit_rate)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()
