"""The textbook models, x = A s with a fixed A: one matrix, or one for each frequency bin."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bss.kernels import linalg, tiles
from bss.separation.band import cell_at, hop_at
from bss.separation.capture import Capture
from bss.separation.cells import read_cells
from bss.separation.levels import usual_power
from bss.separation.matrix.choice import fit_if_instantaneous
from bss.separation.matrix.fit import MatrixFit, fit_matrix
from bss.separation.options import Options
from bss.separation.result import Block
from bss.separation.room import classic, search
from bss.separation.room.novelty import distinctness
from bss.separation.room.variances import normalise, power_of
from bss.signal.grid import Grid
from bss.signal.stft import istft, stft, window_size
from bss.signal.views import padded

Array = np.ndarray
_SAMPLE_VALUES = 1 << 23  # samples times channels that a fit looks at
_BLOCK_VALUES = 1 << 20
_CLOSE = 10.0  # times the power at a source's own microphone over that at any other
_PANNED = 0.01  # of a source's largest gain; below it, a channel may be silent by design


@dataclass(frozen=True)
class Fixed:
    """A demixing W and a mixing A over all of a recording's channels, for each bin or for all."""

    demixing: Array  # (bins or 1, sources, channels)
    mixing: Array  # (bins or 1, channels, sources), of sources of unit power
    microphones: tuple[int, ...]
    sample: Array  # (samples, channels) that it was fitted to
    matrix: MatrixFit | None = None
    follows_gaps: bool = True

    @property
    def levels(self) -> Array:
        """Each source's power at each channel: (sources, channels)."""
        return np.sum(np.abs(self.mixing) ** 2, 0).T

    def separate(self, audio: Array, microphones: Sequence[int], present: Array) -> Array:
        """Return (samples, sources) at those microphones, from the channels that are present.

        Without some channels, W is the regularised pseudo-inverse of what is left of A.
        """
        demixing = self.demixing
        if not present.all():
            mixing = self.mixing * present[:, None]
            gram = mixing @ mixing.conj().mT
            load = 1e-6 * np.trace(gram, axis1=1, axis2=2)[:, None, None] + 1e-300
            demixing = np.linalg.solve(gram + load * np.eye(len(present)), mixing).conj().mT
        filters = demixing * self.mixing[:, microphones, range(len(microphones))][..., None]
        if len(filters) == 1:
            return audio @ filters[0].T.astype(np.float32)
        size = 2 * len(filters) - 2
        return istft(filters.astype(np.complex64) @ stft(audio, size), size, len(audio))


