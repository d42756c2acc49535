"""Putting separate recorders on one timeline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bss.errors import BssError
from bss.limits import checked_rate
from bss.prepare.correlation import ACOUSTIC, Mono
from bss.prepare.coverage import SHORTEST_GAP, Coverage
from bss.prepare.likeness import steady_channels
from bss.prepare.recording import check_length
from bss.prepare.repair import Repaired
from bss.prepare.survey import FLAT_RUN, Survey, find_activity, survey
from bss.prepare.sync.bridging import Bridged
from bss.prepare.sync.clock import Clock, compare_clocks
from bss.signal.base import Signal
from bss.signal.views import SideBySide
from bss.signal.warp import Piece, Warped

_DONORS = 4  # files from which a drop is filled; more would fit the noise


@dataclass(frozen=True)
class Recorder:
    """How one file relates to the first. Offset and drift are zero for a file that is in step."""

    name: str
    rate: int
    offset: float = 0.0  # seconds by which it started later
    drift_ppm: float = 0.0  # how much faster its clock ran, on average
    # (time, seconds lost) wherever it dropped samples; negative where the first file did
    drops: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True)
class Synchronised:
    """Several files as one recording. Times are those of `signal`."""

    signal: Signal  # every channel
    rate: int
    recorders: tuple[Recorder, ...]
    notes: tuple[str, ...]
    coverage: Coverage  # when each channel's recorder was running
    pieces: tuple[list[Piece], ...]  # how `signal` reads each file
    lead_in: float = 0.0  # seconds by which the signal starts before the first file


@dataclass(frozen=True)
class _File:
    signal: Signal
    rate: int
    name: str
    surveyed: Survey
    mono: Mono | None  # the channel to compare by; None if there is no sound
    steady: bool  # whether it is all hiss, hum or tones

    @property
    def seconds(self) -> float:
        return self.signal.shape[0] / self.rate


def synchronise(
    signals: Sequence[Signal], rates: Sequence[int], names: Sequence[str]
) -> Synchronised:
    """Join files at the first one's rate, undoing offsets, drift and dropped samples.

    The timeline ends with the last recorder. It starts with the first file, unless a longer one has
    sound before that. The result is a view that reads the files as it is sliced. Before a file
    starts and after it ends, or while it pauses, its channels are zero; brief drops are predicted
    from the others.
    """
    if not 0 < len(signals) == len(rates) == len(names):
        raise BssError("Give one rate and one name for each signal.")
    signals = [signal[:][:, None] if len(signal.shape) == 1 else signal for signal in signals]
    rates = list(map(checked_rate, rates, names))
    if len(signals) == 1:
        length, channels = signals[0].shape
        coverage = Coverage(np.array([0, length]), np.ones((1, channels), bool))
        recorder, whole = Recorder(names[0], rates[0]), [Piece(0, length, 0, 1)]
        return Synchronised(signals[0], rates[0], (recorder,), (), coverage, (whole,))
    files = [_inspect(*file) for file in zip(signals, rates, names, strict=True)]
    clocks = _clocks(files)
    for index, file in enumerate(files):
        if index not in clocks and not file.steady:
            raise BssError(
                f"{file.name} has no sound in common with {files[next(iter(clocks))].name}; "
                "give recordings of the same event."
            )
    start, stop, notes = _timeline(files, clocks)
    joined = _joined(files, clocks, rates[0], start, stop)
    for index, recorder in enumerate(joined.recorders):
        notes += _corrections(recorder, clocks.get(index, Clock()), files[0])
    return replace(joined, notes=(*notes, *joined.notes))


def align_tracks(
    signals: Sequence[Signal], rates: Sequence[int], names: Sequence[str]
) -> Synchronised:
    """Join (samples, channels) files as `synchronise` does, for work that `pieces` will undo.

    The rate is the highest, so that no file loses its treble. Files are likely to be the tracks of
    one session, so they start together unless their sound shows otherwise.
    """
    if len(signals) == 1:
        return synchronise(signals, rates, names)
    files = list(map(_inspect, signals, map(checked_rate, rates, names), names))
    clocks: dict[int, Clock] = {}
    while (rest := sorted({*range(len(files))} - {*clocks})) and (
        group := _clocks([files[index] for index in rest])
    ):
        leader = files[rest[next(iter(group))]]
        for place, clock in group.items():
            clocks[rest[place]] = Clock() if _in_step(leader, files[rest[place]], clock) else clock
    start, stop, _ = _timeline(files, clocks)
    return _joined(files, clocks, max(rates), start, stop)


def _in_step(first: _File, other: _File, clock: Clock) -> bool:
    """Say whether a lag is only the way from one microphone to another, in one session.

    Tracks of one length share a clock, so there a change in the lag is a talker who moves.
    """
    lags = np.array([clock.lag(time) for time in np.linspace(0, first.seconds)])
    one_clock = first.seconds == other.seconds or not np.ptp(lags)
    return first.rate == other.rate and one_clock and bool(np.abs(lags).max() < ACOUSTIC)


def _joined(
    files: list[_File], clocks: dict[int, Clock], rate: int, since: float, until: float
) -> Synchronised:
    """Read the files by their clocks between two times of the first. The notes tell of repairs."""
    start, stop = round(since * rate), round(until * rate)
    length, lead_in = stop - start, -start / rate
    views, gaps, recorders, pieces, notes = [], [], [], [], []
    for index, file in enumerate(files):
        clock = clocks.get(index, Clock())
        pieces.append(own := clock.pieces(rate, file.rate, start, stop))
        gaps.append(_gaps(file, own, length))
        whole = all(piece.is_whole for piece in own) and not len(clock.curve.steps)
        source, repairs = (file.signal, []) if whole or not file.mono else _repaired(file)
        views.append(Warped(source, length, own))
        recorders.append(_recorder(file, clock, lead_in))
        notes += repairs
    signal, coverage = _bridged(SideBySide(views), rate, files, gaps)
    return Synchronised(signal, rate, (*recorders,), (*notes,), coverage, (*pieces,), lead_in)


def _inspect(signal: Signal, rate: int, name: str) -> _File:
    length = signal.shape[0]
    check_length(length, rate, name)
    surveyed = survey(signal, rate)
    live = np.array([each.span > 0 and each.invalid <= length / 2 for each in surveyed.channels])
    if not live.any():
        return _File(signal, rate, name, surveyed, None, True)
    lively = live & ~steady_channels(surveyed)
    best = int(np.argmax(live * 1 + lively))
    mono = Mono(signal, rate, best, surveyed.channels[best], surveyed.frame)
    return _File(signal, rate, name, surveyed, mono, not lively.any())


def _clocks(files: list[_File]) -> dict[int, Clock]:
    """Place each file by the first that has sound, or else by another that is already placed.

    That first one leads the result. A file that shares no sound with the rest gets no clock.
    """
    monos = {index: file.mono for index, file in enumerate(files) if file.mono}
    if not monos:
        return {}
    leader = min(monos, key=lambda index: files[index].steady)
    clocks, guides = {leader: Clock()}, [leader]
    for guide in guides:  # grows as files are placed
        for index in sorted(monos.keys() - clocks.keys()):
            if clock := compare_clocks(monos[guide], monos[index]):
                clocks[index] = clocks[guide].then(clock)
                guides.append(index)
    # The first file sets the timeline even when it is all steady noise, if it shares that noise.
    if leader and 0 in clocks:
        return _clocks([replace(files[0], steady=False), *files[1:]])
    return clocks


def _timeline(files: list[_File], clocks: dict[int, Clock]) -> tuple[float, float, list[str]]:
    """Return where the timeline starts and stops, in seconds of the first file, and notes on it."""
    first, notes = files[0], []
    starts = [(clock.time_of(0), files[index]) for index, clock in clocks.items()]
    stops = [(clock.time_of(files[index].seconds), files[index]) for index, clock in clocks.items()]
    start, stop = 0.0, first.seconds
    for time, file in sorted(starts, key=lambda each: each[0]):
        # What a recorder has within ACOUSTIC of the first's ends, the first has heard too.
        if time > start - ACOUSTIC:
            break
        if file.seconds > first.seconds and _starts_with_sound(file, -time):
            start = time
            notes.append(f"The outputs start with {file.name}, {-time:.3f} s before {first.name}.")
        else:
            notes.append(
                f"The first {start - time:.2f} s of {file.name} lie before the outputs start, and "
                "were not used."
            )
    time, file = max([(stop, first), *stops], key=lambda each: each[0])
    if time > stop + ACOUSTIC:
        notes.append(f"The outputs end with {file.name}, {time - stop:.2f} s after {first.name}.")
        stop = time
    return start, stop, notes


def _starts_with_sound(file: _File, seconds: float) -> bool:
    """Say whether so much of a file's start holds more than steady noise or silence."""
    frames, frame_rate = (
        int(seconds * file.rate / file.surveyed.frame),
        file.rate / file.surveyed.frame,
    )
    for channel in file.surveyed.channels:
        before = channel.envelope[:frames]
        # Sustained music has no pauses to rise from, but it is as loud as what follows.
        sound = channel.envelope[channel.active if channel.active.any() else slice(None)]
        loud = frames and np.median(before) > np.median(sound) / 2
        if loud or find_activity(before, frame_rate).any():
            return True
    return False


