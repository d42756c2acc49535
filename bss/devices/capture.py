"""Taking sound from microphones or a file, through the live separator, to disk and loudspeaker."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bss.devices.portaudio import BLOCK, Device, Microphone, Speaker
from bss.devices.session import Session, clock
from bss.errors import BssError
from bss.files.reader import open_audio
from bss.files.take import Take
from bss.signal.base import Signal, blocks

if TYPE_CHECKING:
    from bss.separation.live.separator import LiveSeparator

Array = np.ndarray
PROOF = 3.0  # seconds within which microphones must give two different signals
USUAL_CHANNELS = 8
_SAME = 1e-10  # weaker over stronger principal component, for channels that are copies


@dataclass(frozen=True)
class Summary:
    """How a capture went."""

    seconds: float
    rate: int
    channels: int
    overflows: int
    gaps: int
    files: list[Path]
    notes: list[str]
    sources: list[int] | None = None  # the outputs that held a source at the end, from 1
    settled: bool | None = None
    delay: float | None = None  # seconds


@dataclass(frozen=True)
class _FirstChannels:
    signal: Signal
    shape: tuple[int, int]

    def __getitem__(self, samples: slice, /) -> Array:
        return self.signal[samples][:, : self.shape[1]]


def usual_channels(device: Device) -> int:
    """A sound server's stand-in announces dozens of inputs; a real array has a few."""
    return device.inputs if device.inputs <= USUAL_CHANNELS else 2


def open_recording(
    path: Path, channels: int | None, rate: int | None, stack: ExitStack
) -> tuple[Signal, int]:
    """Open a file in place of a microphone: its first channels, at a rate. Return both."""
    from bss.prepare.recording import prepare
    from bss.signal.warp import Piece, Warped

    file = stack.enter_context(open_audio(path))
    if (channels or 0) > file.shape[1]:
        raise BssError(f"{path} has only {file.shape[1]} of the {channels} channels asked for.")
    if not channels and file.shape[1] > USUAL_CHANNELS:
        raise BssError(
            f"{path} has {file.shape[1]} channels and live separation takes {USUAL_CHANNELS}; "
            "add --mics 4, or use `bss separate`."
        )
    shape = file.shape[0], channels or file.shape[1]
    first = _FirstChannels(file, shape)
    names = [f"channel {c + 1} of {path}" for c in range(shape[1])]
    prepare(first, file.rate, names, title=str(path), align_echoes=False, least_channels=2)
    for note in file.notes:
        logging.getLogger("bss").warning(note)
    if not rate or rate == file.rate:
        return first, file.rate
    length = round(shape[0] * rate / file.rate)
    return Warped(first, length, [Piece(0, length, 0, file.rate / rate)]), rate


def at_most(stream: Iterable[Array], samples: float) -> Iterator[Array]:
    """Yield blocks until there have been that many samples, which may be infinite."""
    for block in stream:
        yield block[: round(min(len(block), samples))]
        samples -= len(block)
        if samples < 1:
            return


