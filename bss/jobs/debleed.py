"""Removing the bleed from tracks on disk: the work of `debleed`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bss.files.formats import Format
from bss.files.names import safe_stem, unique_stems
from bss.files.reader import AudioFile
from bss.files.scratch import DiskArray, scratch_space
from bss.files.staging import Stage
from bss.files.writer import ColumnWriter, common_gain, gain_note
from bss.jobs.inputs import Input, channel_names, describe_inputs, open_inputs, prepare_channels
from bss.jobs.separate import FileOptions
from bss.jobs.turns import GivenTurns, turn_files, write_turns
from bss.prepare.copies import copy_gain
from bss.prepare.coverage import SHORTEST_GAP
from bss.prepare.recording import Recording
from bss.prepare.survey import survey
from bss.prepare.sync.alignment import align_tracks
from bss.separation.debleed import debleed_stream
from bss.separation.options import Options
from bss.separation.pipeline import PREPARED
from bss.separation.result import Report
from bss.separation.verdict import Verdict
from bss.signal.base import Progress, Signal, blocks, part
from bss.signal.views import Channels
from bss.signal.warp import Unwarped

_CLEANED = 0.9  # about the share of the work that comes before writing


@dataclass(frozen=True)
class Track:
    """One track as written."""

    file: Path
    input: Path
    channel: int  # of that input, from 1
    microphone: str  # what messages call that channel
    sources: int  # how many it holds; 0 if nobody used it, or if it was left out
    names: tuple[str, ...]  # theirs, as the turns that were given call them
    active: float  # share of the common timeline that its turns take
    turns: tuple[tuple[float, float], ...]  # (start, end) in seconds of that timeline
    left_out: str | None  # why it is no microphone of its own: a `Reason` in lower case
    copy_of: Path | None  # the track whose cleaned sound it repeats


@dataclass(frozen=True)
class Debled:
    """What `bss debleed` reports, field for field as its JSON has it."""

    method: str
    verdict: Verdict
    tracks: tuple[Track, ...]  # in the order of the inputs
    turns: Path  # as RTTM
    labels: Path  # the same turns, for Audacity
    inputs: tuple[Input, ...]
    lead_in: float  # seconds by which the common timeline starts before the first input
    gain_db: float
    notes: tuple[str, ...]


def debleed_files(
    stage: Stage,
    inputs: Sequence[Path],
    folder: Path,
    options: FileOptions,
    progress: Progress | None = None,
    given: GivenTurns | None = None,
) -> Debled:
    """Stage a file for each channel of the inputs, on that input's own clock, and the turns.

    Of the options, `keep_background` and `format` count.
    """
    if given:  # refuses bad turns before anything is decoded
        options = replace(options, turns=given.turns)
    stage.hold(folder)
    with ExitStack() as stack:
        files = open_inputs(inputs, folder, stack)
        places = [(k, channel) for k, file in enumerate(files) for channel in range(file.shape[1])]
        stems = unique_stems([_stem(files[k], channel) for k, channel in places])
        paths = [folder / f"{stem}{options.format.suffix}" for stem in stems]
        rttm, labels = turn_files(folder)
        for path in *paths, rttm, labels:
            stage.claim(path)

        joined = align_tracks(files, [file.rate for file in files], list(map(str, inputs)))
        if given:
            options = replace(options, turns=given.on_timeline(joined.lead_in))
        recording = prepare_channels(files, joined, range(len(places)), part(progress, 0, PREPARED))
        allocate = stack.enter_context(scratch_space(paths[0]))
        cleaning = part(progress, PREPARED, _CLEANED)
        report, cleaned = _clean(recording, joined.signal, options, allocate, cleaning)

        outputs, notes = {}, [note for file in files for note in file.notes]
        for index, ((k, channel), path) in enumerate(zip(places, paths, strict=True)):
            original, pieces = Channels(files[k], [channel]), joined.pieces[k] * (index in cleaned)
            audio = Unwarped(cleaned.get(index, original), original, pieces)
            outputs[path] = audio, files[k]
            if pieces:
                notes += _describe_untouched(audio.untouched / files[k].rate, path)
        gain = _write(stage, outputs, options.format, part(progress, _CLEANED, 1))

    tracks, seconds = [], recording.length / recording.rate
    for index, ((k, channel), name) in enumerate(zip(places, channel_names(files), strict=True)):
        own = [output for output in report.outputs if output.microphone == index + 1]
        turns, why = (
            _union(turn for each in own for turn in each.turns),
            recording.left_out.get(index),
        )
        tracks.append(
            Track(
                file=paths[index],
                input=inputs[k],
                channel=channel + 1,
                microphone=name,
                sources=len(own),
                names=tuple(each.name for each in own if each.name),
                active=sum(end - start for start, end in turns) / seconds,
                turns=turns,
                left_out=why.reason.name.lower() if why else None,
                copy_of=paths[why.original] if why and why.original is not None else None,
            )
        )
    write_turns(stage, folder, {t.file.stem: t.turns for t in tracks}, inputs[0], joined.lead_in)
    return Debled(
        method=report.method,
        verdict=report.verdict,
        tracks=tuple(tracks),
        turns=rttm,
        labels=labels,
        inputs=describe_inputs(files, joined),
        lead_in=joined.lead_in,
        gain_db=float(20 * np.log10(gain)),
        notes=tuple(filter(None, [*joined.notes, *report.notes, *notes, gain_note(gain)])),
    )


def _stem(file: AudioFile, channel: int) -> str:
    if file.shape[1] == 1:
        return file.path.stem
    return safe_stem(file.track_names[channel]) or f"{file.path.stem}-{channel + 1}"


def _clean(
    recording: Recording,
    channels: Signal,
    options: Options,
    allocate: Callable[[int, int], DiskArray],
    progress: Progress,
) -> tuple[Report, Mapping[int, Signal]]:
    """Return the report, and by its place in `channels` each kept one and each copy, cleaned."""
    routes = {channel: (column, 1.0) for column, channel in enumerate(recording.kept)}
    for channel, why in recording.left_out.items():
        if why.original is not None:
            pair = survey(Channels(channels, [why.original, channel]), recording.rate)
            routes[channel] = recording.kept.index(why.original), copy_gain(pair)
    cleaned, done = {channel: allocate(recording.length, 1) for channel in routes}, 0

    def write(block: np.ndarray) -> None:
        nonlocal done
        block = _with_gaps(block, done, recording)
        for channel, (column, gain) in routes.items():
            cleaned[channel][done : done + len(block)] = gain * block[:, [column]]
        done += len(block)

    report = debleed_stream(
        recording,
        write,
        keep_background=options.keep_background,
        turns=options.turns,
        progress=progress,
    )
    return report, cleaned


def _with_gaps(block: np.ndarray, start: int, recording: Recording) -> np.ndarray:
    """Return cleaned (samples, kept channels) from `start` on, with each one's gaps as they came.

    Another microphone would stand in there, and bring back the cough that someone muted.
    """
    block = block.copy()
    for column, lag in enumerate(recording.lags):
        spans = (recording.coverage.gaps(column) - lag).clip(start, start + len(block))
        for first, last in spans[spans[:, 0] < spans[:, 1]].tolist():
            own = recording.signal[first + lag : last + lag]
            block[first - start : last - start, column] = own[:, column]
    return block


def _write(
    stage: Stage,
    outputs: Mapping[Path, tuple[Signal, AudioFile]],
    format: Format,
    progress: Progress,
) -> float:
    """Write each signal at the rate and start time of its input. Return their one gain."""
    writers = {}
    for path, (audio, file) in outputs.items():
        with ColumnWriter(stage, path, audio.shape[0], file.rate, start=file.start) as writer:
            for block in blocks(audio):
                writer.write(block)
        writers[path] = writer
        progress(len(writers) / len(outputs))
    peaks = [peak for writer in writers.values() for peak in writer.peaks([0])]
    gain = min(1.0, common_gain(peaks, format.bits))  # tracks keep their level, however quiet
    for path, writer in writers.items():
        writer.finish({path: 0}, format, gain)
    return gain


def _describe_untouched(spans: np.ndarray, path: Path) -> Iterator[str]:
    """Name the long ones among the (start, stop) seconds of a track that were not cleaned."""
    for start, stop in spans[spans[:, 1] - spans[:, 0] > SHORTEST_GAP]:
        yield (
            f"From {start:.1f} to {stop:.1f} s, {path} is as it came: "
            "the first input has nothing for that time."
        )


def _union(turns: Iterable[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
    merged: list[tuple[float, float]] = []
    for start, end in sorted(turns):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return tuple(merged)
