"""The stretches before a recorder started and after it stopped, where its channels are zero."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from bss.dsp.signal import Signal
from bss.separation.long import imitation
from bss.separation.long.imitation import Filters
from bss.separation.long.playback import FADE, Render, Stretch, filtered

Array = np.ndarray
_SHORTEST = 0.02  # seconds of zeros that are a gap
_WORTH_SAYING = 0.25  # seconds
_LEAST_COVERED = 2.0  # seconds that all channels must share for the rest to count as gaps
_LEARN_SECONDS, _LEARN_VALUES = 24, 1 << 22


def _leading_zeros(signal: Signal, backwards: bool) -> Array:
    length, channels = signal.shape
    counts, done, step = np.full(channels, length), 0, 256
    while done < length and counts.max() == length:
        end = min(done + step, length)
        sounds = (
            signal[length - end : length - done][::-1] if backwards else signal[done:end]
        ) != 0
        counts = np.minimum(counts, np.where(sounds.any(0), done + sounds.argmax(0), length))
        done, step = end, min(4 * step, (1 << 20) // channels)
    return counts


def coverage(signal: Signal, rate: int) -> Array:
    """Return the first sample and the end of each channel's recording: (channels, 2).

    Silence in all channels at once is no gap.
    """
    length = signal.shape[0]
    zeros = np.stack([_leading_zeros(signal, False), _leading_zeros(signal, True)], 1)
    zeros[zeros - zeros.min(0) < _SHORTEST * rate] = 0
    if length - zeros.max(0).sum() < _LEAST_COVERED * rate:
        zeros[:] = 0
    return np.stack([zeros[:, 0], length - zeros[:, 1]], 1)


def describe(spans: Array, length: int, rate: int, names: Sequence[str]) -> list[str]:
    """Name the stretches that channels miss, given their `coverage`."""
    return [
        f"There is no sound on {name} from {since / rate:.2f} to {until / rate:.2f} s; the sound "
        "there is kept, but with fewer microphones to separate it."
        for name, (first, end) in zip(names, spans, strict=True)
        for since, until in ((0, first), (end, length))
        if until - since > _WORTH_SAYING * rate
    ]


def _stand_in(
    signal: Signal,
    rate: int,
    present: Array,
    near: range,
    teacher: Stretch,
    shift: int,
    microphones: Sequence[int],
) -> Render:
    """Learn, next to a gap, how the outputs follow from the channels that it has."""
    audio = signal[near.start : near.stop][:, present]
    sources = teacher.prepare()(near.start - shift, near.stop - shift)
    heard = present[list(microphones)]
    if not heard.any():  # the reference is missing, so the next microphone takes its place
        whole = sources.sum(1, keepdims=True)
        other = audio[:, :1] * (imitation.rms(whole) / imitation.rms(audio[:, :1]))
        sources = sources + (other - whole) / sources.shape[1]
    elif not heard.all():  # bleed is all there is of those talkers, and it stays where it is
        sources = sources * heard
    size = imitation.sizes(len(audio) / rate / 4, rate)[0]
    taps = imitation.regression(audio, sources, size)
    filters = Filters.of(taps, size, imitation.adds_up(sources, audio))
    return filtered(signal, rate, lambda block: filters(block[:, present]))


def bridged(
    signal: Signal, rate: int, spans: Array, inner: Sequence[Stretch], microphones: Sequence[int]
) -> list[Stretch]:
    """Extend the stretches of the part that every channel covers to the whole signal.

    spans: from `coverage`. microphones: where each column of the outputs is heard.
    """
    length, channels = signal.shape
    first, end = int(spans[:, 0].max()), int(spans[:, 1].min())
    learn, fade = min(round(_LEARN_SECONDS * rate), _LEARN_VALUES // channels), round(FADE * rate)

    def shifted(stretch: Stretch) -> Render:
        render = stretch.prepare()
        return lambda start, stop: render(start - first, stop - first)

    out = [Stretch(first + each.stop, partial(shifted, each)) for each in inner]
    if end < length:  # the fade must be over while every channel is still there
        out[-1] = Stretch(end - fade, out[-1].prepare)
    for start, stop in pairwise(sorted({0, length, *spans.ravel().tolist()})):
        if first <= start < end:
            continue
        if start < first:
            teacher, near = inner[0], range(first, first + min(learn, inner[0].stop))
        else:
            since = first + (inner[-2].stop if len(inner) > 1 else 0)
            teacher, near = inner[-1], range(max(since, end - learn), end)
        present = (spans[:, 0] <= start) & (stop <= spans[:, 1])
        prepare = partial(_stand_in, signal, rate, present, near, teacher, first, microphones)
        out.append(Stretch(stop, prepare))
    return sorted(out, key=lambda stretch: stretch.stop)
