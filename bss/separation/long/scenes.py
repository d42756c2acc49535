"""Cutting a long recording into scenes, each with no more seats than one fit can separate."""

import numpy as np

from bss.separation.long.sampling import varied
from bss.separation.long.scan import Scan

Array = np.ndarray
# Lengths are in cells, which last about a second.
_PIECE = 4
_STEP = 12
_AROUND = 40  # how far the search for a cut looks either way
_SHORTEST = 10
SEAT = 0.75  # the strength of a direction in signature space that takes a seat to explain


def digest_of(signatures: Array, seats: int) -> Array:
    """Return a few pieces that hold every seat of these cells, each about equally."""
    padded = np.pad(signatures, ((0, -len(signatures) % _PIECE), (0, 0)))
    pieces = padded.reshape(-1, _PIECE, signatures.shape[1])
    return pieces[varied(pieces.copy(), 3 * seats + 4)].reshape(-1, signatures.shape[1])


def likeness(digest: Array) -> Array:
    """Return the products of a digest's cells. It has a large eigenvalue for each seat."""
    gram = digest @ digest.T
    np.fill_diagonal(gram, 0)  # what a cell shares with no other is noise
    return gram


def _excess(digest: Array, seats: int) -> float:
    """Return the strength of what so many seats leave unexplained in a digest."""
    return float(np.linalg.eigvalsh(likeness(digest))[-1 - seats]) if len(digest) > seats else 0.0


def _explained(signatures: Array, digest: Array, seats: int) -> Array:
    """Return how much of each cell the seats in a digest explain."""
    values, vectors = np.linalg.eigh(digest @ digest.T)
    basis = vectors[:, -seats:] / np.sqrt(np.maximum(values[-seats:], SEAT))
    parts = signatures @ digest.T @ basis
    return np.vecdot(parts, parts)


def _ahead(found: Scan, cut: int, seats: int) -> Array:
    """Return the digest of what follows a cut, less the moment of the change."""
    start = min(cut + 2, len(found.signatures) - _PIECE)
    return digest_of(found[start : start + _AROUND], seats)


def _is_stub(found: Scan, start: int, cut: int, seats: int) -> bool:
    """Say whether a cut would only take the last few turns off a scene that is crowded anyway."""
    if len(found.signatures) - cut >= _AROUND:
        return False
    return _excess(digest_of(found[max(start, cut - _AROUND) : cut - 2], seats), seats) > SEAT


def _cut(found: Scan, start: int, digests: dict[int, Array], now: int, seats: int) -> int | None:
    """Return where the scene that became crowded by `now` ends, if there is room for another."""
    total = len(found.signatures)
    low, high = max(start + _SHORTEST, now - 2 * _AROUND), min(now + _AROUND, total - _PIECE)
    if low >= high:
        return None
    cut = int(np.clip(now - _STEP // 2, low, high))
    near = found[low:high]
    for _ in range(3):
        known = max(end for end in digests if end <= cut)
        before = digest_of(np.concatenate([digests[known], found[known:cut]]), seats)
        after = digest_of(found[cut : cut + _AROUND], seats)
        lead = np.cumsum(_explained(near, before, seats) - _explained(near, after, seats))
        cut = low + 1 + int(lead.argmax())
    return None if _is_stub(found, start, cut, seats) else cut


def scenes(found: Scan, seats: int) -> list[range]:
    """Return consecutive ranges of cells, as few as hold at most `seats` seats each.

    No cut is made where what follows is crowded too, since no fit would do better.
    """
    total, cuts, now = len(found.signatures), [0], 0
    digests = {0: found[0:0]}  # of the scene so far, by where they end
    while total - now >= _PIECE:
        earlier, now = now, min(now + _STEP, total)
        digest = digest_of(np.concatenate([digests[earlier], found[earlier:now]]), seats)
        if (excess := _excess(digest, seats)) > SEAT:
            cut = _cut(found, cuts[-1], digests, now, seats)
            if cut and _excess(_ahead(found, cut, seats), seats) < max(SEAT, 0.7 * excess):
                cuts.append(now := cut)
                digests = {cut: found[0:0]}
                continue
            digest = digests[earlier]
        digests = {end: kept for end, kept in digests.items() if end > now - 3 * _AROUND}
        digests[now] = digest
    return list(map(range, cuts, [*cuts[1:], total]))