def _gaps(file: _File, pieces: list[Piece], length: int) -> np.ndarray:
    """Return the (start, stop) rows of the timeline for which a file has nothing."""
    edges = [0]
    for piece in pieces:
        start = piece.start + max(0, int(np.ceil(-piece.position / piece.step)))
        stop = piece.start + int(np.ceil((file.signal.shape[0] - piece.position) / piece.step))
        if start < (stop := min(stop, piece.stop)):
            edges += [start, stop]
    gaps = np.reshape([*edges, length], (-1, 2))
    return gaps[gaps[:, 1] - gaps[:, 0] > FLAT_RUN]


def _bridged(
    joined: Signal, rate: int, files: list[_File], gaps: list[np.ndarray]
) -> tuple[Signal, Coverage]:
    """Fill each file's brief drops from files that have none. Return that and the other gaps."""
    length = joined.shape[0]
    brief = [
        (start > 0) & (stop < length) & (stop - start <= SHORTEST_GAP * rate)
        for start, stop in map(np.transpose, gaps)
    ]
    edges = np.cumsum([0] + [file.signal.shape[1] for file in files]).tolist()
    donors = [k for k, file in enumerate(files) if file.mono and not brief[k].any()][:_DONORS]
    columns = [edges[k] + mono.index for k in donors if (mono := files[k].mono)]
    remaining = []
    for index, (spans, drops) in enumerate(zip(gaps, brief, strict=True)):
        channels = range(edges[index], edges[index + 1])
        shared = Coverage.from_gaps([gaps[k] for k in (index, *donors)], length).complete()
        if drops.any() and donors and len(shared):
            whole = range(*shared[np.diff(shared).argmax()])
            joined = Bridged(joined, rate, channels, columns, spans[drops].tolist(), whole)
            spans = spans[~drops]
        remaining += [spans] * len(channels)
    return joined, Coverage.from_gaps(remaining, length)


