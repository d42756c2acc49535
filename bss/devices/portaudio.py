"""Microphones and loudspeakers, through PortAudio.

Streams are polled, never waited on: a blocking call on a device that was unplugged may not return.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import soxr

from bss.errors import BssError

BLOCK = 0.016  # seconds
CUSHION = 0.15  # seconds of sound that wait in the loudspeaker's buffer
_BUFFER = 0.3  # seconds that a stream can hold while this program is held up
_PATIENCE = 3.0  # seconds without movement, after which a device counts as lost
_POLL = 0.004
_SLACK = 0.04  # seconds by which the cushion may stray before the clocks count as drifting
_AVERAGED = 100  # blocks, over which the cushion is measured
_BURST = 0.15  # seconds within which a running device takes its next buffer
# PortAudio cannot read or write on these. Windows lists their devices under MME and WASAPI too.
_CALLBACK_ONLY = ("Windows DirectSound", "Windows WDM-KS")


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    system: str
    inputs: int
    outputs: int
    rate: int
    default_input: bool
    default_output: bool

    def __str__(self) -> str:
        return f"{self.index} ({self.name})"


def _portaudio() -> Any:
    try:
        import sounddevice
    except OSError:
        raise BssError(
            "Sound devices need the PortAudio library; install it with `apt install "
            "libportaudio2`, `dnf install portaudio` or `brew install portaudio`."
        ) from None
    return sounddevice


def list_devices() -> list[Device]:
    """Return the devices that can be read or written."""
    sd = _portaudio()
    found = [
        Device(
            each["index"],
            each["name"],
            sd.query_hostapis(each["hostapi"])["name"],
            each["max_input_channels"],
            each["max_output_channels"],
            round(each["default_samplerate"]),
            each["index"] == sd.default.device[0],
            each["index"] == sd.default.device[1],
        )
        for each in sd.query_devices()
    ]
    return [each for each in found if each.system not in _CALLBACK_ONLY]


def _pick(devices: list[Device], asked: str) -> Device | None:
    """Return the first device with that number, else that name, else that part of a name."""
    numbered = [each for each in devices if str(each.index) == asked]
    named = [each for each in devices if each.name == asked]
    alike = [each for each in devices if asked.casefold() in each.name.casefold()]
    return next(iter(numbered if asked.isdecimal() else named + alike), None)


def choose_input(devices: list[Device], asked: str | None, channels: int) -> Device:
    """Return the device asked for, or the default, if it has enough inputs."""
    inputs = [each for each in devices if each.inputs]
    if not inputs:
        raise BssError(f"No microphone was found; plug in one with {channels} or more channels.")
    default = next((each for each in inputs if each.default_input), None)
    # One name may stand for a microphone under several systems, not all with every channel.
    able = [each for each in inputs if each.inputs >= channels]
    device = _pick(able, asked) or _pick(inputs, asked) if asked else default
    if device and device.inputs >= channels:
        return device
    if device:
        cause = f"Device {device} has only {device.inputs} of the {channels} input channels needed"
    else:
        cause = f"There is no input device {asked!r}" if asked else "No input device is the default"
    enough = " or ".join(map(str, able))
    remedy = f"use --device {enough}" if enough else f"plug in one with {channels} or more channels"
    raise BssError(f"{cause}; {remedy}.")


def choose_output(devices: list[Device], asked: str | None) -> Device:
    """Return the device asked for, or the default."""
    outputs = [each for each in devices if each.outputs]
    if not outputs:
        raise BssError("No loudspeaker was found; plug in headphones or loudspeakers.")
    default = next((each for each in outputs if each.default_output), outputs[0])
    if device := _pick(outputs, asked) if asked else default:
        return device
    choices = " or ".join(map(str, outputs))
    raise BssError(f"There is no output device {asked!r}; use --speaker {choices}.")


class _Stream:
    def __init__(self, kind: Any, device: Device, channels: int, rate: int) -> None:
        self.device, self._block = device, round(BLOCK * rate)
        try:
            self._stream = kind(rate, self._block, device.index, channels, "float32", _BUFFER)
            self._stream.start()
        except _portaudio().PortAudioError as error:
            raise BssError(
                f"Cannot open device {device} with {channels} channels at {rate} Hz "
                f"({error.args[0].rpartition(': ')[2].lower()}); close other programs that use "
                "it, or choose another device or rate."
            ) from None

    def _lost(self) -> BssError:
        return BssError(f"Device {self.device} stopped working; check its cable and start again.")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except _portaudio().PortAudioError:
            raise self._lost() from None

    def _wait(self, available: str, samples: int) -> int:
        """Return the stream's count of available samples, once it is as large as asked."""
        for _ in range(round(_PATIENCE / _POLL)):  # time spent suspended does not count
            if (count := getattr(self._stream, available)) >= samples:
                return int(count)
            time.sleep(_POLL)
        raise self._lost()

    def close(self) -> None:
        self._stream.close()


