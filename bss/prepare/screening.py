"""Deciding which channels can be separated, and cleaning them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bss.errors import BssError
from bss.limits import MAX_CHANNELS, MAX_RATE
from bss.prepare import likeness
from bss.prepare.repair import Repaired, describe
from bss.prepare.survey import Survey, survey
from bss.signal.base import Signal, as_float, blocks

MIN_SECONDS = 0.5

_LEAST_SPAN = 1e-30  # below this, float32 has no digits left to compute with
_HISS_DB = -10.0  # steady noise that is louder than this, beside the loudest channel, is a source


@dataclass(frozen=True)
class Screened:
    """The usable part of a recording."""

    signal: Signal  # float32, the kept channels, at the input's level
    kept: tuple[int, ...]  # their places in the input, from 0
    names: tuple[str, ...]  # and what messages call them
    notes: tuple[str, ...]  # sentences on what was repaired or left out
    silences: tuple[np.ndarray, ...]  # of each kept channel, as in a survey


def screen(signal: Signal, rate: float, names: Sequence[str] | None = None) -> Screened:
    """Leave out dead and repeated channels and repair the rest, or refuse the recording.

    `names[c]` is what messages call channel c, such as "channel 2 of a.wav" or "b.wav".
    Integer samples are scaled to a range of -1 to 1.
    """
    whole = _recording_name(names)
    _check_form(signal, rate, whole)
    length, channels = signal.shape
    names = names or [f"channel {channel + 1}" for channel in range(channels)]
    found = survey(signal, rate)
    steady = likeness.steady_channels(found)

    dead = _dead(found, steady, length)
    if len(dead) == channels:
        raise BssError(f"There is no sound in {whole}; check the microphones and record again.")
    live = [channel for channel in range(channels) if channel not in dead]
    if len(live) < 2:
        channel, cause = next(iter(dead.items()))
        raise BssError(
            f"Only {names[live[0]]} has sound ({names[channel]} {cause}); "
            "supply two or more working microphones."
        )
    repeats = _repeats(signal, found, live)
    kept = [channel for channel in live if channel not in repeats]
    for copy, first in list(repeats.items()):  # a safety track takes the place of a clipped one
        if first in kept and found.clipped[first] and not found.clipped[copy]:
            kept[kept.index(first)], repeats[first] = copy, copy
            del repeats[copy]
    if len(kept) < 2:
        raise BssError(
            f"The channels of {whole} carry one and the same signal (dual mono); "
            "supply the raw channels of two or more microphones."
        )
    if steady[kept].all() and likeness.is_featureless(found.excerpts[kept[:8]]):
        raise BssError(
            f"There is only steady Gaussian noise in {whole}, which no method can tell apart; "
            "record sources that vary over time, such as speech or music."
        )

    causes = dead | {channel: f"repeats {names[first]}" for channel, first in repeats.items()}
    notes = [f"Left out {names[channel]}, which {causes[channel]}." for channel in sorted(causes)]
    if likeness.is_foreign(found.excerpts[kept[:5]]):
        notes.append(
            f"{names[kept[0]].replace('channel', 'Channel', 1)} shares no sound with the others, "
            f"so {names[kept[1]]} is the reference."
        )
        kept = [*kept[1:], kept[0]]
    notes += [note for channel in kept for note in describe(found, length, channel, names[channel])]
    silences = tuple(found.silences[channel] for channel in kept)
    called = tuple(names[channel] for channel in kept)
    return Screened(
        Repaired(signal, rate, found, kept), tuple(kept), called, tuple(notes), silences
    )


def _recording_name(names: Sequence[str] | None) -> str:
    files = [re.sub(r"^channel \d+ of ", "", name) for name in names or ["the recording"]]
    return " and ".join(dict.fromkeys(files))


def _check_form(signal: Signal, rate: float, whole: str) -> None:
    shape = signal.shape
    if not 0 < rate <= MAX_RATE:
        raise BssError(
            f"The rate of {whole} is {rate:g} Hz; it must be above 0 and at most "
            f"{MAX_RATE // 1000} kHz."
        )
    if len(shape) not in (1, 2):
        raise BssError(f"The audio is shaped {shape}; give it as (samples, channels).")
    if 0 in shape:
        raise BssError(f"There are no samples in {whole}; record or export it again.")
    if len(shape) == 1 or shape[1] == 1:
        raise BssError(
            f"There is only one channel in {whole} (mono); two or more microphones are needed."
        )
    if shape[0] <= MAX_CHANNELS < shape[1]:
        raise BssError(
            f"The audio is shaped {shape}, which looks like (channels, samples); "
            "transpose it to (samples, channels)."
        )
    if shape[1] > MAX_CHANNELS:
        raise BssError(
            f"There are {shape[1]} channels in {whole} and the limit is {MAX_CHANNELS}; give fewer."
        )
    if (kind := signal[:1].dtype).kind not in "fiu":
        raise BssError(f"The samples are of type {kind}; give real numbers.")
    if shape[0] < MIN_SECONDS * rate:
        seconds = np.floor(1000 * shape[0] / rate) / 1000
        raise BssError(
            f"There is only {seconds:g} s of audio in {whole}; at least {MIN_SECONDS} s is needed."
        )


def _dead(found: Survey, steady: np.ndarray, length: int) -> dict[int, str]:
    """Return the channels with no microphone signal, each with the reason."""
    span = found.high - found.low
    invalid = found.invalid > length / 2
    lively = (span >= _LEAST_SPAN) & ~invalid & ~steady
    dead = {}
    for channel in np.flatnonzero(~lively).tolist():
        if invalid[channel]:
            dead[channel] = "is made of NaN or infinite samples"
        elif span[channel] < _LEAST_SPAN:
            dead[channel] = "is silent"
        elif lively.any():
            level = found.excerpts.std(axis=(1, 2), dtype=float)
            quiet = level[channel] < level[lively].max() * 10 ** (_HISS_DB / 20)
            if quiet and not likeness.hears(found.excerpts[channel], found.excerpts[lively]):
                dead[channel] = "holds only hiss or hum"
    return dead


def _repeats(signal: Signal, found: Survey, live: list[int]) -> dict[int, int]:
    """Return the channels that repeat an earlier one, each with the one that it repeats."""
    excerpts = found.excerpts[live]
    if found.clipped[live].any():  # a copy at a lower gain differs where the other clips
        clipped = excerpts[found.clipped[live] > 0]
        peaks = np.concatenate([clipped.max(axis=2), -clipped.min(axis=2)])
        high = np.any(peaks > 0.9 * peaks.max(axis=1, keepdims=True), axis=0)
        if np.count_nonzero(~high) >= 16:
            excerpts = excerpts[:, ~high] - excerpts[:, ~high].mean(axis=(1, 2), keepdims=True)
    close = np.tril(likeness.differences_db(excerpts) < likeness.COPY_DB, -1)
    repeats: dict[int, int] = {}
    for later, first in np.argwhere(close).tolist():
        pair = [live[first], live[later]]
        if repeats.keys() & pair:
            continue
        others = np.delete(excerpts, [first, later], axis=0)
        usual = excerpts[[first, later]]
        if likeness.is_copy(usual, others) and _copy_throughout(signal, found, pair, usual):
            repeats[live[later]] = live[first]
    return repeats


def _copy_throughout(signal: Signal, found: Survey, pair: list[int], usual: np.ndarray) -> bool:
    """Look again where a pair differs most: a source may sound only between the excerpts."""
    usual = usual.astype(float)
    _, count, size = found.excerpts.shape
    floor, ceiling = found.floor[pair, None, None], found.ceiling[pair, None, None]
    if signal.shape[0] < 2 * count * size:
        return True
    rows = usual.reshape(2, -1)
    across = np.linalg.eigh(rows @ rows.T)[1][:, 0]
    worst = usual[:, :0]
    for block in blocks(signal, 64 * size):
        both = as_float(block[: len(block) // size * size, pair]).T.reshape(2, -1, size)
        both = both[:, ((floor < both) & (both < ceiling)).all(axis=(0, 2))].astype(float)
        worst = np.concatenate([worst, both - both.mean(axis=2, keepdims=True)], axis=1)
        worst = worst[:, np.argsort(np.sum(np.tensordot(across, worst, 1) ** 2, axis=1))[-32:]]
    # A click or two in one channel is not a source, and neither is rounding.
    apart = np.sum(np.tensordot(across, worst, 1) ** 2, axis=1)
    typical = np.sum(np.tensordot(across, usual, 1) ** 2, axis=1).max()
    stands_out = (apart > 100 * typical) & (apart > 1e-9 * np.sum(worst**2, axis=(0, 2)))
    both = np.concatenate([usual, worst], axis=1)
    return bool(np.count_nonzero(stands_out) < 8) or likeness.differ_in_patches(both)
