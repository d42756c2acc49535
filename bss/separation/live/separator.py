"""Separating a stream as it arrives. docs/live.md explains the method."""

from collections import deque
from concurrent.futures import Executor, Future
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from bss.errors import BssError
from bss.separation.live.learner import FEWEST, FILTER_HOPS, MEMORY, PIECE_HOPS, Fit, Learner
from bss.separation.live.mask import Mask
from bss.separation.live.partitioned import Convolver, partition
from bss.signal.base import as_float

Array = np.ndarray
MAX_CHANNELS = 8
MIN_RATE, MAX_RATE = 8000, 192_000
DELAY, _HOP = 0.032, 0.004  # seconds
_ABSURD = 1e12  # a sample beyond this is damage, like NaN, and would overflow the filters


def _check_layout(channels: int, rate: float, sources: int | None = None) -> None:
    """Refuse a stream that cannot be separated live."""
    if not isinstance(channels, Integral) or not 2 <= channels <= MAX_CHANNELS:
        raise BssError(f"Live separation needs 2 to {MAX_CHANNELS} microphones, not {channels}.")
    if not MIN_RATE <= rate <= MAX_RATE:
        raise BssError(f"Live separation needs {MIN_RATE} to {MAX_RATE} Hz, not {rate} Hz.")
    if sources is not None and not (isinstance(sources, Integral) and 1 <= sources <= channels):
        raise BssError(
            f"{channels} microphones can separate 1 to {channels} sources live, not {sources}."
        )


class LiveSeparator:
    """Separates (samples, channels) blocks of any length, `delay` samples late.

    There is an output for each channel, and those that no source needs are silent; `sources`
    fixes the number instead. Until the first fit, output k is channel k.

    By default `process` itself refits the filters now and then, and returns the same samples for
    any block size on any machine. A real-time loop passes a one-thread `executor` to do that work;
    the samples are then still the same as long as each fit is ready in time. With an executor,
    everything is compiled before the constructor returns, so open the device afterwards.
    """

    def __init__(
        self,
        channels: int,
        rate: int,
        sources: int | None = None,
        *,
        executor: Executor | None = None,
    ) -> None:
        _check_layout(channels, rate, sources)
        if executor:
            _warm_up(channels, rate, sources)
        self.channels, self.rate, self.sources = channels, rate, sources or channels
        self.delay = int(DELAY * rate)
        self.active = (False,) * self.sources  # which outputs hold a source
        self.settled = False  # whether the last two fits agreed

        self._hop = hop = int(_HOP * rate)
        lookahead = self.delay - 2 * hop  # one hop is spent filling, and one in the mask
        through = np.zeros((self.sources, channels, FILTER_HOPS * hop), np.float32)
        through[:, :, lookahead] = np.eye(self.sources, channels)
        self._convolver, self._mask = Convolver(partition(through, hop)), Mask(self.sources, hop)
        self._learner, self._executor = Learner(channels, rate, sources, hop, lookahead), executor

        self._last = np.zeros((1, channels), np.float32)
        self._waiting = np.zeros((0, channels), np.float32)
        self._ready = np.zeros((hop, self.sources), np.float32)
        self._piece = np.zeros((PIECE_HOPS * hop, channels), np.float32)
        self._filled = 0
        self._unlearnt: deque[Array] = deque(maxlen=MEMORY)
        self._fit: Future[Fit | None] | None = None
        self._heard = self._until_use = 0  # in pieces, like the next
        self._until_fit = FEWEST

    def process(self, block: ArrayLike) -> Array:
        """Return float32 (samples, sources), as many samples as came in."""
        audio = self._checked(block)
        waiting, done = np.concatenate([self._waiting, audio]), [self._ready]
        while len(waiting) >= self._hop:
            count = min(len(waiting) // self._hop * self._hop, len(self._piece) - self._filled)
            hops, waiting = waiting[:count], waiting[count:]
            done.append(self._mask.process(self._convolver.process(hops)))
            self._piece[self._filled : self._filled + count] = hops
            self._filled = (self._filled + count) % len(self._piece)
            if not self._filled:
                self._end_piece()
        out = np.concatenate(done)
        self._waiting, self._ready = waiting.copy(), out[len(audio) :].copy()
        return out[: len(audio)]

    def _checked(self, block: ArrayLike) -> Array:
        audio = np.asarray(block)
        if audio.ndim != 2 or audio.shape[1] != self.channels or audio.dtype.kind not in "fiu":
            raise BssError(
                f"A block must be real numbers shaped (samples, {self.channels}), "
                f"not {audio.dtype} shaped {audio.shape}."
            )
        joined = np.concatenate([self._last, as_float(audio)])
        valid = np.abs(joined) < _ABSURD
        if not valid.all():  # repeat the last good sample: a zero would be a click
            latest = np.maximum.accumulate(valid * np.arange(len(joined))[:, None])
            joined = np.take_along_axis(joined, latest, 0)
        self._last = joined[-1:].copy()
        return joined[1:]

    def _end_piece(self) -> None:
        self._unlearnt.append(self._piece.copy())
        self._heard = min(self._heard + int(self._piece.any()), MEMORY)
        self._until_use -= 1
        self._until_fit -= 1
        if self._fit and self._until_use <= 0 and self._fit.done():
            fit, self._fit = self._fit.result(), None
            if fit:
                self._convolver.change(fit.filters)
                self._mask.leak, self.active, self.settled = fit.leak, fit.active, fit.settled
        if not self._fit and self._until_fit <= 0:
            self._start_fit()

    def _start_fit(self) -> None:
        pieces = np.array(self._unlearnt)
        self._unlearnt.clear()
        # Fits take longer with more sound and more channels, and the first ones gain the most.
        self._until_fit = max(2, round((self._heard / MEMORY) ** 2 * 2 * self.channels))
        self._until_use = max(1, round(self._heard * 0.028 * self.channels))
        if self._executor:
            self._fit = self._executor.submit(self._learner.learn, pieces)
        else:
            self._fit = Future()
            self._fit.set_result(self._learner.learn(pieces))


def _warm_up(channels: int, rate: int, sources: int | None) -> None:
    """Load or compile every kernel that a stream will need, so that it does not stall later."""
    random = np.random.default_rng(0)
    bursts = np.repeat(random.random((25, channels)) ** 4, round(rate / 16), 0)
    mixing = np.eye(channels) + 0.3
    audio = bursts * random.standard_normal(bursts.shape) @ mixing
    LiveSeparator(channels, rate, sources).process(audio)
