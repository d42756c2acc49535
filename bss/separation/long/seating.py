"""Finding a scene's seats, and when each is heard, from the scan alone."""

from dataclasses import dataclass

import numpy as np

from bss.separation.long.scan import Scan
from bss.separation.long.scenes import SEAT, digest_of, likeness

Array = np.ndarray
MOST_SEATS = 8  # in one scene, unless more sources are asked for
PLAIN = 0.45  # the presence of a seat that is plainly heard
_FAINT = 0.2  # and of one that may be
_MARGIN, _LONG = 2, 15  # cells
_CHUNK = 256  # cells in memory at once
# A seat too many is more than a passing sound if it is alone in so many cells, and such a share.
_TALKER, _TALKER_SHARE = 4, 0.03
_ONE_SEAT = 0.75  # cosine between signatures that differ only by what is said


@dataclass(frozen=True)
class Seating:
    cells: range
    presence: Array  # (cells, seats): about 1 for a seat that is heard alone; busiest first

    def without(self, seats: Array) -> list[range]:
        """Return the long runs of cells in which none of these seats is heard."""
        heard = self.presence[:, seats].max(1, initial=0) > _FAINT
        edges = self.cells.start + np.flatnonzero(heard)
        starts = [self.cells.start, *(edges + 1 + _MARGIN)]
        runs = map(range, starts, [*(edges - _MARGIN), self.cells.stop])
        return [run for run in runs if len(run) >= _LONG]


def presence_of(found: Scan, cells: range, signatures: Array) -> Array:
    """Return how much of each (seats, features) signature is in each cell."""
    unmix = np.linalg.pinv(signatures, 0.05)
    starts = range(cells.start, cells.stop, _CHUNK)
    return np.concatenate([found[at : min(at + _CHUNK, cells.stop)] @ unmix for at in starts])


def alone(presence: Array) -> Array:
    """Say in which cells each seat is plainly heard, and no other."""
    heard = np.maximum(presence, 0)
    return (heard > PLAIN) & (heard > 0.75 * heard.sum(1, keepdims=True))


def _purest(rows: Array, count: int) -> Array:
    """Return the signatures of which the rows are blends (successive projection)."""
    values, vectors = np.linalg.eigh(likeness(rows))
    points = vectors[:, -count:] * np.sqrt(values[-count:])
    rest, corners = points.copy(), []
    for _ in range(count):
        corners.append(int(np.vecdot(rest, rest).argmax()))
        corner = rest[corners[-1]]
        rest = rest - np.outer(rest @ corner, corner) / (corner @ corner)
    centres = points[corners]
    for _ in range(3):
        members = alone(points @ np.linalg.pinv(centres))
        members[corners, range(count)] = True
        weights = (members / members.sum(0)).T.astype(np.float32)
        centres = weights @ points
    return weights @ rows


def seating(found: Scan, cells: range, room: int) -> Seating:
    """Find the `room` busiest seats, and any further ones that are plainly talkers.

    A seat that is never heard above the others is missed.
    """
    rows = found[0:0]
    for at in range(cells.start, cells.stop, _CHUNK):
        rows = digest_of(np.concatenate([rows, found[at : min(at + _CHUNK, cells.stop)]]), room + 2)
    count = int(np.count_nonzero(np.linalg.eigvalsh(likeness(rows)) > SEAT))
    if not count:
        return Seating(cells, np.zeros((len(cells), 0)))
    signatures = _purest(rows, count)
    unit = signatures[:, 1:] / np.linalg.norm(signatures[:, 1:], axis=1, keepdims=True)
    signatures = signatures[np.tril(unit @ unit.T, -1).max(1) < _ONE_SEAT]
    presence = presence_of(found, cells, signatures)
    heard = alone(presence).sum(0)
    order = np.argsort(-heard, kind="stable")
    talkers = np.count_nonzero(heard >= max(_TALKER, _TALKER_SHARE * len(cells)))
    return Seating(cells, presence[:, order[: max(min(talkers, MOST_SEATS), room)]])