def replayed(signal: Signal, rate: int, paced: bool) -> Iterator[Array]:
    """Yield a recording as a microphone would: in real time if `paced`."""
    due = time.monotonic()
    for block in blocks(signal, round(BLOCK * rate) if paced else rate // 4):
        if paced:
            due = max(due + len(block) / rate, time.monotonic() - 0.25)
            time.sleep(max(0, due - time.monotonic()))
        yield block


class Capture(Session):
    """Meters and records a stream, and separates it if there is a separator.

    Set `take`, `speaker` and `stream` before it runs, so that devices open last.
    """

    def __init__(self, channels: int, rate: int, separator: "LiveSeparator | None" = None) -> None:
        sources = separator.sources if separator else 0
        names = [f"microphone {c + 1}" for c in range(channels)]
        super().__init__(names + [f"source {k + 1}" for k in range(sources)], rate)
        self.channels, self.separator = channels, separator
        self.stream: Iterable[Array] = ()
        self.microphone: Microphone | None = None
        self.speaker: Speaker | None = None
        self.take: Take | None = None
        # The microphones are delayed like the sources, so that all columns are aligned.
        self._delay = self._unborn = separator.delay if separator else 0
        self._late = np.zeros((self._delay, channels), np.float32)
        self._held: list[Array] = []  # not written until the microphones have proved to work
        self._gram = np.zeros((channels, channels))
        self._proven = False

    def listen(self, source: int) -> None:
        """Play a source, counted from 1, or with 0 the first microphone."""
        self.listening = source and self.channels + source - 1

    def run(self) -> None:
        try:
            for block in self.stream:
                self.samples += len(block)
                self._prove(block, self.samples >= PROOF * self.rate)
                self._deliver(block)
                if self.stopping:
                    break
            self._prove(self._late[:0], True)
            self._deliver(np.zeros_like(self._late))
        except BssError:
            if self._proven and self.microphone and self.take:  # keep the last moments too
                self.speaker = None
                self._deliver(np.zeros_like(self._late))
            raise
        if self.speaker:
            self.speaker.drain()

    def _prove(self, block: Array, last_chance: bool) -> None:
        if self._proven or not self.microphone:
            self._proven = True
            return
        steps = np.diff(np.nan_to_num(block).astype(float), axis=0)
        self._gram += steps.T @ steps
        *_, second, first = np.linalg.eigvalsh(self._gram)
        self._proven = second > _SAME * first
        if self._proven or not last_chance:
            return
        device = f"Device {self.microphone.device}"
        if not first:
            raise BssError(
                f"{device} gives only silence; check that it is not muted and that this terminal "
                "has permission to use the microphone."
            )
        raise BssError(
            f"{device} gives one and the same signal on its channels, or sound on only one; "
            "switch it to its raw or stereo mode, or choose another with --device."
        )

    def _deliver(self, block: Array) -> None:
        if not len(block):
            return
        joined = np.concatenate([self._late, np.nan_to_num(block, posinf=0, neginf=0)])
        columns, self._late = joined[: len(block)], joined[len(block) :]
        if self.separator:
            columns = np.hstack([columns, self.separator.process(block)])
        if self.speaker:
            self.speaker.relay(self._chosen(columns[:, None]))
        self._measure(columns)
        if self.take:
            self._held.append(columns[self._unborn :])
            self._unborn = max(0, self._unborn - len(block))
            while self._proven and self._held:
                self.take.write(self._held.pop(0))

    def press(self, key: str) -> None:
        super().press(key)
        choices = ["m", *map(str, range(1, len(self.names) - self.channels + 1))]
        if self.speaker and (key := key.replace("0", "m")) in choices:
            self.listen(choices.index(key))

    def keys(self) -> str:
        sources = len(self.names) - self.channels
        return f"1-{sources} a source   m the mixture   q stop" if self.speaker else "q stop"

    def status(self) -> str:
        parts, summary = [clock(self.samples / self.rate)], self.summary()
        if summary.sources is not None:
            count = len(summary.sources)
            found = f"{count} source{'s' * (count > 1)}"
            state = "settled" if summary.settled else "settling"
            parts.append(f"{state} on {found}" if count else "waiting for voices")
            buffered = f" + {1000 * self.speaker.latency:.0f} ms buffered" if self.speaker else ""
            parts.append(f"delay {1000 * self._delay / self.rate:.0f} ms{buffered}")
        return "   ".join([*parts, f"dropouts {summary.overflows + summary.gaps}"])

    def summary(self) -> Summary:
        live = self.separator
        return Summary(
            seconds=self.samples / self.rate,
            rate=self.rate,
            channels=self.channels,
            overflows=self.microphone.overflows if self.microphone else 0,
            gaps=self.speaker.gaps if self.speaker else 0,
            files=self.take.files if self.take else [],
            notes=self.take.notes if self.take else [],
            sources=[k for k, active in enumerate(live.active, 1) if active] if live else None,
            settled=live.settled if live else None,
            delay=live.delay / self.rate if live else None,
        )
