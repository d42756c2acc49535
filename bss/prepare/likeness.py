"""What short excerpts say about channels: whether they hold sound, and whether it is the same.

Excerpts are shaped (channels, excerpts, samples), as a survey gives them.
"""

import numpy as np
import scipy.fft

from bss.prepare.survey import Survey

HEARD = 0.15
"""Channels that are coherent in this share of their bins have more in common than hum."""

SPEECH_BINS = 128
"""The bins of an excerpt up to about 4 kHz."""

_BEYOND_CHANCE = 6  # coherence over chance that one unrelated bin in 400 reaches
_SIGMAS = 5  # standard errors that no band or channel reaches by chance
_FEWEST = 8  # excerpts from which a variance can be told
_BAND = 8  # bins, whose mean power under a Hann window has in Gaussian noise
_NOISE_SWING = 0.23  # this variance, relative to its square


def normalised(excerpts: np.ndarray) -> np.ndarray:
    """Scale each channel to a peak of one, so that no product leaves the range of float32."""
    peak = np.maximum(excerpts.max(axis=(1, 2)), -excerpts.min(axis=(1, 2)))
    return excerpts / np.where(peak > 0, peak, 1)[:, None, None]


def spectra_of(excerpts: np.ndarray) -> np.ndarray:
    """Return the excerpts' spectra without the bin at 0 Hz, (..., excerpts, samples / 2)."""
    window = np.hanning(excerpts.shape[-1]).astype(excerpts.dtype)
    return scipy.fft.rfft(excerpts * window)[..., 1:]


def is_steady(excerpts: np.ndarray) -> bool:
    """Say whether one channel's excerpts vary in no band by more than hiss and hum do."""
    excerpts = excerpts[excerpts.any(axis=1)]
    return len(excerpts) >= _FEWEST and steady_spectra(spectra_of(excerpts))


def steady_spectra(spectra: np.ndarray) -> bool:
    """Say the same of the spectra of excerpts, (excerpts, a multiple of 8 bins)."""
    power = np.abs(spectra) ** 2
    mean = power.mean(axis=0)
    swing = np.var(_pooled(power / (mean + 1e-6 * mean.max()), _BAND), axis=0)
    margin = 2 * _SIGMAS / np.sqrt(len(spectra))  # a variance's standard error is about 2 / sqrt(n)
    return bool(np.sort(swing)[-3:].mean() < _NOISE_SWING * (1 + margin))


def steady_channels(surveyed: Survey) -> np.ndarray:
    """Return a mask of the channels that hold nothing but steady noise or tones."""
    return np.array(
        [
            not channel.active.any() and is_steady(normalised(excerpts[None])[0])
            for channel, excerpts in zip(surveyed.channels, surveyed.excerpts, strict=True)
        ]
    )


def coherence_over_chance(spectra: np.ndarray) -> np.ndarray:
    """Return |sum_t x_i x_j*|^2 / sum_t |x_i x_j|^2, (bins, channels, channels).

    It is exponentially distributed about 1 for unrelated channels, however their levels vary.
    spectra: (bins, channels, frames).
    """
    power = spectra.real**2 + spectra.imag**2
    cross = spectra @ spectra.conj().mT
    return (cross.real**2 + cross.imag**2) / (power @ power.mT + np.finfo(power.dtype).tiny)


def coherent_shares(excerpts: np.ndarray) -> np.ndarray:
    """Return the share of the speech band's bins in which each pair of channels is coherent."""
    spectra = spectra_of(normalised(excerpts))[..., :SPEECH_BINS]
    chances = coherence_over_chance(np.ascontiguousarray(spectra.transpose(2, 0, 1)))
    return np.maximum(np.mean(chances > _BEYOND_CHANCE, axis=0), np.eye(len(excerpts)))


def is_foreign(excerpts: np.ndarray) -> bool:
    """Say whether the first channel is time code or a line feed, beside microphones in a room."""
    if len(excerpts) < 3:
        return False
    shares = coherent_shares(excerpts)
    apart = shares[0, 1:].max() < HEARD / 4 and shares[1, 2:].max() > 2 * HEARD
    return apart and turns_phase(spectra_of(normalised(excerpts[1:3])))


def is_featureless(excerpts: np.ndarray) -> bool:
    """Say whether channels hold steady Gaussian noises with nothing to tell them apart by.

    Unequal spectra do tell them apart, but only where one matrix holds for all frequencies.
    """
    white = principal_components(normalised(excerpts))
    if not all(map(is_steady, white)):
        return False
    diagonals = [(white[1:] + sign * white[:-1]) / np.sqrt(2) for sign in (1, -1)]
    # Excess kurtosis, by excerpt, so that its scatter gives the standard error at any bandwidth.
    squares = np.concatenate([white, *diagonals]) ** 2
    excess = np.mean(squares**2 - 6 * squares + 3, axis=2)
    if np.any(
        np.abs(excess.mean(axis=1)) > _SIGMAS * excess.std(axis=1) / np.sqrt(excess.shape[1])
    ):
        return False
    spectra = spectra_of(white)
    # In a room, a quiet source shows only once the loud one is cancelled bin by bin.
    if not all(map(steady_spectra, _components_by_bin(spectra[:, white[-1].any(axis=1)]))):
        return False
    return turns_phase(spectra[-2:]) or _same_spectrum(spectra)


def _pooled(values: np.ndarray, bins: int) -> np.ndarray:
    """Average the last axis in groups."""
    return values.reshape(*values.shape[:-1], -1, bins) @ np.full(bins, 1 / bins, values.dtype)


def principal_components(excerpts: np.ndarray) -> np.ndarray:
    """Return the principal components at unit variance, weakest first."""
    rows = excerpts.reshape(len(excerpts), -1).astype(float)
    power, axes = np.linalg.eigh(rows @ rows.T / rows.shape[1])
    white = (axes / np.sqrt(np.maximum(power, 1e-15 * power[-1]))).T @ rows
    return white.reshape(excerpts.shape)


def _components_by_bin(spectra: np.ndarray) -> np.ndarray:
    """Return each bin's principal components, shaped like the spectra."""
    bins = spectra.transpose(2, 0, 1)
    axes = np.linalg.eigh(bins @ bins.conj().mT)[1]
    return (axes.conj().mT @ bins).transpose(1, 2, 0)


def turns_phase(spectra: np.ndarray) -> bool:
    """Say whether, bin by bin, one of two channels leads the other more often than by chance."""
    lead = np.sin(np.angle(spectra[0] * spectra[1].conj()))
    lead = lead[:, lead.any(axis=0)]
    # By chance each bin's term is chi-squared with a mean of 1.
    return bool(lead.size and np.mean(lead.sum(axis=0) ** 2 / np.sum(lead**2, axis=0)) > 2)


def _same_spectrum(spectra: np.ndarray) -> bool:
    """Say whether whitened channels stay white in every band, to within chance."""
    channels, count, _ = spectra.shape
    cells = spectra.reshape(channels, count, -1, _BAND).transpose(2, 0, 1, 3)
    bands = cells.reshape(-1, channels, count * _BAND)
    covariance = (bands @ bands.conj().transpose(0, 2, 1)).real
    power = np.trace(covariance, axis1=1, axis2=2) / channels
    audible = power > 1e-6 * power.max()
    shape = covariance[audible] / power[audible, None, None]
    # Whitening errs a little when a few low bins carry the power, and equally so in every band.
    deviation = np.mean((shape - shape.mean(axis=0)) ** 2, axis=(1, 2))
    return bool(np.sort(deviation)[-3:].mean() < 1.5 / count)