def _repaired(file: _File) -> tuple[Signal, list[str]]:
    """Repair a file that is to be resampled or bridged, which would smear or hide its damage."""
    channels = file.signal.shape[1]
    names = [f"channel {channel + 1} of {file.name}" for channel in range(channels)]
    repaired = Repaired(file.signal, file.rate, file.surveyed.channels, file.surveyed.excerpts)
    return repaired, repaired.describe(names if channels > 1 else [file.name])


def _recorder(file: _File, clock: Clock, lead_in: float) -> Recorder:
    start, stop = clock.time_of(0), clock.time_of(file.seconds)
    steps = clock.curve.steps[np.argsort(clock.curve.steps[:, 0])]
    smooth = Clock(0, clock.curve.smooth())
    drift = (smooth.lag(stop) - smooth.lag(start)) / (stop - start)
    drops = tuple((time + lead_in, -size) for time, size in steps.tolist())
    return Recorder(file.name, file.rate, 0 - clock.constant, drift * 1e6, drops)


def _corrections(recorder: Recorder, clock: Clock, first: _File) -> list[str]:
    name, notes = recorder.name, []
    if recorder.rate != first.rate:
        notes.append(
            f"Resampled {name} from {recorder.rate} Hz to the {first.rate} Hz of {first.name}."
        )
    if round(recorder.offset, 3):
        when = "after" if recorder.offset > 0 else "before"
        notes.append(f"{name} starts {abs(recorder.offset):.3f} s {when} {first.name}; corrected.")
    if len(clock.curve.bends):
        ppm = [1e6 * clock.drift(time) for time in (-np.inf, *clock.curve.bends[:, 0])]
        notes.append(
            f"The drift of {name} varies from {min(ppm):+.1f} to {max(ppm):+.1f} ppm; corrected."
        )
    elif recorder.drift_ppm:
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
