"""Fitting recordings of any length into the room that a page has for sound."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soundfile as sf

from bss.signal.tracks import Track, at_rate
from bss.views.overview import COLUMNS, Overview, overview, rows_of, telling_stretches

RATES = (48000, 32000, 24000, 16000)
ENOUGH = 30.0  # seconds that are worth a lower rate
EXCERPT = 5.0  # seconds, at the least, unless that would leave fewer than two
MOST_EXCERPTS = 6  # their times fit across a phone
FADE = 0.01  # seconds, so that a cut is not taken for an artefact
PEAK = 0.9


@dataclass(frozen=True)
class Excerpts:
    """The same stretches of every track, joined. One gain brings the highest peak to PEAK."""

    tracks: list[Track]
    rate: int
    starts: list[float]  # in seconds of the recording
    seconds: float  # of each stretch
    whole: Overview | None  # of the recording, if some of it was left out


def excerpts(tracks: Sequence[Track], length: int, rate: int, size: float) -> Excerpts:
    """Return as much of `length` samples of the tracks as takes `size` bytes at 16 bits."""
    room = size / 2 / len(tracks)
    rates = [min(rate, lower) for lower in RATES]
    new_rate = next((r for r in rates if r * min(length / rate, ENOUGH) <= room), rates[-1])
    seconds, starts, whole = length / rate, [0.0], None
    if seconds * new_rate > room:
        count = int(np.clip(room / new_rate / EXCERPT, 2, MOST_EXCERPTS))
        samples = int(room / new_rate / count * rate)
        step = min(-(-length // COLUMNS), samples)
        whole = overview(rows_of(tracks), length, rate, step=step)
        firsts = telling_stretches(whole.energy[:, : length // step], samples // step, count)
        starts, seconds = [first * step / rate for first in firsts], samples // step * step / rate

    each = max(1, round(seconds * new_rate))
    fade = np.linspace(0, 1, min(each, max(1, round(FADE * new_rate))))
    joined = []
    for track in at_rate(tracks, new_rate):
        cuts = np.array([track.read(at := round(start * new_rate), at + each) for start in starts])
        if whole:
            cuts[:, : len(fade)] *= fade
            cuts[:, -len(fade) :] *= fade[::-1]
        joined.append(cuts.astype(np.float32).reshape(-1, 1))
    gain = PEAK / (max(float(np.abs(audio).max()) for audio in joined) or 1)
    for audio in joined:
        np.multiply(audio, gain, out=audio, dtype=float)
    cut = [Track(one.name, audio, 0, new_rate) for one, audio in zip(tracks, joined, strict=True)]
    return Excerpts(cut, new_rate, starts, seconds, whole)


def flac(track: Track) -> bytes:
    """Return a track as 16-bit FLAC, which browsers decode with no delay and no artefacts."""
    file = io.BytesIO()
    sf.write(file, track.signal[:], round(track.rate or 1), "PCM_16", format="FLAC")
    return file.getvalue()
