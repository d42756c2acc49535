"""Separating recordings on disk into a folder: the work of `separate`, and of `batch` per file."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bss.errors import BssError
from bss.files.formats import Format
from bss.files.reader import AudioFile, open_audio
from bss.files.staging import Stage, numbered_files
from bss.files.writer import ColumnWriter, gain_note
from bss.limits import MAX_CHANNELS
from bss.prepare.sync.alignment import Recorder, Synchronised, synchronise
from bss.separation.pipeline import check_plan, separate_stream
from bss.separation.result import Output, Verdict
from bss.separation.room.clip import Plan
from bss.signal.base import Progress, Signal
from bss.signal.views import Channels


@dataclass(frozen=True)
class Options:
    """What the user may choose. `channels` counts from 1 through all the inputs in order."""

    sources: int | None = None
    method: str = "auto"
    channels: tuple[int, ...] | None = None
    dereverb: bool = False
    iterations: int | None = None
    window: float | None = None
    format: Format = Format.WAV

    def __post_init__(self) -> None:
        """Refuse now, rather than after decoding, or once for every file of a batch."""
        check_plan(Plan(self.method, self.sources, self.iterations, self.window, self.dereverb))


@dataclass(frozen=True)
class Input:
    file: Path
    channels: int
    rate: int
    seconds: float
    offset: float  # seconds by which it started after the first input
    drift_ppm: float  # how much faster its clock ran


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


def separate_files(
    stage: Stage,
    inputs: Sequence[Path],
    folder: Path,
    options: Options,
    progress: Progress | None = None,
) -> Summary:
    """Stage FOLDER/source-K for each source, in place of an earlier run's results."""
    with separated(stage, inputs, folder, options, progress) as (summary, _):
        return summary


@contextmanager
def separated(
    stage: Stage,
    inputs: Sequence[Path],
    folder: Path,
    options: Options,
    progress: Progress | None = None,
) -> Iterator[tuple[Summary, Signal]]:
    """Do as `separate_files`, and keep all the inputs' channels open on the outputs' timeline."""
    suffix = options.format.suffix
    stage.hold(folder)
    stage.supersede(numbered_files(folder))
    with ExitStack() as stack:
        files = [stack.enter_context(open_audio(path, folder)) for path in inputs]
        names = [name for file in files for name in file.channel_names]
        owners = [index for index, file in enumerate(files) for _ in range(file.shape[1])]
        used = _used_channels(options.channels, len(names), inputs)
        rate, notes = files[0].rate, [note for file in files for note in file.notes]

        joined = synchronise(files, [file.rate for file in files], list(map(str, inputs)))
        picked = [channel - 1 for channel in used]
        signal = Channels(joined.signal, picked)

        start = start_time(files, joined)
        writer = ColumnWriter(stage, folder / "source-1.wav", signal.shape[0], rate, start=start)
        report, columns = separate_stream(
            signal,
            rate,
            stack.enter_context(writer).write,
            sources=options.sources,
            method=options.method,
            iterations=options.iterations,
            window=options.window,
            dereverb=options.dereverb,
            names=[names[channel - 1] for channel in used],
            title=" and ".join(dict.fromkeys(str(inputs[owners[c]]) for c in picked)),
            coverage=joined.coverage.of(picked),
            recorders=[owners[channel - 1] for channel in used],
            progress=progress,
        )
        paths = [folder / f"source-{k}{suffix}" for k in range(1, len(columns) + 1)]
        gain = writer.finish(dict(zip(paths, columns, strict=True)), options.format)

        gain_db = float(20 * np.log10(gain))
        summary = Summary(
            method=report.method,
            verdict=report.verdict,
            sources=tuple(
                _source(output, path, used, gain_db)
                for output, path in zip(report.outputs, paths, strict=True)
            ),
            inputs=tuple(map(_input, files, joined.recorders)),
            microphones=tuple(names),
            track_names=tuple(name for file in files for name in file.track_names),
            rate=rate,
            seconds=signal.shape[0] / rate,
            lead_in=joined.lead_in,
            gain_db=gain_db,
            converged=report.converged,
            mixing=report.mixing,
            notes=tuple(filter(None, [*notes, *joined.notes, *report.notes, gain_note(gain)])),
        )
        yield summary, joined.signal


def start_time(files: Sequence[AudioFile], joined: Synchronised) -> float | None:
    """Return when the outputs start, in seconds since midnight, by the first file that tells."""
    for file, recorder in zip(files, joined.recorders, strict=True):
        if file.start is not None:
            start = file.start - recorder.offset - joined.lead_in
            return start if start >= 0 else start % (24 * 3600)
    return None


def _used_channels(asked: Sequence[int] | None, count: int, inputs: Sequence[Path]) -> list[int]:
    holder = f"{inputs[0]} has" if len(inputs) == 1 else f"the {len(inputs)} inputs have"
    if count > MAX_CHANNELS:
        raise BssError(
            f"Together {holder} {count} channels and the limit is {MAX_CHANNELS}; give fewer."
        )
    if asked and max(asked) > count:
        raise BssError(f"--channels asks for channel {max(asked)}, but {holder} only {count}.")
    return list(asked or range(1, count + 1))


def _input(file: AudioFile, recorder: Recorder) -> Input:
    samples, channels = file.shape
    seconds = samples / file.rate
    return Input(file.path, channels, file.rate, seconds, recorder.offset, recorder.drift_ppm)


def _source(output: Output, file: Path, used: Sequence[int], gain_db: float) -> Source:
    written = replace(
        output,
        level_db=output.level_db + gain_db,
        nearest_microphone=used[output.nearest_microphone - 1],
        microphone=used[output.microphone - 1],
    )
    return Source(**vars(written), file=file)
