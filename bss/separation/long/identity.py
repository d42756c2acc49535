"""Keeping each talker in one output, from scene to scene and from seat to seat."""

from dataclasses import dataclass

import numpy as np

from bss.separation.long.learning import Lesson
from bss.separation.long.scan import Scan
from bss.separation.long.voices import Voice, distance, voice
from bss.separation.placement import MOST_SOURCES

Array = np.ndarray
_SAME_SEAT = 0.6  # cosine between signatures
_SURELY_ONE, _SURELY_TWO = 1.15, 2.0  # distances between voices
_BEYOND_DOUBT = 2.9  # the distance that it takes to have more talkers than microphones
_MEMORY = 8  # seats that are remembered for each talker


@dataclass(frozen=True)
class Seat:
    """One source of one scene."""

    signature: Array  # of unit length
    voice: Voice
    heard: range  # from the first cell in which it is plainly heard to the last
    share: float  # of the power of the sample


def seats(found: Scan, cells: range, lesson: Lesson) -> tuple[list[Seat], Array]:
    """Describe a scene's sources, and return how present each is in each of its cells."""
    sampled, power = lesson.cells, lesson.power
    voices = [voice(wave, lesson.rate) for wave in lesson.estimate.sources.T]
    total = power.sum(1, keepdims=True)
    shares = power / (total + 1e-3 * total.mean() + 1e-300)
    gram = shares.T @ shares + 0.1 * np.eye(len(voices))
    signatures = np.linalg.solve(gram, shares.T @ found[sampled]).astype(np.float32)
    unmix = np.linalg.pinv(signatures, 0.05)
    starts = range(cells.start, cells.stop, 256)
    presence = np.concatenate([found[at : min(at + 256, cells.stop)] @ unmix for at in starts])
    out = []
    for k, spoken in enumerate(voices):
        lasting = np.flatnonzero(np.minimum(presence[1:, k], presence[:-1, k]) > 0.45)
        heard = cells[lasting[0] : lasting[-1] + 2] if len(lasting) else cells
        direction = signatures[k, 1:] / (np.linalg.norm(signatures[k, 1:]) + 1e-30)
        out.append(Seat(direction, spoken, heard, power[:, k].sum() / (total.sum() + 1e-300)))
    return out, presence


def _talkers(scene: list[Seat]) -> list[list[int]]:
    """Group a scene's seats: one that falls silent for good goes with a new one of its voice."""
    groups: list[list[int]] = []
    for k in sorted(range(len(scene)), key=lambda k: scene[k].heard.start):
        free = [
            group for group in groups if scene[group[-1]].heard.stop <= scene[k].heard.start + 2
        ]
        unlike = [distance(scene[group[-1]].voice, scene[k].voice) for group in free]
        if free and min(unlike) < _SURELY_ONE:
            free[int(np.argmin(unlike))].append(k)
        else:
            groups.append([k])
    return sorted(groups)


def _affinity(seat: Seat, past: list[Seat]) -> float:
    """Return the evidence that a seat is this talker's; above 0 unless it must be another's."""
    weights = np.array([old.share for old in past]) + 1e-9
    unlike = np.average([distance(seat.voice, old.voice) for old in past], weights=weights)
    near = max(float(seat.signature @ old.signature) for old in past)
    return float(_SURELY_TWO - min(unlike, _BEYOND_DOUBT + 0.1) + 8 * max(0, near - _SAME_SEAT))


class Cast:
    """The talkers met so far, each with a column of the output."""

    def __init__(self, sources: int | None, channels: int) -> None:
        """With `sources` given, every scene has that many, and they are never merged."""
        self._most, self._fixed, self._channels = sources or MOST_SOURCES, bool(sources), channels
        self._past: list[list[Seat]] = []

    def __len__(self) -> int:
        return len(self._past)

    def trade(self, one: int, other: int) -> None:
        """Note that the talkers of two columns have traded seats."""
        self._past[one], self._past[other] = self._past[other], self._past[one]

    def columns(self, scene: list[Seat]) -> list[int]:
        """Return the column for each source of the next scene."""
        groups = [[k] for k in range(len(scene))] if self._fixed else _talkers(scene)
        if self._past:
            # Importing this is slow, and a still recording never needs it.
            from scipy.optimize import linear_sum_assignment

            scores = np.zeros((len(groups), min(self._most, len(self._past) + len(groups))))
            scores[:, self._channels :] = _SURELY_TWO - _BEYOND_DOUBT
            for row, group in zip(scores, groups, strict=True):
                # An output that holds next to nothing must not take a talker's column.
                weight = min(1, 0.1 + 20 * sum(scene[k].share for k in group))
                row[: len(self._past)] = [
                    weight * _affinity(scene[group[0]], p) for p in self._past
                ]
            places = linear_sum_assignment(-scores)[1].tolist()
        else:
            places = list(range(len(groups)))
        known, out = len(self._past), [0] * len(scene)
        for group, place in zip(groups, places, strict=True):
            if place >= known:
                place = len(self._past)
                self._past.append([])
            self._past[place] = [*self._past[place], *(scene[k] for k in group)][-_MEMORY:]
            for k in group:
                out[k] = place
        return out
