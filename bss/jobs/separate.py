"""Separating recordings on disk into a folder: the work of `separate`, and of `batch` per file."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bss.errors import BssError
from bss.files.formats import Format
from bss.files.reader import AudioFile
from bss.files.sources import BACKGROUND
from bss.files.staging import Stage, numbered_files
from bss.files.writer import ColumnWriter, gain_note
from bss.jobs.inputs import Input, channel_names, describe_inputs, open_inputs, prepare_channels
from bss.jobs.turns import GivenTurns, turn_files, write_turns
from bss.prepare.sync.alignment import Synchronised, synchronise
from bss.separation.options import Options
from bss.separation.pipeline import PREPARED, separate_stream
from bss.separation.result import Output
from bss.separation.verdict import Verdict
from bss.signal.base import Progress, Signal, part


@dataclass(frozen=True)
class FileOptions(Options):
    """With what only files need. `channels` counts from 1 through all the inputs in order."""

    channels: tuple[int, ...] | None = None
    format: Format = Format.WAV


@dataclass(frozen=True)
class Source(Output):
    """An output as written: its level includes the gain, its microphones count as `channels` do."""

    file: Path


@dataclass(frozen=True)
class Summary:
    """What `bss separate` reports, field for field as its JSON has it."""

    method: str
    verdict: Verdict
    sources: tuple[Source, ...]
    background: Path | None  # None if it was left in the sources
    turns: Path  # as RTTM
    labels: Path  # the same turns, for Audacity
    inputs: tuple[Input, ...]
    microphones: tuple[str, ...]  # what every channel of the inputs is called
    track_names: tuple[str, ...]  # and what its file calls it, if anything
    rate: int
    seconds: float
    lead_in: float  # seconds by which the outputs start before the first input
    gain_db: float
    converged: bool | None
    mixing: np.ndarray | None
    notes: tuple[str, ...]


@contextmanager
def separated(
    stage: Stage,
    inputs: Sequence[Path],
    folder: Path,
    options: FileOptions,
    progress: Progress | None = None,
    given: GivenTurns | None = None,
) -> Iterator[tuple[Summary, Signal]]:
    """Stage the sources, the background and the turns, in place of an earlier run's results.

    Yields the summary, and all the inputs' channels on the outputs' timeline.
    """
    if given:  # refuses a conflict with the other options before anything is decoded
        options = replace(options, turns=given.turns)
    suffix = options.format.suffix
    background = None if options.keep_background else folder / f"{BACKGROUND}{suffix}"
    rttm, labels = turn_files(folder)
    stage.hold(folder)
    stage.supersede(numbered_files(folder))
    for path in filter(None, [background, rttm, labels]):
        stage.claim(path)
    with ExitStack() as stack:
        files = open_inputs(inputs, folder, stack)
        names = channel_names(files)
        used = _used_channels(options.channels, len(names), inputs)
        joined = synchronise(files, [file.rate for file in files], list(map(str, inputs)))
        if given:
            options = replace(options, turns=given.on_timeline(joined.lead_in))
        recording = prepare_channels(files, joined, used, part(progress, 0, PREPARED))

        length, rate, start = recording.length, recording.rate, _start_time(files, joined)
        writer = ColumnWriter(stage, folder / "source-1.wav", length, rate, start=start)
        stack.enter_context(writer)
        report, columns, _ = separate_stream(
            recording,
            options,
            lambda block: writer.write(block if background else block[:, :-1]),
            part(progress, PREPARED, 1),
        )
        paths = [folder / f"source-{k}{suffix}" for k in range(1, len(columns) + 1)]
        outputs = dict(zip(paths, columns, strict=True))
        gain = writer.finish(outputs | ({background: -1} if background else {}), options.format)
        gain_db = float(20 * np.log10(gain))
        sources = tuple(
            _source(output, path, used, gain_db)
            for output, path in zip(report.outputs, paths, strict=True)
        )
        turns = {source.file.stem: source.turns for source in sources}
        write_turns(stage, folder, turns, inputs[0], joined.lead_in)

        notes = [note for file in files for note in file.notes]
        summary = Summary(
            method=report.method,
            verdict=report.verdict,
            sources=sources,
            background=background,
            turns=rttm,
            labels=labels,
            inputs=describe_inputs(files, joined),
            microphones=tuple(names),
            track_names=tuple(name for file in files for name in file.track_names),
            rate=rate,
            seconds=length / rate,
            lead_in=joined.lead_in,
            gain_db=gain_db,
            converged=report.converged,
            mixing=report.mixing,
            notes=tuple(filter(None, [*notes, *joined.notes, *report.notes, gain_note(gain)])),
        )
        yield summary, joined.signal


def _start_time(files: Sequence[AudioFile], joined: Synchronised) -> float | None:
    """Return when the outputs start, in seconds since midnight, by the first file that tells."""
    for file, recorder in zip(files, joined.recorders, strict=True):
        if file.start is not None:
            start = file.start - recorder.offset - joined.lead_in
            return start if start >= 0 else start % (24 * 3600)
    return None


def _used_channels(asked: Sequence[int] | None, count: int, inputs: Sequence[Path]) -> list[int]:
    """Return the channels to use, counted from 0."""
    if asked and max(asked) > count:
        holder = f"{inputs[0]} has" if len(inputs) == 1 else f"the {len(inputs)} inputs have"
        raise BssError(f"--channels asks for channel {max(asked)}, but {holder} only {count}.")
    return [channel - 1 for channel in asked] if asked else list(range(count))


def _source(output: Output, file: Path, used: Sequence[int], gain_db: float) -> Source:
    written = replace(
        output,
        level_db=output.level_db + gain_db,
        nearest_microphone=used[output.nearest_microphone - 1] + 1,
        microphone=used[output.microphone - 1] + 1,
    )
    return Source(**vars(written), file=file)
