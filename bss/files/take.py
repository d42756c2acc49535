"""Writing sound as it is captured. A take cannot be repeated, so whatever came in is kept."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import BoundedSemaphore

import av  # noqa: F401 - loading it at the first block would hold up the audio callbacks
import numpy as np

from bss.files.formats import Format
from bss.files.reader import open_audio
from bss.files.staging import Stage, numbered_files, staged
from bss.files.writer import audio_file, gain_note, write_audio

_BACKLOG = 1024  # blocks that may wait for a slow disk


class _Reopened:
    """A file as a Signal that is open only while read: Windows cannot rename an open file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with open_audio(path) as audio:
            self.shape = audio.shape

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        with open_audio(self._path) as audio:
            return audio[samples]


class Take:
    """Float WAV files that grow together and are readable at any moment. Made by `recording`."""

    def __init__(self, stage: Stage, channels: Mapping[Path, int], rate: int, format: Format):
        self._stage, self._channels, self._rate, self._format = stage, channels, rate, format
        self.raw = [
            path if path.suffix.lower() == ".wav" else path.with_name(f"{path.name}.wav")
            for path in channels
        ]
        self.files: list[Path] = []  # those that exist
        self.notes: list[str] = []
        self._open, self._writers = ExitStack(), list[Callable[[np.ndarray], None]]()
        self._thread, self._room = ThreadPoolExecutor(1), BoundedSemaphore(_BACKLOG)
        self._peak = 0.0
        self._error: BaseException | None = None

    def write(self, block: np.ndarray) -> None:
        """Hand over float32 (samples, each file's channels in turn). The first replaces files."""
        self._check()
        if len(block):
            self._room.acquire()
            self._thread.submit(self._store, block).add_done_callback(self._stored)

    def _start(self) -> None:
        self._stage.start_in_place(self.raw)
        for path, channels in zip(self.raw, self._channels.values(), strict=True):
            file = audio_file(path, path, (0, channels), self._rate, Format.WAV, None, growing=True)
            self._writers.append(self._open.enter_context(file))
            self.files.append(path)

    def _store(self, block: np.ndarray) -> None:
        if self._error:
            return
        if not self.files:
            self._start()
        self._peak = max(self._peak, float(np.abs(block).max()))
        for write, channels in zip(self._writers, self._channels.values(), strict=True):
            write(block[:, :channels])
            block = block[:, channels:]

    def _stored(self, done: Future[None]) -> None:
        self._error = self._error or done.exception()
        self._room.release()

    def _check(self) -> None:
        if self._error:
            raise self._error

    def _finish(self) -> None:
        with self._open:
            self._thread.shutdown()
            self._check()
        if not self.files or (self._format is Format.WAV and self._peak <= 1):
            self._stage.publish()
            return
        files = dict(zip(self._channels, map(_Reopened, self.raw), strict=True))
        note = gain_note(write_audio(self._stage, files, self._rate, self._format))
        self._stage.publish()
        self.files, self.notes = list(self._channels), [note] if note else []
        for path in set(self.raw) - set(self.files):
            path.unlink()


@contextmanager
def recording(
    channels: Mapping[Path, int],
    rate: int,
    format: Format,
    *,
    force: bool,
    inputs: Sequence[Path] = (),
    folder: Path | None = None,
) -> Iterator[Take]:
    """Refuse outputs that may not be written, then yield a take that is finalised however it ends.

    `channels` gives each file's number of channels, the microphones' first. `folder` is held for
    the take. Another format than float WAV, or a gain against clipping, is applied at the end.
    """
    with staged(force=force, inputs=inputs) as stage:
        if folder:
            stage.hold(folder, recording=next(iter(channels)))
            stage.supersede(numbered_files(folder))
        take = Take(stage, channels, rate, format)
        for path in *channels, *take.raw:
            stage.claim(path)
        try:
            yield take
        finally:
            take._finish()
