"""Finding the candidates for sources in one window of a recording."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import binary_dilation

from bss.kernels import tiles
from bss.separation import blind
from bss.separation.cells import RATE, read_cells
from bss.separation.network.listener import Kind
from bss.separation.options import Options
from bss.separation.room.novelty import distinctness
from bss.separation.talkers import overlap
from bss.separation.talkers.evidence import VIEWS, Evidence, Whiteners, describe
from bss.signal.stft import sine, stft

Array = np.ndarray
Search = bool | Callable[[Array], bool]
_SPARE = 2  # outputs of a search that soak up echoes and noise; more only fit chance
_UNCOUNTED = 8  # outputs of a search when no number is given
_HEARD = 1.3  # bels below the loudest output, within which a cell of any output counts
_OVER_BACKGROUND = 0.25  # bels; a source as loud as the background already adds 0.3
_FEWEST = 2  # cells that a search needs


@dataclass(frozen=True)
class Searched:
    """The outputs of a blind search of some cells, as `blind.shares` gives them."""

    cells: Array
    shares: Array


@dataclass(frozen=True)
class Window:
    """Candidates: each cell with sound where people take turns, or else each output of a search."""

    kinds: Array  # (cells, kinds)
    candidates: Evidence
    searched: Searched | None = None


def _crowd_as_sources(cells: Evidence) -> Evidence:
    """Return the cells, with a background that is no quieter than the talk counted as talk.

    Several people at once in an echoing room sound like babble. Only the level tells them apart.
    """
    kinds, quiet = cells.kinds.copy(), cells.kinds[:, Kind.BACKGROUND] > 0.5
    if 0 < quiet.mean() < 0.75:
        least = np.median(cells.power[~quiet]) - _OVER_BACKGROUND
        if np.median(cells.power[quiet]) > least:
            kinds[:, Kind.MORE] += kinds[:, Kind.BACKGROUND]
            kinds[:, Kind.BACKGROUND] = 0
    return replace(cells, kinds=kinds)


def listen_to(
    audio: Array,
    present: Array,
    first: int,
    filters: Callable[[tuple[bool, ...]], Whiteners],
    options: Options,
    search: Search,
) -> Window:
    """Find the candidates in (a whole number of cells, channels) of the band.

    present: (cells, channels), which were recording.
    first: the number of the first cell.
    filters: gives the whiteners for a set of channels.
    search: whether to search blindly, or what decides that from `overlap.signs`.
    """
    spectra = [view.grid(len(audio)).analyse(audio) for view in VIEWS]
    cells = _crowd_as_sources(describe(spectra, present, filters, first))
    sounding = cells.kinds[:, Kind.BACKGROUND] < 0.5
    patterns, index = np.unique(present, axis=0, return_inverse=True)
    used = patterns[np.argmax(np.bincount(index.ravel(), sounding + 0.01) * (patterns.sum(1) - 1))]
    wanted = binary_dilation(sounding, iterations=2) if sounding.any() else ~sounding
    chosen = np.flatnonzero(wanted & present[:, used].all(1))
    channels, by_turns = int(used.sum()), cells.merged(np.eye(len(cells))[sounding])
    if (
        search is False
        or channels < 2
        or len(chosen) < _FEWEST
        or not (search is True or sounding.any())
    ):
        return Window(cells.kinds, by_turns)

    count = min(channels, options.sources + _SPARE if options.sources else _UNCOUNTED)
    if (options.sources or 0) > channels or options.method == "cluster":
        count = options.sources or channels
    if len(chosen) < len(cells):
        audio = read_cells(audio, chosen)
    tried, rough = overlap.trial(len(chosen)), None
    if len(tried) == len(chosen):
        rough = blind.outputs(audio[:, used], count, options)
    if callable(search):
        trial = overlap.brief_search(read_cells(audio, tried)[:, used]) if rough is None else rough
        if not search(overlap.signs(trial, cells.kinds[chosen], tried)):
            return Window(cells.kinds, by_turns)

    rough = blind.outputs(audio[:, used], count, options) if rough is None else rough
    if len(chosen) < len(cells):
        spectra = [view.grid(len(audio)).analyse(audio) for view in VIEWS]
    outputs = _describe_outputs(
        rough, spectra, present[chosen], filters, cells.kinds[chosen].mean(0)
    )
    when = np.zeros((count, len(cells)), np.float32)
    when[:, chosen] = outputs.cells
    # Where a microphone was not running, a cell goes to the output that has its voice.
    rest = np.setdiff1d(np.flatnonzero(sounding), chosen)
    voices = outputs.vectors[-1] / np.linalg.norm(outputs.vectors[-1], axis=1, keepdims=True)
    when[np.argmax(cells.vectors[-1][rest] @ voices.T, 1), rest] = 1
    return Window(
        cells.kinds,
        replace(outputs, cells=when, first=first),
        Searched(first + chosen, blind.shares(rough)),
    )


def _describe_outputs(
    rough: Array,
    spectra: list[Array],
    present: Array,
    filters: Callable[[tuple[bool, ...]], Whiteners],
    kinds: Array,
) -> Evidence:
    """Return the evidence of each rough output: the mixture's, where the output dominates it."""
    masks = [
        tiles.by_tile(blind.to_bins(blind.dominance(rough, view.size), view.bins)) for view in VIEWS
    ]
    size = VIEWS[1].size
    power = np.abs(stft(rough, size, size // 2, sine)[: size // 4]) ** 2
    signs = distinctness(power, size / RATE)[1]
    signs = np.column_stack(
        [
            np.ones(len(signs)),
            np.minimum(signs[:, 0], 10) / 4,
            signs[:, 1],
            np.maximum(signs[:, 2], -40) / 15,
        ]
    )
    outputs = [
        describe(spectra, present, filters, 0, [mask[:, [k]] for mask in masks])
        for k in range(len(signs))
    ]
    usual, parts = max(np.quantile(cells.power, 0.9) for cells in outputs), []
    for cells, own in zip(outputs, signs, strict=True):
        # An output of faint echoes has few cells, and so little say in a group that it joins.
        heard = cells.power >= min(usual - _HEARD, np.sort(cells.power)[-_FEWEST])
        group = cells.merged(heard[None])
        parts.append(
            replace(group, search=(heard.sum() * np.r_[own, kinds][None]).astype(np.float32))
        )
    return Evidence.joined(parts)
