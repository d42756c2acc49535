"""Fitting the scene to what was heard lately, and turning it into what the audio path needs."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from bss.errors import BssError
from bss.kernels.threads import limit_threads, serial_blas
from bss.prepare.recording import prepare
from bss.separation import pipeline
from bss.separation.band import hop_at
from bss.separation.live.causal import FILTER_HOPS, causal_filters
from bss.separation.live.partitioned import partition
from bss.separation.live.spatial import LOOKAHEAD, Places
from bss.separation.network.listener import VOICE
from bss.separation.options import Options
from bss.separation.scene import Scene
from bss.separation.tally import Tally
from bss.separation.verdict import Signs, Verdict

Array = np.ndarray
PIECE_HOPS = 32  # sound is remembered and forgotten in pieces of about a quarter of a second
RECENT, FEWEST = 32, 4  # pieces: the latest, which are all kept, and the least that a fit needs
_RESERVED = 12  # pieces of each source's latest words, which are kept however long ago those were
_FAINT, _LIVELY = 0.02, 2.0  # a piece is dropped if it is this faint, and its parts differ less
_VOICE_WEIGHT = 2.0  # how much a cosine between voices counts against the share of pieces in common
_KEEP = 0.97  # of an output's voice, from fit to fit
_PATIENCE = 6  # fits
_YOUNG = 16  # pieces, in fewer of which fits may agree and still be poor


@dataclass(frozen=True)
class Fit:
    outputs: Array  # that hold a source, in the order of the sources below
    channels: tuple[int, ...]  # that are in use
    gains: Array  # that bring them to unit power
    offsets: Array  # the DC of every channel
    places: Places
    filters: Array | None  # from `partition`, for all outputs and channels, if any are worth having
    signs: Signs | Verdict  # of the offline fit; one matrix has only its verdict
    settled: bool  # whether the last fit found the same sources


def _unit(vectors: Array) -> Array:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)


def route(shares: Array, known: Array, voices: Array) -> Array:
    """Return the output of each source: the one that had its pieces and voice, or else a free one.

    shares: (pieces, sources), and known: (pieces, outputs), each one's share of each piece.
    voices: (sources, outputs), the cosine between their voices.
    Sources beyond the outputs join the one that they are most like.
    """
    overlap = shares.T @ known - 1e-6 * np.arange(known.shape[1])
    # Fits just after a move muddle the pieces. The voices remember who had each output before.
    used = known.any(0)
    if used.any():
        likeness = voices - voices[:, used].max(1, keepdims=True)
        overlap += _VOICE_WEIGHT * shares.sum(0)[:, None] * likeness * used
    overlap -= 0.5 * used  # a newcomer takes a free output, not that of someone who rests
    outputs = overlap.argmax(1)
    sources, chosen = linear_sum_assignment(overlap, maximize=True)
    outputs[sources] = chosen
    return outputs


class Learner:
    """Remembers the last seconds and each source's latest words, and whose each piece was."""

    def __init__(self, channels: int, rate: int, sources: int | None, hop: int) -> None:
        self._rate, self._sources, self._hop = rate, sources, hop
        self._audio = np.zeros((0, PIECE_HOPS * hop, channels), np.float32)
        self._known = np.zeros((0, sources or channels))
        self._voices = np.zeros((sources or channels, VOICE))
        self._outputs, self._together = np.zeros(0, int), False
        self._agreed = 0  # fits in a row that found the same outputs, less those passed over since

    def learn(self, pieces: Array) -> Fit | None:
        """Take in (pieces, samples, channels) and fit again, unless there is nothing to go on."""
        if not self._remember(pieces):
            return None
        offsets = self._audio.mean((0, 1), dtype=float).astype(np.float32)
        audio = self._audio.reshape(-1, len(offsets)) - offsets
        # The other cores are for the audio path.
        with limit_threads(1), serial_blas:
            try:
                recording = prepare(audio, self._rate, align_echoes=False, least_channels=2)
            except BssError:  # hiss, or a single working microphone: wait for better
                return None
            # Where people take turns, not all that were announced need have spoken yet.
            fitted = pipeline.fit(recording, Options(self._sources if self._together else None))
            tally = Tally(hop_at(self._rate), self._rate)
            separated = np.concatenate([*tally.watch(fitted.blocks())])[: len(audio)]
            return self._for_audio_path(fitted, tally, separated, offsets)

    def _remember(self, pieces: Array) -> bool:
        """Add the pieces that are not a pause; say whether that makes a fit worth while."""
        power = np.concatenate([each.var(1, dtype=float).sum(1) for each in (self._audio, pieces)])
        parts = np.diff(pieces.reshape(len(pieces), 8, -1, pieces.shape[2]), axis=2)
        swing = np.square(parts, dtype=float).sum((2, 3))
        loud = power[len(self._audio) :] > _FAINT * np.quantile(power, 0.9)
        wanted = loud | (swing.max(1) > _LIVELY * swing.min(1))
        if not wanted.any():
            return False
        # One piece of a pause shows the background; more would crowd out the voices.
        pieces = pieces[wanted | np.roll(wanted, 1)]
        known = np.pad(self._known, ((0, len(pieces)), (0, 0)))
        own = known > 0.5 * known.max(0)
        kept = np.any(own & (own[::-1].cumsum(0)[::-1] <= _RESERVED), axis=1)
        kept[-RECENT:] = True
        self._audio, self._known = np.concatenate([self._audio, pieces])[kept], known[kept]
        return len(self._audio) >= FEWEST

    def _for_audio_path(
        self, fitted: pipeline.Fitted, tally: Tally, separated: Array, offsets: Array
    ) -> Fit | None:
        capture, model = fitted.capture, fitted.model
        power = np.square(separated, dtype=float).reshape(*self._audio.shape[:2], -1).sum(1)
        shares = (power / (power.sum(1, keepdims=True) + _FAINT * power.mean() + 1e-300))[:, :-1]
        if not len(heard := np.flatnonzero(shares.sum(0) > 1)):
            return None
        voices = np.zeros((len(heard), VOICE))
        if isinstance(model, Scene):
            voices = _unit(model.talkers.vectors[-1][fitted.wanted][heard])
        routes = route(shares[:, heard], self._known, voices @ _unit(self._voices).T)
        outputs, first = np.unique(routes, return_index=True)
        # A few seconds often make two sources look like one, so it takes several fits to lose one.
        if len(outputs) < len(self._outputs) and self._agreed:
            self._agreed -= 1
            return None
        same = np.array_equal(outputs, self._outputs)
        self._agreed = min(self._agreed + 1, _PATIENCE) * same
        joining = routes[:, None] == outputs
        self._voices[outputs] = _KEEP * self._voices[outputs] + joining.T @ voices
        self._known[:] = 0
        self._known[:, outputs] = shares[:, heard] @ joining
        settled = same and len(self._audio) >= _YOUNG
        self._outputs, self._together = outputs, not isinstance(model, Scene) or model.overlap > 0.5

        gains, at = capture.gains, [model.microphones[fitted.wanted[k]] for k in heard[first]]
        audio = capture.signal[:] * gains
        sources = separated[:, heard] @ joining.astype(np.float32) * gains[at]
        classes = np.column_stack([sources, separated[:, -1] * gains[min(model.microphones)]])
        channels, filters = capture.recording.kept, None
        if 1 < len(outputs) <= len(channels):
            taps = causal_filters(audio, sources, self._hop, LOOKAHEAD * self._hop) * gains[:, None]
            filters = np.zeros(
                (self._known.shape[1], self._audio.shape[2], FILTER_HOPS * self._hop)
            )
            filters[outputs[:, None], channels, : taps.shape[2]] = taps
            filters = partition(filters, self._hop)
        signs = (
            pipeline.signs_of(fitted, tally)
            if isinstance(model, Scene)
            else pipeline.rate(fitted, tally)
        )
        places = Places.fit(audio, classes, at, self._hop)
        return Fit(outputs, channels, gains, offsets, places, filters, signs, settled)