class Microphone(_Stream):
    """Yields float32 (samples, channels) blocks as they arrive."""

    def __init__(self, device: Device, channels: int, rate: int) -> None:
        super().__init__(_portaudio().InputStream, device, channels, rate)
        self.overflows = 0

    def __iter__(self) -> Iterator[np.ndarray]:
        while True:
            with self._guarded():
                count = self._wait("read_available", self._block)
                block, overflowed = self._stream.read(count // self._block * self._block)
            self.overflows += overflowed
            yield block


class Speaker(_Stream):
    """Plays float32 (samples, 1 or 2) blocks, at the device's own rate if it takes no other."""

    def __init__(self, device: Device, rate: int) -> None:
        sd, self._channels, self._rate = _portaudio(), min(2, device.outputs), rate
        try:
            sd.check_output_settings(device.index, self._channels, "float32", samplerate=rate)
        except sd.PortAudioError:
            self._rate = device.rate
        self._converter = soxr.ResampleStream(rate, self._rate, self._channels)
        self._converts = self._rate != rate
        super().__init__(sd.OutputStream, device, self._channels, self._rate)
        with self._guarded():
            # On macOS and Windows the buffer starts full of silence, so let it run out.
            self._capacity = 0
            while (room := self._wait("write_available", self._block)) > self._capacity:
                self._capacity = room
                time.sleep(_BURST)
        self._cushion = min(round(CUSHION * self._rate), self._capacity // 2)
        self._queued = self._usual = 0.0  # seconds: lately, and in the first blocks
        self._writes = 0  # since the start or the last gap
        self.gaps = 0

    def play(self, block: np.ndarray) -> None:
        """Queue a block of a recording, first waiting until the device nearly needs it."""
        with self._guarded():
            self._wait("write_available", self._capacity - 3 * self._cushion // 2)
            self._write(self._converted(block))

    def relay(self, block: np.ndarray) -> None:
        """Queue a block from a microphone, whose clock is not this device's."""
        block = self._converted(block)
        with self._guarded():
            queued = (self._capacity - self._stream.write_available + len(block)) / self._rate
            self._queued += (queued - self._queued) / min(max(1, self._writes), _AVERAGED)
            if self._writes <= _AVERAGED:
                self._usual = self._queued
            self._write(follow_clock(block, self._queued - self._usual))

    def drain(self) -> None:
        """Push out what is queued, which closing would drop."""
        with suppress(BssError), self._guarded():
            self._write(np.zeros((self._capacity, self._channels), np.float32))
            self._wait("write_available", self._cushion)

    @property
    def latency(self) -> float:
        """Return the seconds for which relayed sound waits in the buffer."""
        return self._queued

    def _converted(self, block: np.ndarray) -> np.ndarray:
        if block.shape[1] != self._channels:
            block = np.repeat(block.mean(1, keepdims=True), self._channels, 1)
        return self._converter.resample_chunk(block) if self._converts else block

    def _write(self, block: np.ndarray) -> None:
        if not self._writes:
            silence = max(0, self._cushion + self._block - len(block))
            block = np.pad(block, ((silence, 0), (0, 0)))
        ran_dry = False
        while len(block):
            room = self._wait("write_available", min(len(block), self._block))
            ran_dry |= self._stream.write(block[:room].clip(-1, 1))
            block = block[room:]
        self._writes += 1
        if ran_dry and self._writes > 1:  # this device or machine needs more in hand
            self.gaps, self._writes = self.gaps + 1, 0
            self._cushion = min(self._cushion + 3 * self._block, 3 * self._capacity // 4)


def follow_clock(block: np.ndarray, surplus: float) -> np.ndarray:
    """Squeeze or stretch a block by a sample if too many or too few seconds are queued."""
    if abs(surplus) < _SLACK or len(block) < 3:
        return block
    old = np.arange(len(block))
    new = np.linspace(0, old[-1], len(block) - int(np.sign(surplus)))
    return np.stack([np.interp(new, old, row) for row in block.T], 1).astype(np.float32)
