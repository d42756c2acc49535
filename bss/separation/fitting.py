"""Fitting the scene: listen to each window, group what was heard, and join the windows' groups."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from bss.prepare.coverage import inside
from bss.separation import blind
from bss.separation.band import cell_at
from bss.separation.capture import Capture
from bss.separation.cells import evenly, read_cells
from bss.separation.network.listener import Kind
from bss.separation.options import Options, Turns
from bss.separation.scene import BACKGROUND, UNKNOWN, Scene
from bss.separation.talkers import grouping
from bss.separation.talkers.evidence import Evidence, Whiteners, whiteners
from bss.separation.talkers.finding import Search, Searched, Window, listen_to
from bss.separation.talkers.microphones import deliver_at
from bss.separation.talkers.overlap import at_once
from bss.signal.base import Progress, part

Array = np.ndarray
Filters = Callable[[tuple[bool, ...]], Whiteners]
WINDOW = 256  # cells that are listened to at once, and groups that are compared at once
_SAMPLE = 96  # cells from which the whiteners are made
_SURE = 0.8  # the probability at which a cell is taken for background
_PATIENT = 1.0  # log-odds; a merge that is less sure waits for the evidence of other windows


class PlaceFilters:
    """Gives the whiteners for any set of channels, the same in every window."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._known: dict[tuple[bool, ...], Whiteners] = {}

    def __call__(self, present: tuple[bool, ...]) -> Whiteners:
        if present not in self._known:
            cells = self._capture.sample(_SAMPLE, np.compress(present, self._capture.channels))
            audio = read_cells(self._capture.band, cells)
            self._known[present] = whiteners(audio[:, list(present)])
        return self._known[present]


def windows(
    capture: Capture, filters: Filters, options: Options, search: Search, size: int = WINDOW
) -> Iterator[Window]:
    band, present = capture.band, capture.present
    for cells in evenly(np.arange(len(present)), size):
        yield listen_to(read_cells(band, cells), present[cells], cells[0], filters, options, search)


@dataclass(frozen=True)
class Heard:
    """A recording's candidates for sources, in groups that are few enough to compare at once."""

    kinds: Array  # (cells, kinds)
    groups: Evidence
    searched: tuple[Searched, ...]
    outputs: Array  # (groups, all outputs of those searches): which each group holds
    windows: int


def _condensed(groups: Evidence, outputs: Array) -> tuple[Evidence, Array]:
    if not len(groups):
        return groups, outputs
    members = grouping.merges(groups, _PATIENT)[-1].members
    return groups.merged(members), members @ outputs


def _joined(parts: list[tuple[Evidence, Array]]) -> tuple[Evidence, Array]:
    return Evidence.joined([each for each, _ in parts]), block_diag(*(each for _, each in parts))


