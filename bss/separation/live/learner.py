"""Learning the live filters from what was heard lately.

The offline separator splits the remembered sound, and causal filters are fitted to imitate it.
"""

from dataclasses import dataclass

import numpy as np

from bss.dsp.partitioned import partition
from bss.dsp.threads import limit_threads
from bss.dsp.wiener import causal_filters
from bss.errors import BssError
from bss.separation.live.mask import WINDOW_HOPS
from bss.separation.live.places import Places
from bss.separation.room.clip import Plan, separate_clip
from bss.separation.screening import screen

Array = np.ndarray
PIECE_HOPS = 64  # sound is remembered and forgotten in pieces of about a quarter of a second
MEMORY = 32  # pieces
FEWEST = 4  # pieces that a fit needs
FILTER_HOPS = 128
_RESERVED = 16  # pieces that hold each source's latest words, however long ago those were
_SILENT, _FAINT = 1e-5, 0.02  # of the loudest piece's power
_MASKING = 1.5  # errors on new sound exceed those on the sound that was fitted
_SPECTRUM_HOPS = 384  # the longest window for the spectra that filters are fitted to
_YOUNG = 16  # pieces, in fewer of which a second talker is easily taken for an echo
_PATIENCE = 2  # fits that may miss a source labels it is given up


@dataclass(frozen=True)
class Fit:
    """What the audio path needs, and how far to trust it."""

    filters: Array  # from `partition`
    leak: Array  # for `Mask`
    active: tuple[bool, ...]  # which outputs hold a source
    settled: bool


def worth_keeping(labels: Array, newest: int) -> Array:
    """Return which pieces of separated sound, (pieces, samples, outputs), to remember.

    They are at most `newest` new ones, and the last in which each source was heard: forgetting
    a talker who only listens would cost them their output.
    """
    power = np.square(labels, dtype=float).sum(1)
    total = power.sum(1, keepdims=True)
    share = power / (total + 1e-300) * (total > _FAINT * total.max())
    heard = share > 0.2 * share.max(0)
    later = heard[::-1].cumsum(0)[::-1]
    reserved = (heard & (later <= _RESERVED // max(2, heard.any(0).sum()))).any(1)
    most = min(MEMORY, newest + reserved[:-newest].sum())
    return np.sort(np.argsort(reserved, kind="stable")[-most:])


class Learner:
    """Remembers about eight seconds of sound, and which output each part of it belongs to."""

    def __init__(
        self, channels: int, rate: int, sources: int | None, hop: int, lookahead: int
    ) -> None:
        self._rate, self._sources, self._hop, self._lookahead = rate, sources, hop, lookahead
        self._audio = np.zeros((0, PIECE_HOPS * hop, channels), np.float32)
        self._labels = np.zeros((0, PIECE_HOPS * hop, sources or channels), np.float32)
        self._found = self._missed = 0
        self._places = Places(sources or channels, rate)

    def learn(self, pieces: Array) -> Fit | None:
        """Take in (pieces, samples, channels) and fit again, unless there is nothing to go on."""
        if not self._remember(pieces):
            return None
        audio = self._audio.reshape(-1, self._audio.shape[2])
        audio = audio / np.abs(audio).max()
        with limit_threads(1):  # the other cores are for the audio path
            try:
                screened = screen(audio, self._rate)
            except BssError:  # hiss, or a single working microphone: wait for better
                return None
            kept = list(screened.kept)
            count = self._sources or (2 if len(self._audio) < _YOUNG else None)
            plan = Plan("room", count and min(count, len(kept)))
            sources = separate_clip(screened.signal[:], self._rate, plan, lambda _: None).sources
            if sources.shape[1] < self._found and self._missed < _PATIENCE:
                self._missed += 1
                return None
            self._found, self._missed = sources.shape[1], 0
            return self._imitate(audio, kept, sources)

    def _remember(self, pieces: Array) -> bool:
        """Add the pieces that are not silent; say whether that makes a fit worth while."""
        power = np.concatenate([each.var(1, dtype=float).sum(1) for each in (self._audio, pieces)])
        pieces = pieces[power[len(self._audio) :] > _SILENT * np.quantile(power, 0.9)]
        if not len(pieces):
            return False
        audio = np.concatenate([self._audio, pieces])
        labels = np.pad(self._labels, ((0, len(pieces)), (0, 0), (0, 0)))
        # A fit that holds a talker's old place as well as the new one finds neither.
        stale = self._places.moved and len(self._audio) == MEMORY
        kept = worth_keeping(labels, len(pieces) + FEWEST if stale else MEMORY)
        self._audio, self._labels = audio[kept], labels[kept]
        return len(kept) >= FEWEST

    def _imitate(self, audio: Array, kept: list[int], sources: Array) -> Fit:
        labels = self._labels.reshape(len(audio), -1)
        columns, sources = self._places.assign(audio, sources)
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
