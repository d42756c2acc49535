"""The causal filters whose output comes nearest to a target: the Wiener-Hopf solution.

Matrices here are (rows, columns, bins), so that each step is a few operations on long vectors.
"""

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from bss.signal.stft import stft, window_size

Array = np.ndarray
FILTER_HOPS = 64
_SPECTRUM_HOPS = 192  # the longest window for the spectra that filters are fitted to
_NEWTON_STEPS = 6
_LOADING = 1e-4  # of the power in the bins around


def _product(a: Array, b: Array) -> Array:
    return sum((a[:, [j]] * b[j] for j in range(1, len(b))), a[:, :1] * b[0])


def _adjoint(a: Array) -> Array:
    return a.conj().swapaxes(0, 1)


def _divide(a: Array, b: Array) -> Array:
    """Return inverse(a) @ b. With a + a^H positive definite, elimination needs no pivots."""
    both = np.concatenate([a, b], 1)
    for j in range(len(a)):
        row = both[j, j + 1 :] * (1 / both[j, j])
        both[:, j + 1 :] -= both[:, [j]] * row
        both[j, j + 1 :] = row
    return both[:, len(a) :]


def _causal(spectra: Array, first: float = 1.0) -> Array:
    """Drop the negative lags, and scale lag 0 by `first`."""
    lags = fft.irfft(spectra)
    lags[..., 0] *= first
    return fft.rfft(lags[..., : lags.shape[-1] // 2], lags.shape[-1])


def whitener(density: Array) -> Array:
    """Return the minimum-phase G with G @ density @ G^H = I.

    Wilson (1972), from the scalar factor of the trace: G <- inverse([G density G^H + I]+) G.
    """
    identity = np.eye(len(density), dtype=np.float32)[:, :, None]
    factor = identity * np.exp(-_causal(np.log(np.trace(density).real / len(density)), 0.5))
    for _ in range(_NEWTON_STEPS):
        whitened = _product(_product(factor, density), _adjoint(factor))
        factor = _divide(_causal(whitened + identity, 0.5), factor)
    return factor


def causal_filters(audio: Array, target: Array, hop: int, lookahead: int) -> Array:
    """Fit filters that turn (samples, channels) audio into the target, `lookahead` samples late.

    Returns the taps, (targets, channels, at most FILTER_HOPS hops).
    """
    size = window_size(min(_SPECTRUM_HOPS * hop, len(audio) / 4), 1)
    level = audio.std(0) + 1e-12
    x, y = (stft(each, size).transpose(1, 2, 0) for each in (audio / level, target))
    # Errors grow with the sound, so quiet moments have as much to teach as loud ones.
    power = uniform_filter1d((x.real**2 + x.imag**2).mean(0), 7)
    weight = (np.abs(power) + 0.03 * power.mean(0) + 1e-9 * power.mean()) ** -0.5
    weight *= np.sqrt(power.mean(0) / power.mean() + 1e-9)
    x, y = x * weight, y * weight
    conjugate = x.conj()
    density, cross = (np.array([(row * conjugate).sum(1) for row in each]) for each in (x, y))
    cross *= np.exp(-2j * np.pi * lookahead / size * np.arange(x.shape[2])).astype(np.complex64)

    mean = np.trace(density).real / len(x)
    load = _LOADING * uniform_filter1d(mean, 65) + 1e-7 * mean.mean()
    factor = whitener(density + load * np.eye(len(x), dtype=np.float32)[:, :, None])
    explained = _causal(_product(cross, _adjoint(factor)))
    taps = fft.irfft(_product(explained, factor))[..., : min(size // 2, FILTER_HOPS * hop)]
    return taps / level[:, None]
