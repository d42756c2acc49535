"""Writing sound as it is captured. A take cannot be repeated, so whatever came in is kept."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import BoundedSemaphore

import numpy as np
import soundfile as sf

from bss.errors import BssError
from bss.files.formats import Format
from bss.files.reader import native_name, open_audio
from bss.files.staging import Stage, numbered_files, staged
from bss.files.writer import gain_note, write_audio

_BACKLOG = 1024  # blocks that may wait for a slow disk
# libsndfile commands that soundfile has no name for: keep the header true after every write, and
# write a plain WAV header unless the file passes 4 GB.
_UPDATE_HEADER_AUTO, _RF64_AUTO_DOWNGRADE = 0x1061, 0x1210


def _growing_file(path: Path, rate: int, channels: int) -> sf.SoundFile:
    file = sf.SoundFile(native_name(path), "w", rate, channels, "FLOAT", format="RF64")
    for command in (_RF64_AUTO_DOWNGRADE, _UPDATE_HEADER_AUTO):
        sf._snd.sf_command(file._file, command, sf._ffi.NULL, 1)
    return file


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
        self._open: list[sf.SoundFile] = []
        self._thread, self._room = ThreadPoolExecutor(1), BoundedSemaphore(_BACKLOG)
        self._peak = 0.0
        self._error: BaseException | None = None

    def write(self, block: np.ndarray) -> None:
        """Hand over (samples, columns): each file's channels in turn. The first replaces files."""
        self._check()
        self._room.acquire()
        self._thread.submit(self._store, block).add_done_callback(self._stored)

    def _store(self, block: np.ndarray) -> None:
        if self._error:
            return
        if not self._open:
            self._stage.start_in_place(self.raw)
            for path, channels in zip(self.raw, self._channels.values(), strict=True):
                self._open.append(_growing_file(path, self._rate, channels))
                self.files.append(path)
        self._peak = max(self._peak, float(np.abs(block).max(initial=0)))
        for file in self._open:
            file.write(np.ascontiguousarray(block[:, : file.channels]))
            block = block[:, file.channels :]

    def _stored(self, done: Future[None]) -> None:
        self._error = self._error or done.exception()
        self._room.release()

    def _check(self) -> None:
        if isinstance(self._error, sf.LibsndfileError | AssertionError):
            raise BssError(
                f"Cannot write more into {self.raw[0].parent}: the disk is full or gone; "
                "free space or write elsewhere."
            )
        if self._error:
            raise self._error

    def _finish(self) -> None:
        self._thread.shutdown()
        for file in self._open:
            with suppress(sf.LibsndfileError):
                file.close()
        self._check()
        if not self.files or (self._format is Format.WAV and self._peak <= 1):
            self._stage.publish()
            return
        with ExitStack() as stack:
            audio = [stack.enter_context(open_audio(path)) for path in self.raw]
            files = dict(zip(self._channels, audio, strict=True))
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
