"""Any recording as one channel at 8 kHz, a stretch at a time."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from bss.errors import BssError
from bss.signal.base import Signal, blocks
from bss.speech.vocoder.analysis import analyse
from bss.speech.vocoder.frames import HOP, RATE, Frames, frame_count, join

LOWEST_RATE, HIGHEST_RATE = 1000, 384_000
MOST_CHANNELS = 64
LOUDEST = 1e12
_MARGIN = 25 * HOP  # samples on either side that let the pitch track settle
_RUN = 2000  # frames analysed at once


def mono_length(audio: Signal, rate: float) -> int:
    """Return the number of samples at 8 kHz, or refuse what is not audio."""
    if len(audio.shape) != 2 or not audio.shape[0] or not 1 <= audio.shape[1] <= MOST_CHANNELS:
        raise BssError(
            f"Audio is shaped (samples, channels), with at least one sample and at most "
            f"{MOST_CHANNELS} channels, not {tuple(audio.shape)}."
        )
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise BssError(f"The sample rate must be {LOWEST_RATE} to {HIGHEST_RATE} Hz, not {rate}.")
    return max(1, round(audio.shape[0] * RATE / rate))


def mono(audio: Signal, rate: float) -> Iterator[np.ndarray]:
    """Yield the channels' mean at 8 kHz as float32 pieces, `mono_length` samples in all."""
    left, weights = mono_length(audio, rate), _weights(audio)
    resampler = soxr.ResampleStream(rate, RATE, 1)
    for block in blocks(audio):
        wave = _checked(block).dot(weights)
        piece = (wave if rate == RATE else resampler.resample_chunk(wave))[:left]
        left -= len(piece)
        yield piece
    rest = resampler.resample_chunk(np.zeros(0, np.float32), last=True)[:left]
    yield np.pad(rest, (0, left - len(rest)))


def _checked(block: np.ndarray) -> np.ndarray:
    """Return a block as float32, or refuse samples that are not finite or would overflow."""
    if not -LOUDEST <= float(block.min()) <= float(block.max()) <= LOUDEST:
        raise BssError(
            f"The audio holds NaN, infinity or samples beyond {LOUDEST:g}; repair or scale it."
        )
    return block.astype(np.float32, copy=False)


def _weights(audio: Signal) -> np.ndarray:
    """Return (channels,) weights of ±1 / channels, so that an inverted channel does not cancel."""
    channels = audio.shape[1]
    products = np.zeros((channels, channels))
    for block in blocks(audio, 1 << 16) if channels > 1 else ():
        centred = _checked(block) - block.mean(axis=0, dtype=float)
        products += centred.T @ centred
    power = products.diagonal()
    opposed = products[power.argmax()] < -0.5 * np.sqrt(power * power.max())
    return (np.where(opposed, -1, 1) / channels).astype(np.float32)


def analysed(pieces: Iterable[np.ndarray], lengths: Iterable[int]) -> Iterator[Frames]:
    """Yield runs of frames of these lengths from consecutive pieces of 8 kHz audio."""
    source, held, lead = iter(pieces), np.zeros(0, np.float32), 0
    for length in lengths:
        end = lead + length * HOP
        while len(held) < end + _MARGIN and (piece := next(source, None)) is not None:
            held = np.concatenate([held, piece])
        yield analyse(held[: end + _MARGIN])[lead // HOP : end // HOP]
        lead = min(end, _MARGIN)
        held = held[end - lead :]


def whole_frames(audio: Signal, rate: float) -> Frames:
    """Return all the frames of a recording, without holding its samples."""
    total = frame_count(mono_length(audio, rate))
    lengths = (min(_RUN, total - start) for start in range(0, total, _RUN))
    return join(*analysed(mono(audio, rate), lengths))
