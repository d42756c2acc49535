"""One pass over a recording: its range, damage, silences and envelope, and excerpts of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from bss.prepare.coverage import inside, runs_of
from bss.signal.base import Progress, Signal, as_float, blocks
from bss.signal.views import Spans

FLAT_RUN = 64
"""This many equal samples in a row, at zero or at the DC offset, are digital silence."""

_FRAME_SECONDS = 0.032  # speech is about steady for this long
_EXCERPTS = 192  # gives statistics over the excerpts to about 7%,
_FEWEST_EXCERPTS = 64  # or to 12%,
_EXCERPT_VALUES = 1 << 22  # where there would be more values than this
_BLOCK_VALUES = 1 << 18  # a block stays in the cache
_LEAST_CLIP = 1 / 8  # of the range; an extreme nearer to the mean is a wave's resting level
_PILE_UP = 2.9  # a rounded crest holds at most 1 / (sqrt(2) - 1) = 2.4 times the next level
_SLOPE_SECONDS = 0.0005  # a difference over this long passes 1 kHz, and neither DC nor rumble
_SYLLABLE_SECONDS = 0.25  # steady noise varies by a decibel or so between stretches this long,
_RISE_DB = 6.0  # so a rise by this much
_PHRASE_SECONDS = 3.0  # over the quietest such stretch in this long is a sound
_PAUSE_SECONDS = 0.5  # noise this near to a sound belongs with it, as a pause between words does


@dataclass(frozen=True)
class Channel:
    """What a pass over a recording learns of one channel."""

    low: float
    high: float
    mean: float  # outside its silences
    invalid: int  # count of NaN and infinite samples
    floor: float  # level at which it clips from below, or -inf
    ceiling: float  # and from above, or inf
    clipped: int  # count of samples at those levels
    silences: np.ndarray  # (start, stop) rows of digital silence or NaN, in order
    envelope: np.ndarray  # (frames,), RMS around 1 kHz; 0 in a frame that a silence touches
    active: np.ndarray  # (frames,), whether there is more than steady noise

    @property
    def span(self) -> float:
        return self.high - self.low


@dataclass(frozen=True)
class Survey:
    """What a pass over a recording learns.

    frame: the samples in each of its consecutive frames.
    chosen: (excerpts,), frames spread evenly over the stretches that have sound.
    excerpts: (channels, excerpts, frame), those frames as `read_excerpts` gives them.
    """

    channels: tuple[Channel, ...]
    frame: int
    chosen: np.ndarray
    excerpts: np.ndarray

    def of(self, channels: list[int]) -> "Survey":
        """Return the survey of some of the channels."""
        some = tuple(self.channels[channel] for channel in channels)
        return Survey(some, self.frame, self.chosen, self.excerpts[channels])


class _Tally(NamedTuple):
    """One channel of one block."""

    low: float
    high: float
    at_low: int  # count of samples clipped at `low`
    at_high: int
    invalid: int
    flat: np.ndarray  # (start, stop, value) rows of runs of equal samples, with NaN taken as 0
    means: np.ndarray  # (frames,)
    envelope: np.ndarray  # (frames,)


def survey(signal: Signal, rate: float, progress: Progress | None = None) -> Survey:
    """Read a signal of at least one sample once, a block at a time, and then its excerpts."""
    length, width = signal.shape
    frame = min(length, 2 ** int(np.clip(round(np.log2(_FRAME_SECONDS * rate)), 6, 12)))
    step = frame * max(1, _BLOCK_VALUES // (frame * width))
    reach = 1 + int(_SLOPE_SECONDS * rate)
    tallies = []
    for index, block in enumerate(blocks(signal, step)):
        rows = np.ascontiguousarray(as_float(block).T)
        tallies.append([_tally(row, index * step, frame, reach) for row in rows])
        if progress:
            progress((index * step + len(block)) / length)
    channels = tuple(_channel(each, frame, rate) for each in zip(*tallies, strict=True))
    count = int(np.clip(_EXCERPT_VALUES // (frame * width), _FEWEST_EXCERPTS, _EXCERPTS))
    chosen = _frames_with_sound(channels, count, round(_PAUSE_SECONDS * rate / frame))
    return Survey(channels, frame, chosen, read_excerpts(signal, channels, chosen * frame, frame))


def read_excerpts(
    signal: Signal, channels: Sequence[Channel], starts: np.ndarray, size: int
) -> np.ndarray:
    """Return (channels, starts, size) samples less their mean, and 0 where silent or invalid."""
    audio = Spans(signal, np.column_stack([starts, starts + size]))[:]
    excerpts = audio.T.reshape(len(channels), len(starts), size).copy()
    for rows, channel in zip(excerpts, channels, strict=True):
        rows -= np.float32(channel.mean)
        if channel.invalid:
            rows[~np.isfinite(rows)] = 0
        if len(channel.silences):
            rows[inside(channel.silences, starts[:, None] + np.arange(size))] = 0
    return excerpts


def evenly(values: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` of the values, evenly spread from the first to the last."""
    return values[np.linspace(0, len(values) - 1, min(count, len(values))).round().astype(int)]


