"""Learning the live filters from what was heard lately.

The offline separator splits the remembered sound, and causal filters are fitted to imitate it.
"""

from dataclasses import dataclass

import numpy as np

from bss.errors import BssError
from bss.kernels.threads import limit_threads, serial_blas
from bss.prepare.recording import prepare
from bss.separation.live.mask import WINDOW_HOPS
from bss.separation.live.partitioned import partition
from bss.separation.live.places import Places, crosstalk
from bss.separation.live.wiener import causal_filters
from bss.separation.room.clip import Plan, separate_clip

Array = np.ndarray
PIECE_HOPS = 64  # sound is remembered and forgotten in pieces of about a quarter of a second
MEMORY = 32  # pieces
FEWEST = 4  # pieces that a fit needs
FILTER_HOPS = 128
_RESERVED = 16  # pieces that hold each source's latest words, however long ago those were
_SILENT, _FAINT = 1e-5, 0.02  # of the loudest piece's power
_LIVELY = 2.0  # ratio of powers within a piece that steady noise does not reach
_MASKING = 3.0  # errors on new sound exceed those on the sound that was fitted
_SPECTRUM_HOPS = 384  # the longest window for the spectra that filters are fitted to
_OLD = 24  # pieces that show what is usual, so that a move stands out
_EARLY_SWEEPS = 96  # with fewer pieces than that, the search needs more sweeps and can afford them
_LEAKY = 0.12  # crosstalk that separated sources seldom reach
_UNSURE = 2  # pieces by which the time of a move may be off
_LATELY = 8  # pieces before a move, in which whoever was heard may be the one who moved
_YOUNG = 16  # pieces, in fewer of which fits may agree and still be poor
_PATIENCE = 2  # fits in a row that may miss a source, or find a weak one, and not be believed
_WEAK = 0.06  # of the loudest piece's power, which an echo taken for a source stays under


@dataclass(frozen=True)
class Fit:
    """What the audio path needs, and how far to trust it."""

    filters: Array  # from `partition`
    leak: Array  # for `Mask`
    active: tuple[bool, ...]  # which outputs hold a source
    settled: bool


def worth_keeping(labels: Array, fresh: int | None = None) -> Array:
    """Return which pieces of separated sound, (pieces, samples, outputs), to remember.

    They are the newest, and the last in which each source was heard: forgetting a talker who
    only listens would cost them their output. If only `fresh` pieces have come since a move,
    the rest is forgotten, but for those who were already silent before it.
    """
    power = np.square(labels, dtype=float).sum(1)
    total = power.sum(1, keepdims=True)
    share = power / (total + 1e-300) * (total > _FAINT * total.max())
    heard = share > 0.2 * share.max(0)
    each = _RESERVED // max(2, heard.any(0).sum())
    if fresh:
        heard[-fresh - _UNSURE :] = False
        heard &= ~heard[-fresh - _LATELY :].any(0)
    reserved = (heard & (heard[::-1].cumsum(0)[::-1] <= each)).any(1)
    most = min(MEMORY, fresh + reserved.sum()) if fresh else MEMORY
    return np.sort(np.argsort(reserved, kind="stable")[-most:])


