"""Telling which stretches of digital silence are gaps.

A muted or unplugged microphone misses sound that it would have heard. A call's own track and a
gated microphone miss nothing of their own: they are silent because their talker is. The two
differ in what the channel does while it runs, whatever the share of the time.
"""

import numpy as np
from scipy import ndimage, special

from bss.prepare.coverage import SHORTEST_GAP, Coverage, runs_of
from bss.prepare.likeness import SPEECH_BINS, coherence_over_chance, normalised, spectra_of
from bss.prepare.survey import Channel, Survey, evenly, read_excerpts
from bss.signal.base import Signal

_SHORTEST_END = 0.02  # seconds at either end, where leaving a gap out costs no further run
_FRAMES = 512  # leaves each bin a dozen or more lacking cells
_BAND = 8  # bins, 250 Hz: two microphones in one sound field agree on its level to a few dB,
_LACKING_DB = -15.0  # so one that is this far below its usual share lacks the other's sound
_LACKING_SHARE = 0.05  # of the loud cells; a talker's reverberation alone makes more
_BLEED = 0.02  # squared coherence; bleed across a room keeps more, even in frames this short
_LONGEST_HOLD = 1.5  # seconds for which a gate may stay open once its sound has died away
_ACCIDENT = 0.01  # chance that mutes at random times would fall into pauses as closings do


def find_gaps(signal: Signal, rate: int, surveyed: Survey) -> list[np.ndarray]:
    """Return each channel's gaps as (start, stop) rows, in samples."""
    length = signal.shape[0]
    running = Coverage.from_gaps([channel.silences for channel in surveyed.channels], length)
    gaps = []
    for index, channel in enumerate(surveyed.channels):
        spans = channel.silences
        if len(spans):
            # Only the time in which another channel runs counts.
            missed = np.append(0, np.cumsum(np.diff(running.edges) * ~running.present[:, index]))
            seconds = np.diff(np.interp(spans, running.edges, missed))[:, 0] / rate
            outer = (spans[:, 0] == 0) | (spans[:, 1] == length)
            spans = spans[seconds > np.where(outer, _SHORTEST_END, SHORTEST_GAP)]
        if len(spans) and (
            _has_gate(channel, rate / surveyed.frame) or _is_feed(signal, surveyed, index)
        ):
            spans = spans[:0]
        gaps.append(spans)
    return gaps


def _has_gate(channel: Channel, frame_rate: float) -> bool:
    """Say whether a channel falls silent only when its sound has died away, and always then."""
    power = channel.envelope.astype(float) ** 2
    stops = runs_of(power > 0)[:, 1]
    stops = stops[stops < len(power)]
    if not len(stops):
        return False
    # The median and the margin of 6 dB keep the flutter of noise from ending a quiet stretch.
    threshold = 4 * np.quantile(power[stops - 1], 0.75)
    quiet = (power > 0) & (ndimage.median_filter(power, 5) < threshold)
    hold = np.diff(runs_of(quiet)).max(initial=0) / frame_rate
    in_pauses = np.count_nonzero(power[stops - 1] < threshold)
    chance = special.bdtrc(in_pauses - 1, len(stops), quiet.sum() / np.count_nonzero(power))
    return bool(chance < _ACCIDENT and hold < _LONGEST_HOLD)


def _is_feed(signal: Signal, surveyed: Survey, index: int) -> bool:
    """Say whether a channel, while it runs, lacks some of the others' sound altogether.

    A microphone in the room has all of it. One close to a talker has some only as faint bleed,
    which is still coherent. A line feed has none of the room's talkers, nor its own reverberation.
    """
    running = np.array([channel.envelope > 0 for channel in surveyed.channels])
    frames = evenly(np.flatnonzero(running[index] & (running.sum(axis=0) > 1)), _FRAMES)
    if not len(frames):  # tracks that take strict turns
        return True
    excerpts = read_excerpts(signal, surveyed.channels, frames * surveyed.frame, surveyed.frame)
    spectra = spectra_of(normalised(excerpts))[..., :SPEECH_BINS].transpose(2, 0, 1)
    return all(
        _lacks(spectra[:, [index, other]][..., shared])
        for other, shared in enumerate(running[:, frames])
        if other != index and shared.any()
    )


def _lacks(pair: np.ndarray) -> bool:
    """Say whether the first of two channels, (bins, 2, frames), lacks sound of the second."""
    power = np.square(np.abs(pair), dtype=float) + np.finfo(np.float32).tiny
    own, theirs = power.reshape(-1, _BAND, *pair.shape[1:]).sum(axis=1).swapaxes(0, 1)
    loud = theirs >= np.median(theirs, axis=1, keepdims=True)
    ratio = np.where(loud, own / theirs, np.nan)
    lacking = ratio < np.nanquantile(ratio, 0.9, axis=1, keepdims=True) * 10 ** (_LACKING_DB / 10)
    phases = np.exp(1j * np.angle(pair)) * lacking.repeat(_BAND, axis=0)[:, None]
    cells = lacking.sum(axis=1).repeat(_BAND)
    excess = coherence_over_chance(phases)[cells > 0, 0, 1] - 1  # cells times squared coherence
    return bool(lacking.sum() > _LACKING_SHARE * loud.sum() and excess.sum() < _BLEED * cells.sum())