def _tally(row: np.ndarray, start: int, frame: int, reach: int) -> _Tally:
    """Sum up one channel of the block at sample `start`. `reach` is _SLOPE_SECONDS in samples."""
    low, high, invalid = row.min(), row.max(), 0
    if not np.isfinite([low, high]).all():
        valid = np.isfinite(row)
        low, high = row.min(initial=np.inf, where=valid), row.max(initial=-np.inf, where=valid)
        row, invalid = np.where(valid, row, 0), int(np.count_nonzero(~valid))
    # Squares of very quiet or very loud samples would leave the range of float32.
    peak = np.float32(max(-low, high, 1e-30))
    frames = (row[: len(row) // frame * frame] * (1 / peak)).reshape(-1, frame)
    slopes = frames[:, reach:] - frames[:, :-reach]
    return _Tally(
        low=float(low),
        high=float(high),
        at_low=_clipped_at(row, low),
        at_high=_clipped_at(row, high),
        invalid=invalid,
        flat=_flat_runs(row, start),
        means=np.einsum("fs->f", frames) / frame * peak,
        envelope=np.sqrt(np.vecdot(slopes, slopes) / (4 * frame)) * peak,
    )


def _clipped_at(row: np.ndarray, extreme: float) -> int:
    """Count the samples at an extreme, if they pile up there as only clipping makes them."""
    hits = row == extreme
    count = int(np.count_nonzero(hits))
    if count < 3 or count == len(row) or not np.any(hits[1:] & hits[:-1]):
        return 0
    # The crest of a coarsely quantised or periodic wave is flat too, but so is the next level.
    distance = np.abs(row[~hits] - extreme)
    return count if count > _PILE_UP * np.count_nonzero(distance == distance.min()) else 0


def _flat_runs(row: np.ndarray, start: int) -> np.ndarray:
    """Return (start, stop, value) for each run of at least FLAT_RUN equal samples."""
    glimpses = row[:: FLAT_RUN // 4]
    same = glimpses[1:] == glimpses[:-1]
    if not np.any(same[2:] & same[1:-1] & same[:-2]):
        return np.empty((0, 3))
    runs = runs_of(row[1:] == row[:-1]) + np.array([0, 1])
    runs = runs[runs[:, 1] - runs[:, 0] >= FLAT_RUN]
    return np.column_stack([start + runs, row[runs[:, 0]]])


def _channel(tallies: Sequence[_Tally], frame: int, rate: float) -> Channel:
    """Sum up the blocks of one channel."""
    low, high = min(each.low for each in tallies), max(each.high for each in tallies)
    flat = np.concatenate([each.flat for each in tallies])
    means = np.concatenate([each.means for each in tallies]).astype(float)
    envelope = np.concatenate([each.envelope for each in tallies])

    # A recorder's offset may lie on its digital silence too.
    mean = means[envelope > 0].mean() if envelope.any() else low if low == high else 0.0
    silent = (flat[:, 2] == 0) | (np.abs(flat[:, 2] - mean) <= abs(mean))
    edges, counts = np.unique(flat[silent, :2].astype(int), return_counts=True)
    silences = edges[counts == 1].reshape(-1, 2)  # runs that meet are one
    touched = np.column_stack([silences[:, 0] // frame, -(-silences[:, 1] // frame)])
    envelope[inside(touched, np.arange(len(envelope)))] = 0
    mean = means[envelope > 0].mean() if envelope.any() else mean

    reach = _LEAST_CLIP * (high - low)
    below = sum(each.at_low for each in tallies if each.low == low and mean - low > reach)
    above = sum(each.at_high for each in tallies if each.high == high and high - mean > reach)
    return Channel(
        low=low,
        high=high,
        mean=float(mean),
        invalid=sum(each.invalid for each in tallies),
        floor=low if below else -np.inf,
        ceiling=high if above else np.inf,
        clipped=below + above,
        silences=silences,
        envelope=envelope,
        active=find_activity(envelope, rate / frame),
    )


def find_activity(envelope: np.ndarray, rate: float) -> np.ndarray:
    """Return a mask of the frames that rise above the noise floor, found by minimum statistics.

    Frames of digital silence are passed over, as they would make any noise look like a rise.
    """
    running = envelope > 0
    size, reach = (max(1, round(each * rate)) for each in (_SYLLABLE_SECONDS, _PHRASE_SECONDS))
    power = ndimage.convolve1d(envelope[running].astype(float) ** 2, np.ones(size))
    active = np.zeros(len(envelope), bool)
    active[running] = power > ndimage.minimum_filter1d(power, reach) * 10 ** (_RISE_DB / 10)
    return active


def _frames_with_sound(channels: Sequence[Channel], count: int, pause: int) -> np.ndarray:
    """Return up to `count` frames, spread over those within `pause` frames of any activity.

    If those are too few, the nearest others make up the number, but digital silence never does.
    """
    active = np.logical_or.reduce([channel.active for channel in channels])
    running = np.logical_or.reduce([channel.envelope > 0 for channel in channels])
    frames = np.flatnonzero(running) if running.any() else np.arange(len(running))
    if active.any():
        distance = ndimage.distance_transform_cdt(~active)[frames]
        frames = frames[distance <= max(pause, np.sort(distance)[:count][-1])]
    return evenly(frames, count)
