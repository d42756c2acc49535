"""What `separate` and `debleed` read: several files as one recording."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bss.errors import BssError
from bss.files.reader import AudioFile, open_audio
from bss.limits import MAX_CHANNELS
from bss.prepare.recording import Recording, prepare
from bss.prepare.sync.alignment import Synchronised
from bss.signal.base import Progress
from bss.signal.views import Channels


@dataclass(frozen=True)
class Input:
    file: Path
    channels: int
    rate: int
    seconds: float
    offset: float  # seconds by which it started after the first input
    drift_ppm: float  # how much faster its clock ran


def open_inputs(paths: Sequence[Path], scratch: Path, stack: ExitStack) -> list[AudioFile]:
    """Open the files until the stack closes, or refuse them if they have too many channels."""
    files = [stack.enter_context(open_audio(path, scratch)) for path in paths]
    if (count := sum(file.shape[1] for file in files)) > MAX_CHANNELS:
        raise BssError(
            f"Together the {len(files)} inputs have {count} channels and the limit is "
            f"{MAX_CHANNELS}; give fewer."
        )
    return files


def channel_names(files: Sequence[AudioFile]) -> list[str]:
    return [name for file in files for name in file.channel_names]


def prepare_channels(
    files: Sequence[AudioFile], joined: Synchronised, used: Sequence[int], progress: Progress
) -> Recording:
    """Prepare some channels, counted from 0 through all the files in order."""
    names = channel_names(files)
    owners = [str(file.path) for file in files for _ in range(file.shape[1])]
    return prepare(
        Channels(joined.signal, used),
        joined.rate,
        [names[channel] for channel in used],
        title=" and ".join(dict.fromkeys(owners[channel] for channel in used)),
        coverage=joined.coverage.of(used),
        progress=progress,
    )


def describe_inputs(files: Sequence[AudioFile], joined: Synchronised) -> tuple[Input, ...]:
    return tuple(
        Input(f.path, f.shape[1], f.rate, f.shape[0] / f.rate, recorder.offset, recorder.drift_ppm)
        for f, recorder in zip(files, joined.recorders, strict=True)
    )
