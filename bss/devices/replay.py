"""Separating the last seconds of a live stream by the offline method, and playing them."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from threading import Lock, Thread

import numpy as np

from bss.devices.playback import Player
from bss.devices.streams import Speaker
from bss.errors import BssError
from bss.prepare.recording import prepare
from bss.separation.options import Options
from bss.separation.pipeline import separate_stream
from bss.separation.verdict import Verdict
from bss.signal.tracks import Track

DECAY = 0.7  # seconds for the loudspeakers' last sound to die away and pass the input's buffers


class Replay:
    """Keeps the latest sound. On request it plays that once as the mixture and once as each source.

    The work runs on a thread of its own. `playing` is locked for as long as the microphones could
    hear it, and whoever holds that lock may use the loudspeaker.
    """

    SECONDS = 10.0

    def __init__(self, rate: int, sources: int | None, speaker: Callable[[], Speaker]) -> None:
        self._rate, self._sources, self._speaker = rate, sources, speaker
        self._blocks: deque[np.ndarray] = deque()
        self._kept = 0  # samples
        self._thread, self._cancelled = Thread(), False
        self.playing = Lock()
        self.progress: float | None = None  # the share done, while separating
        self.player: Player | None = None  # while playing
        self.verdict: Verdict | None = None
        self.error: BssError | None = None  # why the last request came to nothing

    def remember(self, block: np.ndarray) -> None:
        """Keep a (samples, channels) block, and forget those older than `SECONDS`."""
        self._blocks.append(block)
        self._kept += len(block)
        while self._kept - len(self._blocks[0]) >= self.SECONDS * self._rate:
            self._kept -= len(self._blocks.popleft())

    def toggle(self) -> None:
        """Start a replay, or end the one under way."""
        if self._thread.is_alive():
            self.cancel()
            return
        if not (blocks := self._blocks.copy()):
            return
        self._cancelled, self.error = False, None
        try:
            speaker = self._speaker()
        except BssError as error:
            self.error = error
            return
        audio = np.concatenate(blocks)[-round(self.SECONDS * self._rate) :]
        self._thread = Thread(target=self._run, args=(audio, speaker), name="replay")
        self._thread.start()

    def cancel(self) -> None:
        """Have the replay under way end soon."""
        self._cancelled = True
        if player := self.player:
            player.stop()

    def wait(self) -> None:
        """Return once no replay is under way."""
        if self._thread.is_alive():
            self._thread.join()

    def close(self) -> None:
        self.cancel()
        self.wait()

    def _run(self, audio: np.ndarray, speaker: Speaker) -> None:
        try:
            with suppress(CancelledError):
                self._play(self._separate(audio), speaker)
        except BssError as error:
            self.error = error
        finally:
            self.progress = self.player = None

    def _advance(self, share: float) -> None:
        if self._cancelled:
            raise CancelledError
        self.progress = share

    def _separate(self, audio: np.ndarray) -> Player:
        self._advance(0)
        blocks: list[np.ndarray] = []
        report, columns, _ = separate_stream(
            prepare(audio, self._rate), Options(self._sources), blocks.append, self._advance
        )
        self.verdict, separated = report.verdict, np.concatenate(blocks)
        mixture = Track("", audio, report.outputs[0].microphone - 1, self._rate)
        return Player([mixture], [Track("", separated, column, self._rate) for column in columns])

    def _play(self, player: Player, speaker: Speaker) -> None:
        with self.playing:
            player.speaker, self.player, self.progress = speaker, player, None
            player.stopping |= self._cancelled
            for meter in range(player.meters):
                if not player.stopping:
                    player.samples, player.listening = 0, meter
                    player.run()
            time.sleep(DECAY)
