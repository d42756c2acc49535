"""What a capture listens to: a microphone that must prove to work, or a file in its place."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bss.devices.portaudio import Device
from bss.devices.streams import BLOCK
from bss.errors import BssError
from bss.files.reader import open_audio
from bss.prepare.copies import find_copies
from bss.prepare.recording import MIN_SECONDS, prepare
from bss.prepare.survey import survey
from bss.signal.base import Signal, blocks
from bss.signal.views import Channels, Resampled

Array = np.ndarray
USUAL_CHANNELS = 8


def usual_channels(device: Device) -> int:
    """A sound server's stand-in announces dozens of inputs; a real array has a few."""
    return device.inputs if device.inputs <= USUAL_CHANNELS else 2


class MicrophoneCheck:
    """Passes a device once it gives two different signals, or one if it has one channel."""

    SECONDS = 3.0  # within which it must

    def __init__(self, device: Device, rate: int, *, mono_will_do: bool) -> None:
        self._device, self._rate, self._mono_will_do = device, rate, mono_will_do
        self._blocks: list[Array] = []
        self._seconds = self._judged = 0.0
        self.passed = False

    def hear(self, block: Array) -> None:
        """Take in the next (samples, channels), and refuse the device once its time is up."""
        if self.passed:
            return
        self._blocks.append(block)
        self._seconds += len(block) / self._rate
        if self._seconds >= min(self._judged + MIN_SECONDS, self.SECONDS):
            self._judged = self._seconds
            self.judge(final=self._seconds >= self.SECONDS)

    def judge(self, *, final: bool) -> None:
        """Pass the device on what was heard so far. If that fails and is `final`, refuse it."""
        if self.passed:
            return
        # Pre-emphasis: in a quiet room, rumble would make neighbouring microphones look alike.
        audio = np.diff(np.nan_to_num(np.concatenate(self._blocks), posinf=0, neginf=0), axis=0)
        sounding = audio[:, audio.any(axis=0)]  # hiss counts: the room may be quiet
        signals = sounding.shape[1]
        if signals > 1 and self._seconds >= MIN_SECONDS:  # a shorter take is too short to tell
            signals -= len(find_copies(sounding, survey(sounding, self._rate)))
        self.passed = signals >= min(2, audio.shape[1])
        if self.passed or not final:
            return
        if not signals:
            raise BssError(
                f"Device {self._device} gives only silence; check that it is not muted and that "
                "this terminal has permission to use the microphone."
            )
        mono = "record one channel with --mics 1, " if self._mono_will_do else ""
        raise BssError(
            f"Device {self._device} gives one and the same signal on its channels, or sound on "
            f"only one; {mono}switch it to its raw or stereo mode, or choose another with --device."
        )


def open_recording(
    path: Path, channels: int | None, rate: int | None, stack: ExitStack
) -> tuple[Signal, int]:
    """Open a file in place of a microphone: its first channels, at a rate. Return both."""
    file = stack.enter_context(open_audio(path))
    if (channels or 0) > file.shape[1]:
        raise BssError(f"{path} has only {file.shape[1]} of the {channels} channels asked for.")
    if not channels and file.shape[1] > USUAL_CHANNELS:
        raise BssError(
            f"{path} has {file.shape[1]} channels and live separation takes {USUAL_CHANNELS}; "
            "add --mics 4, or use `bss separate`."
        )
    first = Channels(file, range(channels or file.shape[1]))
    names = [f"channel {c + 1} of {path}" for c in range(first.shape[1])]
    prepare(first, file.rate, names, title=str(path), align_echoes=False, least_channels=2)
    for note in file.notes:
        logging.getLogger("bss").warning(note)
    return Resampled(first, file.rate, rate or file.rate), rate or file.rate


def file_stream(signal: Signal, rate: int, *, real_time: bool) -> Iterator[Array]:
    """Yield a recording's (samples, channels) blocks as a microphone would, or at full speed."""
    due = time.monotonic()
    for second in blocks(signal, rate):
        for block in blocks(second, round(BLOCK * rate) if real_time else rate // 4):
            if real_time:
                due = max(due + len(block) / rate, time.monotonic() - 0.25)
                time.sleep(max(0, due - time.monotonic()))
            yield block


def at_most(stream: Iterable[Array], samples: float) -> Iterator[Array]:
    """Yield blocks until there have been that many samples, which may be infinite."""
    for block in stream:
        yield block[: round(min(len(block), samples))]
        samples -= len(block)
        if samples < 1:
            return
