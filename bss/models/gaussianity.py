"""How far signals are from Gaussian. Each function takes (samples, signals) at any scale."""

import numpy as np

# The mean and variance of -exp(-v^2 / 2) for standard normal v, and its variance once the part
# that standardising removes (its regression on v^2) is taken out.
_BELL_MEAN = -(0.5**0.5)
_BELL_VARIANCE = 3**-0.5 - 1 / 2 - 1 / 16
_ODD_VARIANCE = 3**-1.5 - 1 / 8


def kurtosis(signals: np.ndarray) -> np.ndarray:
    """Return the excess kurtosis: 0 for a Gaussian, 3 for Laplace, -1.2 for uniform."""
    square = _standard(signals) ** 2
    return np.vecdot(square, square) / len(signals) - 3


def negentropy(signals: np.ndarray) -> np.ndarray:
    """Return how much less entropy each signal has than a Gaussian of its variance, in nats.

    The approximation of Hyvärinen (NIPS 1997), from one odd and one even bounded function.
    """
    y = _standard(signals)
    bell = np.exp(-0.5 * y * y)
    odd, even = np.vecdot(y, bell) / len(signals), -bell.mean(axis=1) - _BELL_MEAN
    return odd**2 / (2 * _ODD_VARIANCE) + even**2 / (2 * _BELL_VARIANCE)


def looks_gaussian(signals: np.ndarray) -> np.ndarray:
    """Return, for each of ICA's outputs, whether its distribution could be Gaussian.

    For independent Gaussian samples, 2 n negentropy is chi-square with two degrees of freedom.
    The limit allows for ICA having searched for the least Gaussian directions, and for samples
    that resemble their neighbours and so count for less.
    """
    y = _standard(signals)
    memory = np.minimum((np.vecdot(y[:, 1:], y[:, :-1]) / len(signals)) ** 4, 0.99)
    effective = len(signals) * (1 - memory) / (1 + memory)
    return 2 * effective * negentropy(signals) < 16 + 3 * signals.shape[1]


def _standard(signals: np.ndarray) -> np.ndarray:
    """Return (signals, samples) with zero mean and unit variance."""
    y = np.array(signals.T, dtype=float, order="C")
    y -= y.mean(axis=1, keepdims=True)
    y /= np.maximum(np.sqrt(np.vecdot(y, y) / len(signals)), np.finfo(float).tiny)[:, None]
    return y
