"""How much the outputs of fixed filters have in common, measured without references."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bss.separation.room.novelty import envelopes, novelty
from bss.signal.stft import stft, window_size

Array = np.ndarray
_WINDOW, _TOP = 0.096, 6000  # seconds, and Hz


@dataclass(frozen=True)
class Crosstalk:
    """All in dB."""

    in_phase: float  # how much of an output is in step with another, as one matrix would leak it
    persistent: float  # how far the phase between two outputs persists, as a room's leak does
    novelty: float  # the least of any output that is not steady; inf if all are
    floor: float  # the outputs' quiet frames against their mean


def _in_phase(y: Array) -> float:
    """Return the largest part of two outputs that is in or against phase beyond chance."""
    size = np.abs(y) + 1e-20
    doubled = (y * y / size / np.sqrt(np.sum(size**2, (0, 2)))[:, None]).swapaxes(0, 1)
    doubled = doubled.reshape(y.shape[1], -1)
    return float(20 * np.log10(np.abs(np.tril((doubled @ doubled.conj().T).real, -1)).max() + 1e-9))


def _persistent(y: Array) -> float:
    """Return how far the phase between two outputs persists over frames that do not overlap."""
    power = y.real**2 + y.imag**2
    mean = power.mean(2, keepdims=True) + 1e-20
    y = y / np.sqrt(mean * ((power / mean).sum(1, keepdims=True) + 0.1 * y.shape[1]))
    weight, shared = mean.sum((1, 2)) ** 0.3, np.zeros(y.shape[1])
    for pair in map(list, combinations(range(y.shape[1]), 2)):
        cross = y[:, pair[0]] * y[:, pair[1]].conj()
        shared[pair] += sum(weight @ np.vecdot(cross[:, n:], cross[:, :-n]).real for n in (2, 3, 4))
    own = 3 * weight @ np.square(y.real**2 + y.imag**2).sum(2) + 1e-20
    return float(10 * np.log10(max(np.max(shared / own), 1e-9)))


def measure(outputs: Array, rate: int) -> Crosstalk:
    """Measure (samples, outputs)."""
    size = window_size(min(_WINDOW, len(outputs) / rate / 12), rate)
    y = stft(outputs / (np.abs(outputs).max() + 1e-30), size, size // 2)[
        1 : _TOP * size // rate + 1, :, 1:-1
    ]
    y = np.ascontiguousarray(y[..., np.abs(y[len(y) // 8]).any(0)])  # without digital silence
    bands = envelopes(y.real**2 + y.imag**2, size / rate)
    each = [novelty(bands[:, [k]], np.delete(bands, k, 1)) for k in range(y.shape[1])]
    own, steady = np.array(each)[..., 0].T
    floor = np.quantile(bands.sum(1), 0.1, -1).sum() / bands.sum(1).mean(-1).sum()
    lively = own[steady < 0.6]
    return Crosstalk(_in_phase(y), _persistent(y), lively.min(initial=np.inf), 10 * np.log10(floor))
