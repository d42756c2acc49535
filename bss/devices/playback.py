"""Playing a mixture and its sources, and switching among them."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bss.devices.session import SOURCE_KEYS, Session
from bss.devices.streams import BLOCK, Speaker
from bss.errors import BssError
from bss.files.sources import audio_files, backgrounds, open_channels
from bss.files.staging import numbered_files
from bss.signal.base import Signal, blocks
from bss.signal.tracks import Track

Array = np.ndarray
JUMP = 5.0  # seconds
_MOST_GAIN = 30.0  # an output that holds only hiss is not turned up to the level of speech


def open_playlist(
    path: Path, mixture: Path | None, stack: ExitStack
) -> tuple[list[Track], list[Track]]:
    """Return the tracks that add up to the whole, and a folder's sources or a file's channels.

    The first is empty if the parts alone make the whole.
    """
    whole = []
    if path.is_dir():
        files = audio_files(path)
        mixture = mixture or next((file for file in files if file.stem == "mix"), None)
        sources = set(numbered_files(path)) or set(files) - {mixture} or set(files)
        parts = [open_channels(file, stack)[0] for file in files if file in sources]
        if beside := [path / name for name in backgrounds(path) if (path / name).is_file()]:
            whole = [*parts, open_channels(beside[0], stack)[0]]
    else:
        parts = open_channels(path, stack)
    whole = open_channels(mixture, stack)[:1] if mixture else whole
    if other := next((one for one in whole + parts if one.rate != parts[0].rate), None):
        raise BssError(f"{other.name} and {parts[0].name} differ in rate; play them one at a time.")
    return whole, parts


class Player(Session):
    """Plays the whole, which is meter 0, or one of its parts. All share one position.

    The whole is the sum of the tracks in `whole`. With none, the parts are the channels of a file,
    which plays as it is, or else the sources of a mixture, which is their sum.
    """

    def __init__(self, whole: Sequence[Track], parts: Sequence[Track]) -> None:
        super().__init__(1 + len(parts), parts[0].rate or 1)
        self.parts, self._whole = parts, whole or parts
        self._tracks = {id(track): track for track in (*whole, *parts)}
        self.length = max(map(len, self._tracks.values()))
        self.one_file = not whole and len({id(part.signal) for part in parts}) == 1
        self._stereo = self.one_file and len(parts) == 2
        self.speaker: Speaker | None = None
        self.listening, self.paused, self._jumps = 0, False, list[float]()
        self._gains = np.ones(self.meters, np.float32)
        if self.one_file:
            self._gains[0] = 1 / len(parts)
        else:
            self._gains = matched_gains(self, self.rate)

    @property
    def shape(self) -> tuple[int, int]:
        return self.length, self.meters

    def __getitem__(self, samples: slice, /) -> Array:
        start, stop, _ = samples.indices(self.length)
        audio = {
            key: np.nan_to_num(track.read(start, stop), posinf=0, neginf=0)
            for key, track in self._tracks.items()
        }
        whole = np.sum([audio[id(track)] for track in self._whole], 0)
        columns = [whole, *(audio[id(part)] for part in self.parts)]
        return np.stack(columns, 1).astype(np.float32) * self._gains

    def run(self) -> None:
        size = 2 * round(BLOCK * self.rate) or 1
        while self.speaker and self.samples < self.length and not self.stopping:
            while self._jumps:
                place = self.samples + round(self._jumps.pop(0) * self.rate)
                self.samples = min(max(0, place), self.length - 1)
            if self.paused:
                block = np.zeros((size, self.meters), np.float32)
            else:
                block = self[self.samples : self.samples + size]
                self.samples += len(block)
            self._measure(block)
            self.speaker.play(self._sound(block))
        if self.speaker:
            self.speaker.drain()

    def _sound(self, block: Array) -> Array:
        if not self._stereo:
            return self._chosen(block[:, None])
        # The whole of a stereo file is its middle plus and minus its side.
        side = np.zeros_like(block)
        side[:, 0] = (block[:, 1] - block[:, 2]) / 2
        return self._chosen(np.stack([block + side, block - side], 1))

    def press(self, key: str) -> None:
        super().press(key)
        if SOURCE_KEYS.get(key, self.meters) < self.meters:
            self.listening = SOURCE_KEYS[key]
        elif key == " ":
            self.paused = not self.paused
        elif key in ("left", "right"):
            self._jumps.append(JUMP if key == "right" else -JUMP)


def matched_gains(signal: Signal, rate: int) -> Array:
    """Return gains that make each column, while it sounds, as loud as the first. None clips."""
    size, powers, peaks = max(1, rate // 10), [], []
    for block in blocks(signal, 50 * size):
        frames = np.pad(block, ((0, -len(block) % size), (0, 0))).reshape(-1, size, block.shape[1])
        powers.append(frames.var(1, dtype=float))
        peaks.append(np.abs(block).max(0))
    power = np.concatenate(powers) + 1e-30
    sounding = power >= 0.1 * power.mean(0)  # the relative gate of ITU-R BS.1770
    level = np.sqrt(np.average(power, 0, sounding))
    gains = np.minimum(level[0] / level, _MOST_GAIN)
    return (gains / max(1, (gains * np.max(peaks, 0)).max())).astype(np.float32)
