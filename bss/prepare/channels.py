"""Choosing the channels that are microphones of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from bss.prepare import likeness
from bss.prepare.survey import Survey
from bss.signal.base import Signal, as_float, blocks

_LEAST_SPAN = 1e-30  # below this, float32 has no digits left to compute with
_HISS_DB = -10.0  # steady noise that is louder than this, beside the loudest channel, is a source


class Reason(Enum):
    """Why a channel is left out. The value completes "Left out channel 2, which ..."."""

    SILENT = "is silent"
    INVALID = "is made of NaN or infinite samples"
    NOISE = "holds only hiss or hum"
    COPY = "repeats"
    MIX = "is a mix of other channels"
    PROCESSED = "is a processed blend of other channels"


@dataclass(frozen=True)
class LeftOut:
    """Why one channel of the input is not used."""

    reason: Reason
    original: int | None = None  # for a copy, the kept input channel that it repeats, from 0

    def describe(self, names: Sequence[str]) -> str:
        """Return what is said of the channel, given the names of all the input's channels."""
        return self.reason.value + ("" if self.original is None else f" {names[self.original]}")


def choose_channels(
    signal: Signal, surveyed: Survey, steady: np.ndarray
) -> tuple[list[int], dict[int, LeftOut]]:
    """Return the channels to keep, and why each other one is left out.

    steady: a mask of the channels that hold nothing but steady noise or tones.
    """
    left_out = _dead(surveyed, steady, signal.shape[0])
    live = [channel for channel in range(signal.shape[1]) if channel not in left_out]
    if len(live) < 2:
        return live, left_out
    repeats = _repeats(signal, surveyed, live)
    kept = [channel for channel in live if channel not in repeats]
    for place, first in enumerate(kept):
        twins = [first, *(copy for copy in repeats if repeats[copy] == first)]
        # A safety track takes the place of a clipped one.
        kept[place] = best = min(twins, key=lambda channel: surveyed.clipped[channel] > 0)
        left_out |= {twin: LeftOut(Reason.COPY, best) for twin in twins if twin != best}
    return kept, dict(sorted(left_out.items()))


def _dead(surveyed: Survey, steady: np.ndarray, length: int) -> dict[int, LeftOut]:
    """Return the channels with no microphone signal."""
    excerpts, span = surveyed.excerpts, surveyed.high - surveyed.low
    invalid = surveyed.invalid > length / 2
    lively = (span >= _LEAST_SPAN) & ~invalid & ~steady
    dead = {}
    for channel in np.flatnonzero(~lively).tolist():
        if invalid[channel]:
            dead[channel] = LeftOut(Reason.INVALID)
        elif span[channel] < _LEAST_SPAN:
            dead[channel] = LeftOut(Reason.SILENT)
        elif lively.any():
            level = excerpts.std(axis=(1, 2), dtype=float)
            quiet = level[channel] < level[lively].max() * 10 ** (_HISS_DB / 20)
            if quiet and not likeness.hears(excerpts[channel], excerpts[lively]):
                dead[channel] = LeftOut(Reason.NOISE)
    return dead


def _repeats(signal: Signal, surveyed: Survey, live: list[int]) -> dict[int, int]:
    """Return the channels that repeat an earlier one, each with the one that it repeats."""
    excerpts = surveyed.excerpts[live]
    if surveyed.clipped[live].any():  # a copy at a lower gain differs where the other clips
        clipped = excerpts[surveyed.clipped[live] > 0]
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
        if likeness.is_copy(usual, others) and _copy_throughout(signal, surveyed, pair, usual):
            repeats[live[later]] = live[first]
    return repeats


def _copy_throughout(signal: Signal, surveyed: Survey, pair: list[int], usual: np.ndarray) -> bool:
    """Look again where a pair differs most: a source may sound only between the excerpts."""
    usual = usual.astype(float)
    _, count, size = surveyed.excerpts.shape
    floor, ceiling = surveyed.floor[pair, None, None], surveyed.ceiling[pair, None, None]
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