def hear(
    capture: Capture,
    filters: Filters,
    options: Options,
    search: Search,
    progress: Progress | None = None,
) -> Heard:
    """Listen to every window. Each is condensed to a few groups, and so are runs of windows."""
    kinds, parts, count = [], [], -(-len(capture.present) // WINDOW)
    searched: list[Searched] = []
    for window in windows(capture, filters, options, search):
        kinds.append(window.kinds)
        searched += filter(None, [window.searched])
        size = len(window.candidates)
        own = window.candidates, np.eye(size, size if window.searched else 0)
        parts.append(_condensed(*own) if count > 1 else own)
        if sum(len(groups) for groups, _ in parts) > WINDOW:
            parts = [_condensed(*_joined(parts[:-1])), parts[-1]]
        part(progress, 0, 1)(len(kinds) / count)
    groups, outputs = _joined(parts)
    return Heard(np.vstack(kinds), groups, tuple(searched), outputs, count)


def _scene(
    capture: Capture, heard: Heard, members: Array, certainty: float, filters: Filters
) -> Scene:
    """Return the scene whose sources are made of groups, given as a (sources, groups) matrix."""
    talkers, kinds = heard.groups.merged(members), heard.kinds
    several = kinds[:, Kind.TWO :].sum(1)
    alone = np.where(talkers.cells.any(0), talkers.cells.argmax(0), UNKNOWN)
    for source, cells in enumerate(talkers.cells > 0):
        if np.any(cells & (several < 0.5)):
            alone[(alone == source) & (several >= 0.5)] = UNKNOWN
    alone[(kinds[:, Kind.BACKGROUND] > _SURE) & (alone == UNKNOWN)] = BACKGROUND
    searched, owners = [], members @ heard.outputs
    for search in heard.searched:
        own, owners = np.hsplit(owners, [search.shares.shape[1]])
        alone[search.cells] = UNKNOWN
        searched.append(replace(search, shares=(own @ search.shares).astype(np.uint8)))
    levels = np.zeros((len(members), len(capture.all_gains)))
    running = talkers.cells @ capture.present[talkers.first :][: talkers.cells.shape[1]] > 0
    levels[:, capture.channels] = running * talkers.levels / np.square(capture.gains, dtype=float)
    shares = kinds.sum(0) / max(np.sum(1 - kinds[:, Kind.BACKGROUND]), 1)
    return Scene(
        talkers=talkers,
        alone=alone,
        searched=tuple(searched),
        levels=levels,
        microphones=deliver_at(levels),
        certainty=certainty,
        overlap=shares[Kind.TWO :].sum(),
        conversation=shares[Kind.VOICE] > 0.5,
        filters=filters,
    )


def _from_turns(capture: Capture, turns: Turns, filters: Filters) -> Scene:
    """Return the scene of the user's turns: each talker has the cells that are theirs alone."""
    times = (np.arange(len(capture.present)) + np.c_[[0.25, 0.75]]) * cell_at(
        capture.recording.rate
    )
    spans = (np.reshape(own, (-1, 2)) * capture.recording.rate for own in turns.values())
    speaking = np.array([inside(own, times) for own in spans])
    alone = speaking.all(1) & (speaking.any(1).sum(0) == 1)
    alone = np.where(alone.any(1, keepdims=True), alone, speaking.any(1))
    parts, kinds = [], []
    for window in windows(capture, filters, Options(), search=False):
        cells = window.candidates.cells.argmax(1) + window.candidates.first
        parts.append(window.candidates.merged(alone[:, cells]))
        kinds.append(window.kinds)
    groups = Evidence.joined(parts)
    heard = Heard(np.vstack(kinds), groups, (), np.zeros((len(groups), 0)), len(parts))
    return _scene(capture, heard, np.tile(np.eye(len(turns)), len(parts)), np.inf, filters)


def fit(capture: Capture, options: Options, progress: Progress | None = None) -> Scene:
    """Find who is there and when. If turns do not show a given number surely, search blindly."""
    filters, asked = PlaceFilters(capture), options.sources or 1
    if options.turns:
        return _from_turns(capture, options.turns, filters)
    searches: list[Search] = [True] if options.method == "cluster" else [at_once, True]
    searches = searches[: len(capture.channels)]  # one channel cannot be searched
    attempts = []
    for search in searches:
        heard = hear(capture, filters, options, search, progress)
        prior, last = np.log(heard.windows) / 2, search is searches[-1]
        cast = grouping.choose(heard.groups, options.sources, prior, insist=last)
        attempts.append((len(cast.members) >= asked, cast.certainty, heard, cast.members))
        if attempts[-1][0] and (cast.certainty > 0 or not options.sources):
            break
    _, certainty, heard, members = max(attempts, key=lambda attempt: attempt[:2])
    members = np.pad(members, ((0, max(0, asked - len(members))), (0, 0)))
    scene, channels = _scene(capture, heard, members, certainty, filters), len(capture.channels)
    # Spot microphones, and yet two sources at one of them: an instrument was split.
    split = not scene.conversation and 1 < len(set(scene.microphones)) < len(members) <= channels
    spots = split and options.sources in (None, channels)
    return one_at_each_microphone(capture, scene) if spots else scene


def one_at_each_microphone(capture: Capture, scene: Scene) -> Scene:
    """Return the scene with a source for each channel, seeded by where that channel is the loudest.

    Instruments that play the same rhythm defeat a blind search, but not their own microphones.
    """
    count, cells = len(capture.channels), np.arange(len(capture.present))
    parts = evenly(cells, WINDOW)
    everyone = scene.talkers.merged(np.ones((count, len(scene.talkers))))
    return replace(
        scene,
        talkers=replace(everyone, cells=np.ones((count, len(cells)), np.float32)),
        alone=np.full(len(cells), UNKNOWN),
        searched=tuple(Searched(p, blind.shares(read_cells(capture.band, p))) for p in parts),
        levels=(np.eye(len(capture.all_gains))[list(capture.channels)] + 0.1)
        / capture.all_gains**2,
        microphones=capture.channels,
        spots=True,
    )


def follow(capture: Capture, known: Scene, options: Options) -> Scene:
    """Return the scene of another take, with the sources of a known one in their order."""
    if known.spots:
        return one_at_each_microphone(capture, known)
    heard = hear(capture, known.filters, options, at_once)
    earlier = replace(known.talkers, first=-known.talkers.cells.shape[1] - WINDOW)
    members = grouping.assign(heard.groups, earlier)
    scene = _scene(capture, heard, members, known.certainty, known.filters)
    return replace(scene, levels=known.levels, microphones=known.microphones)