def _sample(capture: Capture, gaps: bool = False) -> Array:
    """Return all of a clip, or cells from all over, without the channels' gaps unless asked."""
    signal, cell = capture.recording.signal, cell_at(capture.recording.rate)
    needed = np.arange(0 if gaps else signal.shape[1])
    cells = capture.sample(_SAMPLE_VALUES // (cell * signal.shape[1]) + 1, needed)
    audio = read_cells(signal, cells, cell)
    return audio[: len(audio) - max(0, (cells[-1] + 1) * cell - signal.shape[0])]


def _delivered_at(levels: Array, otherwise: tuple[int, ...]) -> tuple[int, ...]:
    own, (second, first) = levels.argmax(1).tolist(), np.sort(levels, 1)[:, -2:].T
    return (
        tuple(own) if np.all(first >= _CLOSE * second) and len(set(own)) == len(own) else otherwise
    )


def by_matrix(capture: Capture, options: Options) -> Fixed | None:
    """Return the fit of one matrix, or None if the method is auto and one matrix will not do."""
    rate, missing = capture.recording.rate, ~capture.all_present.all(0)
    for gaps in (False, True):
        sample = _sample(capture, gaps)
        if options.method == "auto":
            fit = fit_if_instantaneous(
                sample, rate, sources=options.sources, iterations=options.iterations
            )
        else:
            fit = fit_matrix(
                sample,
                rate,
                sources=options.sources,
                method=options.method,
                iterations=options.iterations,
            )
        if fit is None:
            return None
        # Zeros that were taken for a gap may be the pause of a source that is panned to one side.
        gains = np.abs(fit.mixing)
        panned = np.any(gains[missing] < _PANNED * gains.max(0))
        if (
            gaps
            or not missing.any()
            or not (panned or gains.shape[1] < (options.sources or len(gains)))
        ):
            break
    assert fit
    microphones = _delivered_at(fit.mixing.T**2, fit.microphones)
    return Fixed(fit.demixing[None], fit.mixing[None], microphones, sample, fit, not gaps)


def by_bin(capture: Capture, options: Options, sources: int) -> Fixed:
    """Return the fit of AuxIVA or ILRMA, with so many of its outputs."""
    sample, rate, used = _sample(capture), capture.recording.rate, list(capture.channels)
    size = window_size(options.window or search.window_for(len(sample) / rate), rate)
    level = capture.all_gains.mean()
    x = Grid(len(sample), size).analyse(sample * np.float32(level))
    y = classic.demix(tiles.rows(x, used), options.method, options.iterations or classic.SWEEPS)
    normalise(y)
    mixing = linalg.regress(x, y)
    power = tiles.by_bin(power_of(y) * power_of(mixing).mean(1)[:, :, None])
    chosen, bins = distinctness(power, size / rate)[0][:sources], size // 2 + 1
    demixing = np.zeros((bins, len(chosen), x.shape[1]), complex)
    demixing[..., used] = (
        tiles.by_bin(linalg.regress(y, tiles.rows(x, used)))[:bins, chosen] * level
    )
    mixing = tiles.by_bin(mixing)[:bins, :, chosen] / level
    levels = np.sum(np.abs(mixing) ** 2, 0).T
    return Fixed(demixing, mixing, _delivered_at(levels, (0,) * len(chosen)), sample)


def _frame_powers(audio: Array, hop: int) -> Array:
    frames = audio[: len(audio) // hop * hop].T.reshape(audio.shape[1], -1, hop)
    return np.einsum("kfs,kfs->fk", frames, frames, dtype=float) / hop


def render(capture: Capture, model: Fixed, microphones: Sequence[int]) -> Iterator[Block]:
    """Yield each source at its microphone, and what they all leave of the first of those."""
    recording, reach = capture.recording, 2 * len(model.mixing) - 2
    signal, hop, first = recording.signal, hop_at(recording.rate), min(microphones)
    everyone = np.ones(signal.shape[1], bool)
    power = _frame_powers(model.separate(model.sample, microphones, everyone), hop)
    threshold = np.minimum(3 * np.quantile(power, 0.05, 0), 0.2 * usual_power(power)) + 1e-300
    step = hop * max(_BLOCK_VALUES // (hop * signal.shape[1]), 4 * reach // hop + 1)
    edges, present = recording.coverage.edges, recording.coverage.present | (not model.follows_gaps)
    for start in range(0, signal.shape[0], step):
        count = min(step, -(-(signal.shape[0] - start) // hop) * hop)
        audio = padded(signal, start - reach, start + count + reach)
        out = np.zeros((len(microphones) + 1, count), np.float32).T
        cuts = np.append(edges[:-1] - start, count).clip(0, count)
        for run in np.flatnonzero(np.diff(cuts) > 0):
            low, high = cuts[run : run + 2]
            around, kept = audio[low : high + 2 * reach], slice(reach, reach + high - low)
            heard = out[low:high, :-1] = model.separate(around, microphones, present[run])[kept]
            if max(microphones) > first:
                heard = model.separate(around, [first] * len(microphones), present[run])[kept]
            out[low:high, -1] = (
                around[kept, first] - heard @ np.ones(len(microphones), "f")
            ) * present[run, first]
        power = _frame_powers(out[:, :-1], hop)
        yield Block(out, power / (power + threshold), 0 * power)
