"""The signal subspace: how many principal components are sources, and how many sensor noise.

No share of the variance is applied, since a quiet talker holds next to none of it. A component is
a source if it is not stationary, or if it is well above the noise that each channel has to itself.
The private functions hold spectra as they lie in memory, (channels, frames, bins).
"""

import numpy as np

from bss.models.moments import Moments
from bss.models.pca import pca_of_moments
from bss.prepare.likeness import steady_spectra

_BANDS = 16  # each wide enough that the power of noise in it hardly varies
_PATCH = 8  # frames, about a syllable, over which a band's power is averaged
_NONSTATIONARY = 1.4  # a band's mean power over its median, which steady noise stays under
_ABOVE_NOISE = 6.0  # power that a stationary source needs, relative to the sensor noise
_NOISE_RANGE = 1e3  # sensor noise is 30 dB below the loudest source, and alike to within as much


def signal_subspace(stats: Moments, spectra: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a (rank, channels) whitening matrix, and how many of its first rows are sources.

    stats: the moments of the recording.
    spectra: of the centred recording, (bins, channels, frames).
    """
    spectra = spectra.transpose(1, 2, 0)
    noise, scale = _sensor_noise(spectra, stats.deviations)
    whitening, variances = scaled_whitening(stats, scale)
    components = np.tensordot(whitening.astype(np.float32), spectra, 1)
    power = components.real**2 + components.imag**2
    level = _pool(power.mean(axis=1), 1, _BANDS)
    occupied = level > 0.01 * level.sum(axis=1, keepdims=True)

    nonstationary = np.any(_nonstationary_bands(power) & occupied, axis=1)
    above_noise = (level > _ABOVE_NOISE * whitening**2 @ noise.T) & occupied
    is_source = nonstationary | (4 * above_noise.sum(axis=1) > occupied.sum(axis=1))
    # What never pauses passes for sensor noise. If it is loud, it is a source all the same when
    # nothing else shows the noise, or when it has notes that come and go.
    for index in np.flatnonzero(~is_source & (variances > variances[0] / _NOISE_RANGE)):
        is_source[index] = not nonstationary.any() or _has_notes(components[index])
    return whitening, int(np.flatnonzero(is_source)[-1]) + 1


def scaled_whitening(stats: Moments, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whiten by the PCA of the channels, once each is divided by its entry in `scale`.

    With D = diag(scale) and D^-1 C D^-1 = U diag(v) U^T, returns diag(v)^-1/2 U^T D^-1, which is
    (rank, channels), and the falling variances v.
    """
    scaled = stats.covariance / np.outer(scale, scale)
    principal = pca_of_moments(Moments(stats.mean / scale, scaled, stats.count))
    principal = principal.leading(principal.rank)
    return principal.whitening / scale, principal.variances


def _sensor_noise(spectra: np.ndarray, deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the noise's power per cell, (bands, channels), and the scales that even it out."""
    bands = np.array_split(spectra, min(_BANDS, spectra.shape[2]), axis=2)
    noise = np.array([_band_noise(band, np.where(deviations > 0, deviations, 1)) for band in bands])
    total = noise.sum(axis=0)
    median = np.sort(total)[(len(total) - 1) // 2]
    # A channel far noisier than the rest has a source to itself; one far cleaner is a copy.
    ratio = np.clip(total / median, 1 / _NOISE_RANGE, _NOISE_RANGE)
    noise *= ratio * median / total
    # A smaller ratio than three is as likely the estimate's error as a difference in gain.
    return noise, np.sqrt(np.where(np.abs(np.log(ratio)) < np.log(3), 1, ratio))


def _band_noise(band: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Return the power per cell that no other channel explains in a band's pauses, (channels,).

    That is 1 / diag(C^-1), for the covariance C of the quietest tenth of the frames.
    """
    channels, frames, bins = band.shape
    cells = band.transpose(1, 0, 2).astype(np.complex128, order="C").view(float)
    covariances = cells @ cells.mT / (bins * np.outer(deviations, deviations))
    count = min(frames, max(frames // 10, 8 * channels // bins + 1))

    def precision(chosen: np.ndarray) -> np.ndarray:
        covariance = chosen.mean(axis=0)
        return np.linalg.inv(covariance + (1e-13 * covariance.trace() + 1e-30) * np.eye(channels))

    overall = metric = precision(covariances)
    for _ in range(4):
        # Ranking frames by the likelihood ratio finds pauses even under a steady source.
        loudness = covariances.reshape(frames, -1) @ metric.ravel()
        in_pauses = precision(covariances[np.argsort(loudness)[:count]])
        metric = in_pauses - overall
    return deviations**2 / np.diag(in_pauses)


def _nonstationary_bands(power: np.ndarray) -> np.ndarray:
    """Return whether each band varies more over time than steady noise does, (signals, bands)."""
    mean = power.mean(axis=1, keepdims=True)
    mean += 0.03 * mean.mean(axis=2, keepdims=True)  # so that empty bins have no say
    patches = _pool(_pool(power / mean, 2, _BANDS), 1, power.shape[1] // _PATCH)
    return patches.mean(axis=1) > _NONSTATIONARY * np.median(patches, axis=1)


def _has_notes(spectrum: np.ndarray) -> bool:
    """Return whether narrow bands of (frames, bins) vary over time, as those of music do."""
    some = spectrum[1 : -1 : 1 + len(spectrum) // 192, 1:]
    return some.shape[1] >= 24 and not steady_spectra(some[:, : some.shape[1] // 8 * 8])


def _pool(values: np.ndarray, axis: int, parts: int) -> np.ndarray:
    """Average nearly equal runs along an axis, leaving `parts` values."""
    length = values.shape[axis]
    parts = min(max(parts, 1), length)
    edges = np.arange(parts + 1) * length // parts
    sizes = np.diff(edges).reshape(-1, *[1] * (values.ndim - axis - 1))
    return np.add.reduceat(values, edges[:-1], axis) / sizes
