"""Microphones and loudspeakers: a PortAudio callback stream each, behind a ring buffer of blocks.

PortAudio's blocking calls scramble more than two channels under JACK and hide overflows on Windows.
The callbacks move bytes, since numpy would give up the GIL in the middle of one. Open streams on
the thread that first loaded PortAudio, as WASAPI requires.
"""

import atexit
import math
import os
import sys
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import soxr

from bss.devices.dropouts import DropoutCounter
from bss.devices.portaudio import Device, portaudio
from bss.errors import BssError

# All in seconds.
BLOCK = 0.016
BACKLOG = 10.0  # of input that can wait in the ring for a slow reader
CUSHION = 0.1  # of output that waits in the ring, against a late writer; each gap adds to it
_MOST_CUSHION = 0.5
_INPUT_LATENCY, _OUTPUT_LATENCY = 0.3, 0.1  # the system's own buffers, against a late callback
_PATIENCE = 3.0  # without a callback, after which a device counts as lost
_POLL = 0.004
_SLACK = 0.04  # by which the queued output may stray before the clocks count as drifting

_AVERAGED = 100  # writes, over which the queued output is measured
_MOST_DRIFT = 1e-3  # the relative difference of two clocks that playback can follow


class _Stream(ABC):
    """A context in which a device calls back for each float32 block."""

    def __init__(self, kind: Any, device: Device, channels: int, rate: int, latency: float) -> None:
        self.device, self._channels, self._rate = device, channels, rate
        self._block = round(BLOCK * rate)
        self._ring: deque[bytes] = deque()
        self._lost = False
        try:
            self._stream = kind(
                rate, self._block, device.index, channels, "float32", latency, callback=self._call
            )
            self._stream.start()
        except portaudio().PortAudioError as error:
            raise BssError(
                f"Cannot open device {device} with {channels} channel{'s' * (channels > 1)} at "
                f"{rate} Hz ({error.args[0].rpartition(': ')[2].lower()}); close other programs "
                "that use it, or choose another device or rate."
            ) from None

    @abstractmethod
    def _call(self, buffer: Any, samples: int, times: Any, status: Any) -> None:
        """Move one block between PortAudio's buffer and the ring."""

    def _wait(self, ready: Callable[[], object]) -> None:
        """Return once the callback has made `ready()` true, or raise if the device is lost."""
        for _ in range(round(_PATIENCE / _POLL)):  # time spent suspended does not count
            if ready():
                return
            if not self._stream.active:
                break
            time.sleep(_POLL)
        self._lost = True
        raise self._loss()

    def _loss(self) -> BssError:
        return BssError(f"Device {self.device} stopped working; check its cable and start again.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._stream.active and not self._lost:
            self._stream.close()
            return
        # Closing a lost device can wait for ever, here or in sounddevice's own exit handler.
        atexit.register(self._exit_unclosed)
        if not error:
            raise self._loss()

    def _exit_unclosed(self) -> None:
        try:
            sys.stdout.flush()
        finally:
            os._exit(1)


class Microphone(_Stream):
    """Yields float32 (samples, channels) blocks: each time, all that has arrived."""

    def __init__(self, device: Device, channels: int, rate: int) -> None:
        self._counter = DropoutCounter()
        self._blocks = self._flagged = 0
        self._overflowing = False
        super().__init__(portaudio().RawInputStream, device, channels, rate, _INPUT_LATENCY)

    def _call(self, buffer: Any, samples: int, times: Any, status: Any) -> None:
        full = len(self._ring) * BLOCK >= BACKLOG
        if not full:
            self._ring.append(bytes(buffer))
            self._blocks += 1
            self._counter.note(time.perf_counter(), self._blocks * self._block / self._rate)
        overflowing = full or status.input_overflow
        self._flagged += overflowing and not self._overflowing
        self._overflowing = overflowing

    def __iter__(self) -> Iterator[np.ndarray]:
        while True:
            self._wait(lambda: self._ring)
            arrived = b"".join([self._ring.popleft() for _ in range(len(self._ring))])
            yield np.frombuffer(arrived, np.float32).reshape(-1, self._channels)

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        super().__exit__(error)
        self._counter.judge()

    @property
    def overflows(self) -> int:
        """Return the number of dropouts. One that is flagged may show on the clock too."""
        return max(self._flagged, len(self._counter.losses))

    @property
    def lost(self) -> float:
        """Return the seconds of sound that the clock shows to be missing."""
        return math.fsum(self._counter.losses)


class Speaker(_Stream):
    """Plays float32 (samples, 1 or 2) blocks, at the device's own rate if it takes no other."""

    def __init__(self, device: Device, rate: int) -> None:
        sd, channels, device_rate = portaudio(), min(2, device.outputs), rate
        try:
            sd.check_output_settings(device.index, channels, "float32", samplerate=rate)
        except sd.PortAudioError:
            device_rate = device.rate
        self._converter = (
            soxr.ResampleStream(rate, device_rate, channels) if device_rate != rate else None
        )
        self._rest = np.zeros((0, channels), np.float32)  # too little to make a block
        self._cushion = CUSHION
        self._mean_queued = self._usual_queued = 0.0  # seconds: lately, and in the first writes
        self._writes = 0  # since the start or the last gap
        self._restarts = self._underflows = 0
        super().__init__(sd.RawOutputStream, device, channels, device_rate, _OUTPUT_LATENCY)

    def _call(self, buffer: Any, samples: int, times: Any, status: Any) -> None:
        try:
            buffer[:] = self._ring.popleft()
            self._underflows += status.output_underflow
        except IndexError:
            buffer[:] = bytes(len(buffer))

    def play(self, block: np.ndarray) -> None:
        """Queue a block of a recording, first waiting until the device nearly needs it."""
        self._wait(lambda: self._queued <= self._cushion)
        self._write(self._converted(block))

    def relay(self, block: np.ndarray) -> None:
        """Queue a block from a microphone, whose clock is not this device's."""
        self._write(follow_clock(self._converted(block), self._mean_queued - self._usual_queued))
        if (queued := self._queued) > 2 * _MOST_CUSHION:
            # Either this device has stopped, or a backlog came in and would be heard late for good.
            self._wait(lambda: self._queued < queued)
            self._ring.clear()
            return
        self._mean_queued += (queued - self._mean_queued) / min(self._writes, _AVERAGED)
        if self._writes <= _AVERAGED:
            self._usual_queued = self._mean_queued

    def drain(self) -> None:
        """Return once all that is queued has been heard. The silence that follows is no gap."""
        if self._converter:
            self._write(self._converter.resample_chunk(self._rest[:0], last=True))
            self._converter.clear()
        # Closing drops what the system holds, and a sound server holds more than it reports.
        self._write(self._silence(self._stream.latency + 2 * CUSHION))
        self._wait(lambda: not self._ring)
        self._writes = 0

    @property
    def gaps(self) -> int:
        """Return how often the sound broke off."""
        return self._restarts + self._underflows

    @property
    def latency(self) -> float:
        """Return the seconds for which relayed sound waits, in the ring and in the system."""
        return self._mean_queued + self._stream.latency

    @property
    def _queued(self) -> float:
        return len(self._ring) * BLOCK

    def _silence(self, seconds: float) -> np.ndarray:
        return np.zeros((round(seconds * self._rate), self._channels), np.float32)

    def _converted(self, block: np.ndarray) -> np.ndarray:
        if block.shape[1] != self._channels:
            block = np.repeat(block.mean(1, keepdims=True), self._channels, 1)
        return self._converter.resample_chunk(block) if self._converter else block

    def _write(self, block: np.ndarray) -> None:
        if self._writes and not self._ring:  # this machine needs more in hand
            self._restarts, self._writes = self._restarts + 1, 0
            self._cushion = min(1.5 * self._cushion, _MOST_CUSHION)
        lead = self._silence(0 if self._writes else self._cushion)
        sound = np.concatenate([lead, self._rest, block.clip(-1, 1)])
        *whole, self._rest = np.split(sound, range(self._block, len(sound) + 1, self._block))
        self._ring.extend([each.tobytes() for each in whole])
        self._writes += 1


def follow_clock(block: np.ndarray, surplus: float) -> np.ndarray:
    """Squeeze or stretch (samples, channels) slightly if too many or too few seconds are queued."""
    if abs(surplus) < _SLACK or len(block) < 3:
        return block
    change = math.ceil(_MOST_DRIFT * len(block))
    old = np.arange(len(block))
    new = np.linspace(0, old[-1], len(block) - change if surplus > 0 else len(block) + change)
    return np.stack([np.interp(new, old, row) for row in block.T], 1).astype(np.float32)