class Learner:
    """Remembers about eight seconds of sound, and which output each part of it belongs to."""

    def __init__(
        self, channels: int, rate: int, sources: int | None, hop: int, lookahead: int
    ) -> None:
        self._rate, self._sources, self._hop, self._lookahead = rate, sources, hop, lookahead
        self._audio = np.zeros((0, PIECE_HOPS * hop, channels), np.float32)
        self._labels = np.zeros((0, PIECE_HOPS * hop, sources or channels), np.float32)
        self._found = self._doubts = 0
        self._since_move: int | None = None  # pieces, if the last fit showed a move
        self._places = Places(sources or channels, rate)

    def learn(self, pieces: Array) -> Fit | None:
        """Take in (pieces, samples, channels) and fit again, unless there is nothing to go on."""
        if not self._remember(pieces):
            return None
        audio = self._audio.reshape(-1, self._audio.shape[2])
        audio = audio / np.abs(audio).max()
        # The other cores are for the audio path.
        with limit_threads(1), serial_blas:
            try:
                screened = prepare(audio, self._rate, align_echoes=False, least_channels=2)
            except BssError:  # hiss, or a single working microphone: wait for better
                return None
            kept = list(screened.kept)
            sweeps = _EARLY_SWEEPS if len(self._audio) < _OLD else None
            plan = Plan("room", self._sources and min(self._sources, len(kept)), sweeps)
            sources = separate_clip(screened.signal[:], self._rate, plan, lambda _: None).sources
            return self._imitate(audio, kept, sources) if self._believe(sources) else None

    def _believe(self, sources: Array) -> bool:
        """Say whether to accept a fit's number of sources, which now and then is one off."""
        count = sources.shape[1]
        power = np.square(sources).reshape(len(self._audio), -1, count).sum(1)
        weak = power[1:-1].max(0).min() < _WEAK * power.sum(1).max()  # the cut ends are clicks
        if (count < self._found or (count > self._found > 0 and weak)) and self._doubts < _PATIENCE:
            self._doubts += 1
            return False
        self._found, self._doubts = count, 0
        return True

    def _remember(self, pieces: Array) -> bool:
        """Add the pieces that are not silent; say whether that makes a fit worth while."""
        power = np.concatenate([each.var(1, dtype=float).sum(1) for each in (self._audio, pieces)])
        # In a long pause a room's steady noise would crowd out the voices.
        parts = np.diff(pieces.reshape(len(pieces), 8, -1, pieces.shape[2]), axis=2)
        swing = np.square(parts, dtype=float).sum((2, 3))
        least = np.where(swing.max(1) > _LIVELY * swing.min(1), _SILENT, _FAINT)
        pieces = pieces[power[len(self._audio) :] > least * np.quantile(power, 0.9)]
        if not len(pieces):
            return False
        audio = np.concatenate([self._audio, pieces])
        labels = np.pad(self._labels, ((0, len(pieces)), (0, 0), (0, 0)))
        # A fit that holds a talker's old place as well as the new one finds neither.
        kept = worth_keeping(labels, self._since_move and len(pieces) + self._since_move)
        self._since_move = None
        self._audio, self._labels = audio[kept], labels[kept]
        return len(kept) >= FEWEST

    def _moved(self, sources: Array) -> int | None:
        """Return how many pieces have come since a talker moved, if one just has."""
        if len(self._audio) < _OLD:
            return None
        size = FEWEST * PIECE_HOPS * self._hop
        stretches = sources[len(sources) % size :].reshape(-1, size, sources.shape[1])[::-1]
        power = stretches.var(1).sum(1)
        if power[0] < _FAINT * power.max():  # a room's noise is in every output
            return None
        # Filters for the old place let the talker into two outputs. One such stretch may be chance.
        leaks = np.array([crosstalk(each, self._rate) for each in stretches])
        leaks *= power >= _FAINT * power.max()
        leaky = leaks > max(_LEAKY, 1.5 * np.median(leaks[2:]))
        if leaky[:2].all():
            return FEWEST * int(leaky.argmin()) - _UNSURE
        return FEWEST - _UNSURE if self._places.jumped and leaky[0] else None

    def _imitate(self, audio: Array, kept: list[int], sources: Array) -> Fit:
        labels = self._labels.reshape(len(audio), -1)
        columns, sources = self._places.assign(audio, sources)
        self._since_move = self._moved(sources)
        if self._since_move:
            self._places.unsettle()
        labels[:] = 0
        labels[:, columns] = sources

        hop, outputs = self._hop, labels.shape[1]
        size = min(_SPECTRUM_HOPS, 16 * len(self._audio)) * hop
        found, error = causal_filters(audio[:, kept], sources, size, self._lookahead)
        taps = np.zeros((outputs, audio.shape[1], FILTER_HOPS * hop), np.float32)
        taps[columns[:, None], kept, : size // 2] = found[..., : taps.shape[2]]
        leak = np.zeros((outputs, WINDOW_HOPS * hop // 2 + 1))
        leak[columns] = _MASKING * error[:, :: size // (WINDOW_HOPS * hop)]
        active = tuple(column in columns for column in range(outputs))
        settled = self._places.steady and len(self._audio) >= _YOUNG
        return Fit(partition(taps, hop), leak, active, settled)
