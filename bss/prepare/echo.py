"""Finding a channel that has its sound long before the others, as a call's own track does."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from bss.prepare.correlation import ACOUSTIC, SIGNIFICANT, Mono, correlate
from bss.prepare.likeness import HEARD, coherent_shares
from bss.prepare.survey import Survey, evenly
from bss.signal.base import Signal

_LATEST_ECHO = 0.75  # seconds; a wireless loudspeaker on a busy computer is up to 0.5 s late
_HEAD_START = 0.004  # seconds that a track keeps over its echo, so that a causal filter fits
_RATE = 4000  # the smallest loudspeaker still plays the upper half of this band
_WINDOW_SECONDS = 2
_WINDOWS = 12
_MEMBERS = 4  # channels of a group that are correlated; more would only repeat them


def find_leads(signal: Signal, rate: int, surveyed: Survey) -> np.ndarray:
    """Return the seconds by which each channel has its sound before the others, or after if < 0.

    Channels that are coherent within a frame form a group, and have one value. It is 0 if the
    group shares no sound with the rest, or if there is no other group.
    """
    leads = np.zeros(signal.shape[1])
    heard = coherent_shares(surveyed.excerpts) > HEARD
    if heard.all():
        return leads
    count, groups = connected_components(heard, directed=False)
    members = [np.flatnonzero(groups == group)[:_MEMBERS].tolist() for group in range(count)]
    monos = [
        [Mono(signal, rate, c, surveyed.channels[c], surveyed.frame) for c in each]
        for each in members
    ]
    for group, (own, *_) in enumerate(monos):
        others = [mono for each in monos if each[0] is not own for mono in each][: 2 * _MEMBERS]
        if others:
            leads[groups == group] = _lead(own, others)
    return leads


def echo_lags(leads: np.ndarray, rate: int) -> list[int]:
    """Return the samples by which to delay each channel that leads by more than a room explains."""
    return [round((lead - _HEAD_START) * rate) if lead > ACOUSTIC else 0 for lead in leads]


def _lead(own: Mono, others: list[Mono]) -> float:
    """Return the seconds until a channel's sound first reaches any of the others, or 0."""
    times = np.flatnonzero(own.surveyed.active) * own.frame / own.rate
    starts = evenly(np.unique(times // _WINDOW_SECONDS), _WINDOWS) * _WINDOW_SECONDS
    count, reach = _WINDOW_SECONDS * _RATE, round(_LATEST_ECHO * _RATE)
    totals, energy = np.zeros((len(others), 2 * reach + 1)), 1.0
    for start in starts:
        sent = own.whitened(start, count, _RATE)
        energy += sent @ sent
        for total, other in zip(totals, others, strict=True):
            total += correlate(
                sent, other.whitened(start - reach / _RATE, count + 2 * reach, _RATE)
            )
    strength = np.abs(totals).max(axis=0) / np.sqrt(energy)
    peak = int(strength.argmax())
    if strength[peak] < SIGNIFICANT:
        return 0.0
    # The direct sound may be weaker than a reflection.
    earliest = max(0, peak - round(ACOUSTIC * _RATE))
    first = earliest + np.argmax(strength[earliest:] > max(strength[peak] / 2, SIGNIFICANT - 1))
    return float(first - reach) / _RATE
