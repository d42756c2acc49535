"""Telling sources, however quiet, from the noise of the microphones."""

import numpy as np

from bss.models.moments import Moments
from bss.models.pca import pca_of_moments
from bss.prepare.likeness import steady_spectra

_BANDS = 16
_PATCH = 8  # frames
_EXCERPTS = 192  # frames
_UNSTEADY = 1.4  # a band's mean power over its median, which steady noise stays under
_ABOVE_NOISE = 6.0  # power that a steady component needs, relative to the microphones' noise


def source_whitening(stats: Moments, spectra: np.ndarray, *, least: int = 1) -> np.ndarray:
    """Return the (components, channels) matrix that whitens whatever is above the noise floor.

    A principal component is a source if it rises and falls, or if it is louder than the noise
    that each channel has to itself during the pauses.

    spectra: the centred recording, (channels, frames, bins).
    least: keep this many components anyway, if the channels hold that many.
    """
    deviations = np.where(stats.deviations > 0, stats.deviations, 1)
    bands = np.array_split(spectra, min(_BANDS, spectra.shape[2]), axis=2)
    noise = np.array([_own_noise(band, deviations) for band in bands])
    total = noise.sum(axis=0)
    usual = np.sort(total)[(len(total) - 1) // 2]
    # A channel far noisier than the rest has a source to itself; one far cleaner is a copy.
    ratio = np.clip(total / usual, 1e-3, 1e3)
    noise *= ratio * usual / total
    # Even out the channels' noise, but only where their gains clearly differ.
    scale = np.sqrt(np.where(np.abs(np.log(ratio)) < np.log(3), 1, ratio))
    scaled = stats.covariance / np.outer(scale, scale)
    principal = pca_of_moments(Moments(stats.mean / scale, scaled, stats.count))
    principal = principal.leading(principal.rank)
    whitening = principal.whitening / scale

    components = np.tensordot(whitening.astype(np.float32), spectra, 1)
    power = components.real**2 + components.imag**2
    level = _pool(power.mean(axis=1), 1, _BANDS)
    occupied = level > 0.01 * level.sum(axis=1, keepdims=True)
    lively = np.any(_unsteady(power) & occupied, axis=1)
    above = level > _ABOVE_NOISE * whitening**2 @ noise.T
    heard = lively | (4 * np.sum(above & occupied, axis=1) > occupied.sum(axis=1))
    # Music seldom pauses, so it passes for the floor; but its notes come and go.
    for index in np.flatnonzero(~heard & (principal.variances > 1e-3 * principal.variances[0])):
        some = components[index, 1 : -1 : 1 + power.shape[1] // _EXCERPTS, 1:]
        heard[index] = some.shape[1] >= 24 and not steady_spectra(some[:, : some.shape[1] // 8 * 8])
    if not lively.any():
        # Without pauses the floor was never seen, and may itself be a source.
        heard |= principal.variances > 1e-3 * principal.variances[0]
    return whitening[: max(least, np.flatnonzero(heard)[-1] + 1)]


def _unsteady(power: np.ndarray) -> np.ndarray:
    """Return whether each band of (signals, frames, bins) varies more than steady noise does."""
    typical = power.mean(axis=1, keepdims=True)
    typical += 0.03 * typical.mean(axis=2, keepdims=True)
    patches = _pool(_pool(power / typical, 2, _BANDS), 1, power.shape[1] // _PATCH)
    return patches.mean(axis=1) > _UNSTEADY * np.median(patches, axis=1)


def _pool(values: np.ndarray, axis: int, parts: int) -> np.ndarray:
    """Average nearly equal runs along an axis, leaving `parts` values."""
    length = values.shape[axis]
    parts = min(max(parts, 1), length)
    edges = np.arange(parts + 1) * length // parts
    sizes = np.diff(edges).reshape(-1, *[1] * (values.ndim - axis - 1))
    return np.add.reduceat(values, edges[:-1], axis) / sizes


def _own_noise(band: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Return the power per cell that, in a band's pauses, no other channel can explain."""
    channels, frames, bins = band.shape
    cells = band.transpose(1, 0, 2).astype(np.complex128, order="C").view(float)
    products = cells @ cells.mT / (bins * np.outer(deviations, deviations))
    count = min(frames, max(frames // 10, 8 * channels // bins + 1))

    def precision(chosen: np.ndarray) -> np.ndarray:
        covariance = chosen.mean(axis=0)
        return np.linalg.inv(covariance + (1e-13 * covariance.trace() + 1e-30) * np.eye(channels))

    overall = metric = precision(products)
    for _ in range(4):
        # Pauses hide under a steady source until the metric has learnt to look past it.
        loudness = products.reshape(frames, -1) @ metric.ravel()
        quiet = precision(products[np.argsort(loudness)[:count]])
        metric = quiet - overall
    return deviations**2 / np.diag(quiet)
