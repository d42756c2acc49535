"""Taking sound from microphones or a file, through the live separator, to disk and loudspeaker."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bss.devices.session import SOURCE_KEYS, Session

if TYPE_CHECKING:
    from bss.devices.inputs import MicrophoneCheck
    from bss.devices.replay import Replay
    from bss.devices.streams import Microphone, Speaker
    from bss.files.take import Take
    from bss.separation.live.separator import LiveSeparator
    from bss.separation.verdict import Verdict

Array = np.ndarray


@dataclass(frozen=True)
class Summary:
    """How a capture went."""

    seconds: float
    rate: int
    channels: int
    overflows: int  # dropouts in the capture
    lost: float  # seconds of sound that they took
    gaps: int  # dropouts in playback
    muted: list[tuple[float, float]]  # the start and end of each replay, in seconds
    files: list[Path]
    notes: list[str]
    sources: list[int] | None = None  # the outputs that held a source at the end, from 1
    settled: bool | None = None
    verdict: "Verdict | None" = None  # on the last seconds, once there is a fit
    delay: float | None = None  # seconds


class Capture(Session):
    """Meters and records a stream, and separates it if there is a separator.

    Set `stream` and the other parts before it runs, so that devices can open last. While a replay
    plays, a microphone gives silence, so that the take keeps its timeline and holds nothing from
    the loudspeakers; a file waits.
    """

    def __init__(self, channels: int, rate: int, separator: "LiveSeparator | None" = None) -> None:
        self.channels, self.separator = channels, separator
        self.sources = separator.sources if separator else 0
        super().__init__(channels + self.sources, rate)
        self.stream: Iterable[Array] = ()
        self.microphone: Microphone | None = None
        self.check: MicrophoneCheck | None = None
        self.speaker: Speaker | None = None  # only if the stream itself is played
        self.replay: Replay | None = None
        self.take: Take | None = None
        # The microphones are delayed like the sources, so that all columns are aligned.
        self._lead_in = separator.delay if separator else 0  # samples that come before the first
        self._delayed = np.zeros((self._lead_in, channels), np.float32)
        self._held: list[Array] = []  # not written until the check has passed
        self._muted: list[tuple[int, int]] = []  # spans of samples

    def listen(self, source: int) -> None:
        """Play a source, counted from 1, or with 0 the first microphone."""
        self.listening = source and self.channels + source - 1

    def run(self) -> None:
        try:
            ending = False
            for block in self.stream:
                if self.check:
                    self.check.hear(block)
                self._take_in(block)
                self.samples += len(block)
                if ending:
                    break
                ending = self.stopping  # one more block holds all that came in before the stop
            if self.check:
                self.check.judge(final=True)
        finally:
            last = self._separate(np.zeros_like(self._delayed))
            self._store(last)
        if self.microphone:
            self.stop()
        if self.speaker:
            with self.replay.playing if self.replay else nullcontext():
                self._relay(last)
                self.speaker.drain()
        if self.replay:  # one that was asked for just before the end of a file
            self.replay.wait()

    def stop(self) -> None:
        super().stop()
        if self.replay:
            self.replay.cancel()

    def _take_in(self, block: Array) -> None:
        if not self.replay:
            self._pass_on(block)
        elif self.replay.playing.acquire(blocking=not self.microphone):
            try:
                self.replay.remember(block)
                self._pass_on(block)
            finally:
                self.replay.playing.release()
        else:
            self._mute(len(block))

    def _pass_on(self, block: Array) -> None:
        columns = self._separate(block)
        self._store(columns)
        self._relay(columns)

    def _mute(self, samples: int) -> None:
        """Store silence. The separator gets only what empties its delay, so it forgets nothing."""
        start, stop = self.samples, self.samples + samples
        if self._muted and self._muted[-1][1] == start:
            self._muted[-1] = self._muted[-1][0], stop
        else:
            self._muted.append((start, stop))
        silence = np.zeros((samples, self.meters), np.float32)
        self._store(self._separate(silence[:, : self.channels]) if self._delayed.any() else silence)

    def _separate(self, block: Array) -> Array:
        """Return (samples, meters): the microphones and then the sources, equally late."""
        joined = np.concatenate([self._delayed, np.nan_to_num(block, posinf=0, neginf=0)])
        mixture, self._delayed = joined[: len(block)], joined[len(block) :]
        return np.hstack([mixture, self.separator.process(block)]) if self.separator else mixture

    def _store(self, columns: Array) -> None:
        self._measure(columns)
        if self.take:
            self._held.append(columns[self._lead_in :])
            self._lead_in = max(0, self._lead_in - len(columns))
            while self._held and (not self.check or self.check.passed):
                self.take.write(self._held.pop(0))

    def _relay(self, columns: Array) -> None:
        if self.speaker:
            self.speaker.relay(self._chosen(columns[:, None]))

    def press(self, key: str) -> None:
        super().press(key)
        if self.replay and key == "r" and not self.stopping:
            self.replay.toggle()
        elif self.replay and (player := self.replay.player):
            player.press(key)
        elif self.speaker and SOURCE_KEYS.get(key, self.meters) <= self.sources:
            self.listen(SOURCE_KEYS[key])

    def summary(self) -> Summary:
        live = self.separator
        return Summary(
            seconds=self.samples / self.rate,
            rate=self.rate,
            channels=self.channels,
            overflows=self.microphone.overflows if self.microphone else 0,
            lost=self.microphone.lost if self.microphone else 0.0,
            gaps=self.speaker.gaps if self.speaker else 0,
            muted=[(start / self.rate, stop / self.rate) for start, stop in self._muted],
            files=self.take.files if self.take else [],
            notes=self.take.notes if self.take else [],
            sources=[k for k, active in enumerate(live.active, 1) if active] if live else None,
            settled=live.settled if live else None,
            verdict=live.verdict if live else None,
            delay=live.delay / self.rate if live else None,
        )
