"""Separating a stream as it arrives. docs/live.md explains the method."""

from collections import deque
from concurrent.futures import Executor, Future
from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from bss.errors import BssError
from bss.separation.live.learner import FEWEST, PIECE_HOPS, RECENT, Fit, Learner
from bss.separation.live.path import AudioPath
from bss.separation.live.spatial import HOP, LOOKAHEAD
from bss.separation.verdict import Signs, Verdict, rate_scene
from bss.signal.base import as_float

Array = np.ndarray
MAX_CHANNELS = 8
MIN_RATE, MAX_RATE = 8000, 192_000
DELAY = (2 + LOOKAHEAD) * HOP  # seconds: one hop is spent filling, and one in the synthesis
_ABSURD = 1e12  # a sample beyond this is damage, like NaN, and would overflow the filters


def _check_layout(channels: int, rate: float, sources: int | None = None) -> None:
    """Refuse a stream that cannot be separated live."""
    if not isinstance(channels, Integral) or not 2 <= channels <= MAX_CHANNELS:
        raise BssError(f"Live separation needs 2 to {MAX_CHANNELS} microphones, not {channels}.")
    if not MIN_RATE <= rate <= MAX_RATE:
        raise BssError(f"Live separation needs {MIN_RATE} to {MAX_RATE} Hz, not {rate} Hz.")
    if sources is not None and not (isinstance(sources, Integral) and 1 <= sources <= MAX_CHANNELS):
        raise BssError(f"Live separation gives 1 to {MAX_CHANNELS} sources, not {sources}.")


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
        self.settled = False  # whether the last two fits found the same sources
        self.verdict: Verdict | None = None  # on the last few seconds, once there is a fit

        self._hop = hop = int(HOP * rate)
        self._path = AudioPath(channels, self.sources, hop)
        self._learner, self._executor = Learner(channels, rate, sources, hop), executor

        self._last = np.zeros((1, channels), np.float32)
        self._waiting = np.zeros((0, channels), np.float32)
        self._ready = np.zeros((self.delay - (1 + LOOKAHEAD) * hop, self.sources), np.float32)
        self._piece = np.zeros((PIECE_HOPS * hop, channels), np.float32)
        self._filled = 0
        self._unlearnt: deque[Array] = deque(maxlen=RECENT)
        self._fit: Future[Fit | None] | None = None
        self._heard = self._until_use = 0  # in pieces, like the next
        self._until_fit = FEWEST

    def process(self, block: ArrayLike) -> Array:
        """Return float32 (samples, sources), as many samples as came in."""
        audio = self._checked(block)
        waiting, done = np.concatenate([self._waiting, audio]), [self._ready]
        while len(waiting) >= self._hop:
            hop, waiting = waiting[: self._hop], waiting[self._hop :]
            done.append(self._path.process(hop))
            self._piece[self._filled : self._filled + len(hop)] = hop
            self._filled = (self._filled + len(hop)) % len(self._piece)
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
        self._heard = min(self._heard + int(self._piece.any()), RECENT)
        self._until_use -= 1
        self._until_fit -= 1
        if self._fit and self._until_use <= 0 and self._fit.done():
            fit, self._fit = self._fit.result(), None
            if fit:
                self._use(fit)
        if not self._fit and self._until_fit <= 0:
            self._start_fit()

    def _use(self, fit: Fit) -> None:
        self._path.use(fit)
        self.active = tuple(output in fit.outputs for output in range(self.sources))
        self.settled, signs = fit.settled, fit.signs
        if isinstance(signs, Signs):
            signs = rate_scene(replace(signs, sdr=min(signs.sdr, self._path.expected_sdr)))
        self.verdict = signs

    def _start_fit(self) -> None:
        pieces = np.array(self._unlearnt)
        self._unlearnt.clear()
        # Fits take longer with more sound and more channels, and the first ones gain the most.
        self._until_fit = max(2, round((self._heard / RECENT) ** 2 * 2 * self.channels))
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
