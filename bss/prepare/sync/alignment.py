"""Putting separate recorders on one timeline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bss.errors import BssError
from bss.limits import checked_rate
from bss.prepare.correlation import Mono
from bss.prepare.coverage import Coverage
from bss.prepare.likeness import steady_channels
from bss.prepare.repair import Repaired
from bss.prepare.survey import FLAT_RUN, Survey, survey
from bss.prepare.sync.bridging import LONGEST_BRIDGE, Bridged
from bss.prepare.sync.clock import Clock, compare_clocks
from bss.signal.base import Signal
from bss.signal.views import SideBySide
from bss.signal.warp import Piece, Warped

_SHORTEST = 0.5  # seconds that are too few to compare
_WORTH_SAYING = 0.1  # seconds


@dataclass(frozen=True)
class Recorder:
    """How one file relates to the first. Offset and drift are zero for a file that is in step."""

    name: str
    rate: int
    offset: float = 0.0  # seconds by which it started later
    drift_ppm: float = 0.0  # how much faster its clock ran
    # (time, seconds lost) wherever it dropped samples; negative where the first file did
    drops: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True)
class Synchronised:
    """Several files as one recording."""

    signal: Signal  # every channel, on the first file's rate and timeline
    recorders: tuple[Recorder, ...]
    notes: tuple[str, ...]
    coverage: Coverage  # when each channel's recorder was running


@dataclass(frozen=True)
class _File:
    signal: Signal
    rate: int
    name: str
    found: Survey
    channel: int | None  # the one to compare by; None if there is no sound
    steady: bool  # whether it is all hiss, hum or tones

    def ear(self, signal: Signal, rate: int) -> Mono:
        """Listen to this file, or to a view of it."""
        assert self.channel is not None
        return Mono(signal, rate, self.channel, self.found.channels[self.channel])


def synchronise(
    signals: Sequence[Signal], rates: Sequence[int], names: Sequence[str]
) -> Synchronised:
    """Join files on the first one's rate and timeline, undoing offsets, drift and dropped samples.

    The result is a view that reads the files as it is sliced. Before a file starts and after it
    ends, or while it pauses, its channels are zero; brief drops are predicted from the others.
    """
    if not 0 < len(signals) == len(rates) == len(names):
        raise BssError("Give one rate and one name for each signal.")
    signals = [signal[:][:, None] if len(signal.shape) == 1 else signal for signal in signals]
    if len(signals) == 1:
        length, channels = signals[0].shape
        coverage = Coverage(np.array([0, length]), np.ones((1, channels), bool))
        return Synchronised(signals[0], (Recorder(names[0], rates[0]),), (), coverage)
    rates = list(map(checked_rate, rates, names))
    files = [_inspect(*file) for file in zip(signals, rates, names, strict=True)]
    first = files[0]
    length = first.signal.shape[0]
    views, gaps, recorders, notes = [], [], [], []
    for file, clock in zip(files, _clocks(files), strict=True):
        pieces = clock.pieces(first.rate, file.rate)
        offset = float(0 - clock.lags[0])
        drops = tuple((time, -size) for time, size in clock.jumps)
        recorder = Recorder(file.name, file.rate, offset, clock.drift * 1e6, drops)
        gaps.append(_gaps(file, pieces, length))
        whole = all(piece.is_whole for piece in pieces) and not gaps[-1]
        source, repairs = (file.signal, []) if whole or file.channel is None else _repaired(file)
        views.append(Warped(source, length, pieces))
        recorders.append(recorder)
        notes += [*_corrections(recorder, first), *_coverage(file, pieces, first), *repairs]
    lasting = [
        np.array(
            [(a, b) for a, b in each if not a or b == length or b - a > LONGEST_BRIDGE * first.rate]
        )
        for file, each in zip(files, gaps, strict=True)
        for _ in range(file.signal.shape[1])
    ]
    signal, coverage = _bridged(SideBySide(views), files, gaps), Coverage.from_gaps(lasting, length)
    return Synchronised(signal, tuple(recorders), tuple(notes), coverage)


def _inspect(signal: Signal, rate: int, name: str) -> _File:
    length = signal.shape[0]
    if length < _SHORTEST * rate:
        raise BssError(
            f"There is only {np.floor(1000 * length / rate) / 1000:g} s of audio in {name}; "
            f"at least {_SHORTEST} s is needed."
        )
    found = survey(signal, rate)
    live = np.array([each.span > 0 and each.invalid <= length / 2 for each in found.channels])
    if not live.any():
        return _File(signal, rate, name, found, None, True)
    lively = live & ~steady_channels(found)
    return _File(signal, rate, name, found, int(np.argmax(live * 1 + lively)), not lively.any())


def _clocks(files: list[_File]) -> list[Clock]:
    """Place each file by the first that has sound, or else by another that is already placed."""
    first = files[0]
    length = first.signal.shape[0]
    untouched = Clock(np.array([0, length / first.rate]), np.zeros(2))
    clocks = [untouched] * len(files)
    waiting = [index for index, file in enumerate(files) if file.channel is not None]
    if not waiting:
        return clocks
    leader = min(waiting, key=lambda index: files[index].steady)
    waiting.remove(leader)
    placed = [leader]
    for guide in placed:  # grows as files are placed
        pieces = clocks[guide].pieces(first.rate, files[guide].rate)
        view = Warped(files[guide].signal, length, pieces, taps=32) if guide else first.signal
        ear = files[guide].ear(view, first.rate)
        for index in list(waiting):
            file = files[index]
            if clock := compare_clocks(ear, file.ear(file.signal, file.rate)):
                clocks[index] = clock
                waiting.remove(index)
                placed.append(index)
    # The first file sets the timeline even when it is all steady noise, if it shares that noise.
    if clocks[0] is not untouched:
        return _clocks([replace(first, steady=False), *files[1:]])
    for index in waiting:
        if not files[index].steady:
            raise BssError(
                f"{files[index].name} has no sound in common with {files[leader].name}; "
                "give recordings of the same event."
            )
    return clocks


def _gaps(file: _File, pieces: list[Piece], length: int) -> list[tuple[int, int]]:
    """Return the stretches of the timeline, in samples, for which a file has nothing."""
    gaps, reached = [], 0
    for piece in pieces:
        start = piece.start + max(0, int(np.ceil(-piece.position / piece.step)))
        stop = piece.start + int(np.ceil((file.signal.shape[0] - piece.position) / piece.step))
        if start < (stop := min(stop, piece.stop)):
            gaps.append((reached, start))
            reached = stop
    return [(start, stop) for start, stop in [*gaps, (reached, length)] if stop - start > FLAT_RUN]


def _bridged(joined: Signal, files: list[_File], gaps: list[list[tuple[int, int]]]) -> Signal:
    """Fill the brief gaps within each file from the files with sound that have none."""
    longest = LONGEST_BRIDGE * files[0].rate
    inner = [
        [(a, b) for a, b in each if a > 0 and b < joined.shape[0] and b - a <= longest]
        for each in gaps
    ]
    edges = np.cumsum([0] + [file.signal.shape[1] for file in files]).tolist()
    donors = [
        edge + file.channel
        for file, edge, missing in zip(files, edges, inner, strict=False)
        if file.channel is not None and not missing
    ]
    for index, (start, stop) in enumerate(pairwise(edges)):
        if inner[index] and donors:
            bounds = np.array([0, *np.ravel(gaps[index]), joined.shape[0]]).reshape(-1, 2)
            whole = range(*bounds[np.diff(bounds).argmax()])
            rate, channels = files[0].rate, range(start, stop)
            joined = Bridged(joined, rate, channels, donors[:4], inner[index], whole)
    return joined


def _repaired(file: _File) -> tuple[Signal, list[str]]:
    """Repair a file that is to be resampled or bridged, which would smear or hide its damage."""
    channels = file.signal.shape[1]
    names = [f"channel {channel + 1} of {file.name}" for channel in range(channels)]
    repaired = Repaired(file.signal, file.rate, file.found.channels, file.found.excerpts)
    return repaired, repaired.describe(names if channels > 1 else [file.name])


def _corrections(recorder: Recorder, first: _File) -> list[str]:
    name, notes = recorder.name, []
    if recorder.rate != first.rate:
        notes.append(
            f"Resampled {name} from {recorder.rate} Hz to the {first.rate} Hz of {first.name}."
        )
    if abs(recorder.offset) >= 0.0005:
        when = "after" if recorder.offset > 0 else "before"
        notes.append(f"{name} starts {abs(recorder.offset):.3f} s {when} {first.name}; corrected.")
    if recorder.drift_ppm:
        how = "fast" if recorder.drift_ppm > 0 else "slow"
        notes.append(
            f"The clock of {name} runs {abs(recorder.drift_ppm):.1f} ppm {how}; corrected."
        )
    for time, lost in recorder.drops:
        notes.append(
            f"{name if lost > 0 else first.name} dropped {abs(lost) * 1000:.1f} ms of samples "
            f"at {time:.1f} s; corrected."
        )
    return notes


def _coverage(file: _File, pieces: list[Piece], first: _File) -> list[str]:
    """Name the stretches of a file that are not used."""
    length, total = file.signal.shape[0], first.signal.shape[0]
    head, tail = pieces[0], pieces[-1]
    start = (head.start - head.position / head.step) / first.rate
    stop = (tail.start + (length - tail.position) / tail.step) / first.rate
    end = total / first.rate
    return [
        f"The {part} {seconds:.2f} s of {file.name} lie outside {first.name}, whose timeline the "
        "outputs follow, and were not used."
        for part, seconds in (("first", -start), ("last", stop - end))
        if seconds > _WORTH_SAYING
    ]
