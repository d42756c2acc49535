"""Noticing that two talkers have traded seats, which only their pitch can show."""

from itertools import combinations, pairwise

import numpy as np

Array = np.ndarray
_APART = 0.45  # octaves between voices that can be told apart from one second of each
_PROOF = 12  # cells of evidence that a trade must have
_AGREEMENT = 0.5  # mean vote of each seat, between any two trades


def _flips(votes: Array) -> list[int]:
    """Return where a run of votes changes sign for long enough: the best path (Viterbi)."""
    leads = np.empty(len(votes))  # of the positive state over the negative
    lead = 0.0
    for index, vote in enumerate(votes.tolist()):
        leads[index] = lead = min(max(lead, -_PROOF), _PROOF) + vote
    flips, state = [], 1 if lead > 0 else -1
    for index in range(len(votes) - 2, -1, -1):
        if state * leads[index] < -_PROOF:
            flips.append(index + 1)
            state = -state
    return flips[::-1]


def _trades(lead: Array, pitch: Array) -> list[int]:
    """Return the cells at which two seats trade voices, given how far one leads in each cell."""
    cells = np.flatnonzero(np.abs(lead) > 0.3)
    if len(cells) < 2 * _PROOF:
        return []
    seat, pitch = np.sign(lead[cells]), pitch[cells]
    middle = np.quantile(pitch, [0.1, 0.9]).mean()
    if not pitch.min() < middle < pitch.max():
        return []
    low, high = np.median(pitch[pitch < middle]), np.median(pitch[pitch > middle])
    votes = seat * np.sign(pitch - (low + high) / 2)
    flips = _flips(votes) if high - low > _APART else []
    for start, stop in pairwise([0, *flips, len(cells)]):
        side = np.sign(votes[start:stop].sum())
        # One talker may change pitch; in a trade both seats do, and opposite ways.
        for mine in (votes[start:stop][seat[start:stop] == each] for each in (-1, 1)):
            if len(mine) < 3 or side * mine.mean() < _AGREEMENT:
                return []
    return [int(cells[flip - 1] + cells[flip] + 1) // 2 for flip in flips]


def swaps(presence: Array, pitch: Array) -> list[tuple[int, int, int]]:
    """Return (cell, seat, other seat) for each trade, in order. presence is (cells, seats)."""
    loudest = presence.argmax(1)
    found = []
    for one, other in combinations(range(presence.shape[1]), 2):
        lead = (presence[:, one] - presence[:, other]) * np.isin(loudest, (one, other))
        found += [(cell, one, other) for cell in _trades(lead, pitch)]
    return sorted(found)
