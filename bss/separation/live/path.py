"""The audio path: one hop in and one hop out, by the latest fit and the causal network."""

import numpy as np
from scipy import fft

from bss.separation.live.causal import FILTER_HOPS
from bss.separation.live.learner import Fit
from bss.separation.live.partitioned import Convolver, partition
from bss.separation.live.spatial import AHEAD, HOP, LOOKAHEAD, WINDOW_HOPS, analyse, windows
from bss.separation.network.features import EDGES, SIGNALS, band_powers, weigh
from bss.separation.network.finisher import others_of
from bss.separation.network.inference import input_shape, run

Array = np.ndarray
_LINEAR = SIGNALS.index("linear")
_KEEP = np.exp(-HOP / 6.0)  # of the running sums of energy and error, from hop to hop


class AudioPath:
    """Turns (hop, channels) into (hop, outputs), 1 + LOOKAHEAD hops late."""

    def __init__(self, channels: int, outputs: int, hop: int) -> None:
        self._hop = hop
        self._fit: Fit | None = None
        self._audio = np.zeros(((WINDOW_HOPS + LOOKAHEAD) * hop, channels), np.float32)
        self._linear = np.zeros((WINDOW_HOPS * hop, outputs), np.float32)
        self._convolver = Convolver(
            partition(np.zeros((outputs, channels, FILTER_HOPS * hop)), hop)
        )
        self._tail = np.zeros((outputs, hop), np.float32)
        layers, _, width = input_shape("live", "states")
        self._states = np.zeros((layers, outputs, (len(EDGES) - 1) // 8, width), np.float32)
        self._sums = np.zeros((2, outputs))  # of each output's energy, and of its expected error
        self._edges = np.append(EDGES[:-1], max(EDGES[-1], WINDOW_HOPS * hop // 2 + 1))

    def use(self, fit: Fit) -> None:
        self._fit = fit
        if fit.filters is not None:
            self._convolver.change(fit.filters)

    @property
    def expected_sdr(self) -> float:
        """The lowest SDR in dB that the network expects of an output that was heard lately."""
        energy, error = self._sums[:, self._sums[0] >= 0.1 * self._sums[0].max()] + 1e-300
        return (
            float(10 * np.min(np.log10(energy) - np.log10(error))) if self._sums.any() else np.inf
        )

    def process(self, block: Array) -> Array:
        hop, block = self._hop, block - self._fit.offsets if self._fit else block
        self._audio = np.concatenate([self._audio[hop:], block])
        self._linear = np.concatenate([self._linear[hop:], self._convolver.process(block)])
        spectra = analyse(self._audio, hop, LOOKAHEAD)  # the frame to finish, and the newest
        out = np.zeros((len(self._tail), spectra.shape[2]), np.complex64)
        if self._fit:
            out[self._fit.outputs] = self._finish(self._fit, spectra)
        else:
            out[: len(spectra)] = spectra[: len(out), 0]
        pieces = fft.irfft(out, WINDOW_HOPS * hop)[:, -2 * hop :] * windows(hop)[1]
        done, self._tail = self._tail + pieces[:, :hop], pieces[:, hop:]
        return done.T

    def _finish(self, fit: Fit, spectra: Array) -> Array:
        signals = fit.places.signals(spectra[list(fit.channels)] * fit.gains[:, None, None])
        if fit.filters is not None:
            signals[:, _LINEAR, :1] = analyse(self._linear[:, fit.outputs], self._hop)
        now, ahead = np.stack([band_powers(own) for own in signals], 1)
        states, count = self._states[:, fit.outputs], len(signals)
        weights, _, doubt, after = run(
            "live",
            powers=np.concatenate([now, ahead[..., :AHEAD]], 2)[None],
            hints=np.zeros((1, count, 3)),
            others=others_of(count),
            states=states.reshape(len(states), -1, states.shape[3]),
        )
        self._states[:, fit.outputs] = after.reshape(states.shape)
        out = np.array(
            [weigh(own, weights[:, k], self._edges)[0, 0] for k, own in enumerate(signals)]
        )
        self._sums *= _KEEP
        self._sums[:, fit.outputs] += (
            np.vecdot(out, out).real,
            np.exp(doubt[0]) * now[..., 0].sum(1),
        )
        return out / fit.gains[list(fit.places.microphones), None]
