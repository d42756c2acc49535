"""What short excerpts say about channels: whether they hold sound, and whether it is the same.

Excerpts are shaped (channels, excerpts, samples), as a survey gives them.
"""

import numpy as np
import scipy.fft

from bss.prepare.survey import Survey

COPY_DB = -16.0
"""Channels that differ by more than this, after matching their gains, are not copies."""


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
    excerpts = excerpts[_sounding(excerpts)]
    return len(excerpts) >= 8 and steady_spectra(spectra_of(excerpts))


def _sounding(excerpts: np.ndarray) -> np.ndarray:
    """Return a mask of one channel's excerpts that are not digital silence."""
    return (excerpts[:, 0] != excerpts[:, -1]) | (excerpts[:, 1] != excerpts[:, -2])


def steady_spectra(spectra: np.ndarray) -> bool:
    """Say the same of the spectra of excerpts, (excerpts, a multiple of 8 bins)."""
    power = np.abs(spectra) ** 2
    mean = power.mean(axis=0)
    swing = np.var(_pooled(power / (mean + 1e-6 * mean.max()), 8), axis=0)
    # Eight bins of Gaussian noise under a Hann window vary by 0.23 of their squared mean.
    return bool(np.sort(swing)[-3:].mean() < 0.23 * (1 + 10 / np.sqrt(len(spectra))))


def steady_channels(found: Survey) -> np.ndarray:
    """Return a mask of the channels that hold nothing but steady noise or tones."""
    steady = []
    for excerpts, span in zip(found.excerpts, found.high - found.low, strict=True):
        # A sound between the excerpts shows in the range, which covers the whole recording.
        unit = excerpts / np.float32(span if span > 0 else 1)
        level = np.sqrt(np.mean(unit**2, axis=1))
        steady.append(level.max() > 1 / 16 and level.max() < 8 * level.mean() and is_steady(unit))
    return np.array(steady)


def hears(excerpts: np.ndarray, others: np.ndarray) -> bool:
    """Say whether a channel is coherent with any other in more bins than hum accounts for."""
    return _coherent_share(excerpts, others) > 0.15


def is_foreign(excerpts: np.ndarray) -> bool:
    """Say whether the first channel is time code or a line feed, beside microphones in a room."""
    if len(excerpts) < 3 or (share := _coherent_share(excerpts[0], excerpts[1:])) > 0.04:
        return False
    theirs = _coherent_share(excerpts[1], excerpts[2:])
    return theirs > 0.3 + 5 * share and _turns_phase(spectra_of(normalised(excerpts[1:3])))


def _coherent_share(excerpts: np.ndarray, others: np.ndarray) -> float:
    """Return the share of bins in which a channel is coherent with the other most like it."""
    spectra = spectra_of(normalised(np.concatenate([excerpts[None], others])))[..., :128]
    products = spectra[0] * spectra[1:].conj()
    beyond_chance = np.abs(products.sum(axis=1)) ** 2 > 6 * np.sum(np.abs(products) ** 2, axis=1)
    return float(beyond_chance.mean(axis=1).max())


def differences_db(excerpts: np.ndarray) -> np.ndarray:
    """Return for each pair of channels their weaker principal component over their stronger."""
    rows = excerpts.reshape(len(excerpts), -1).astype(float)
    gram = rows @ rows.T
    power = np.maximum(np.diag(gram), 1e-300)
    likeness = np.abs(gram) / np.sqrt(power) / np.sqrt(power[:, None])
    weaker = np.minimum(power, power[:, None])
    stronger = np.maximum(power, power[:, None])
    # Allow for a quiet copy that a codec treated worse, but not for unrelated channels.
    balance = np.maximum(4 * weaker * stronger / (weaker + stronger) ** 2, 0.25)
    share = np.clip(balance * (1 - likeness**2) / 4, 1e-20, None)
    return np.where(likeness > 0.7, 10 * np.log10(share), 0)


def is_copy(pair: np.ndarray, others: np.ndarray) -> bool:
    """Say whether two nearly proportional channels differ only by dither or coding noise.

    The size of their difference cannot tell, since a quiet second source makes a smaller one
    than a codec does. Its nature can: a room turns the phase, a source keeps its own rhythm or
    shows in the other channels or in phase in both, dither is steady, and coding noise follows
    the signal.
    """
    level = differences_db(pair)[0, 1]
    if level < -90 or differ_in_patches(pair):
        return True
    difference, main = _whitened(pair)
    spectra = spectra_of(np.array([difference, main]))
    bands = spectra.reshape(2, len(main), -1, 4)
    cells = bands[:, :, np.argsort(-np.sum(np.abs(bands[1]) ** 2, axis=(0, 2)))[:24]]
    if _turns_phase(cells.reshape(2, len(main), -1)) or _explains(others, main, difference):
        return False
    if level < -70 or _within_rounding(pair):
        return True
    if is_steady(difference):
        return bool(level < -45)
    if _in_phase(cells) > (0.35 if level < -22 else 0.45):
        return False
    return bool(_shared_rhythm(cells) > max(0.2 if level < -22 else 0.45, 2 / np.sqrt(len(main))))


def differ_in_patches(pair: np.ndarray) -> bool:
    """Say whether two channels are equal but for patches, as a codec leaves dual mono.

    It fills some treble with independent noise, and errs faintly now and then. A rare source
    beside a centred one makes patches too, but they reach the lowest 2 kHz and last.
    """
    left, right = spectra_of(pair / np.abs(pair).max())[..., :64]
    right *= np.sign(np.vdot(left, right).real)
    apart = np.sort(np.sum(np.abs(left - right) ** 2, axis=1))
    power = np.vecdot(left, left).real.mean()
    return bool(np.median(apart) < 1e-8 * power and apart[-4:][0] < 1e-4 * power)


def is_featureless(excerpts: np.ndarray) -> bool:
    """Say whether channels hold steady Gaussian noises with nothing to tell them apart by.

    Unequal spectra do tell them apart, but only where one matrix holds for all frequencies.
    """
    white = _whitened(normalised(excerpts))
    if not all(map(is_steady, white)):
        return False
    diagonals = [(white[1:] + sign * white[:-1]) / np.sqrt(2) for sign in (1, -1)]
    # Excess kurtosis, by excerpt, so that its scatter gives the standard error at any bandwidth.
    squares = np.concatenate([white, *diagonals]) ** 2
    excess = np.mean(squares**2 - 6 * squares + 3, axis=2)
    if np.any(np.abs(excess.mean(axis=1)) > 5 * excess.std(axis=1) / np.sqrt(excess.shape[1])):
        return False
    spectra = spectra_of(white)
    # In a room, a quiet source shows only once the loud one is cancelled bin by bin.
    if not all(map(steady_spectra, _components_by_bin(spectra[:, _sounding(white[-1])]))):
        return False
    return _turns_phase(spectra[-2:]) or _same_spectrum(spectra)


def _pooled(values: np.ndarray, bins: int) -> np.ndarray:
    """Average the last axis in groups."""
    return values.reshape(*values.shape[:-1], -1, bins) @ np.full(bins, 1 / bins, values.dtype)


def _whitened(excerpts: np.ndarray) -> np.ndarray:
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


def _in_phase(cells: np.ndarray) -> float:
    """Return how far a difference, where it stands out, is in phase or antiphase with the rest.

    cells: spectra of the difference and of the rest. A panned source gives up to 1, noise 0.
    """
    difference, main = np.abs(cells)
    ratio = difference / (main + 1e-30)
    clear = (ratio >= np.quantile(ratio, 0.8)) & (difference > np.quantile(difference, 0.8))
    turns = np.angle(cells[0] * cells[1].conj())[clear]
    return float(np.cos(2 * turns).sum() / max(len(turns), 1))


def _turns_phase(spectra: np.ndarray) -> bool:
    """Say whether, bin by bin, one of two channels leads the other more often than by chance."""
    lead = np.sin(np.angle(spectra[0] * spectra[1].conj()))
    lead = lead[:, lead.any(axis=0)]
    return bool(lead.size and np.mean(lead.sum(axis=0) ** 2 / np.sum(lead**2, axis=0)) > 2)


def _explains(others: np.ndarray, main: np.ndarray, difference: np.ndarray) -> bool:
    """Say whether some other channel, apart from its share of `main`, holds the difference."""
    main, difference = main.ravel(), difference.ravel()
    for other in others:
        row = other.ravel().astype(float)
        rest = row - main * (row @ main / len(main))
        distinct = rest @ rest > 0.03 * (row @ row)
        if distinct and (rest @ difference) ** 2 > 0.02 * (rest @ rest) * len(main):
            return True
    return False


def _within_rounding(pair: np.ndarray) -> bool:
    """Say whether the channels differ by no more than their quantisation and its dither."""
    rows = pair.reshape(2, -1).astype(float)
    step = min(np.diff(np.unique(row[:: 1 + len(row) // 8192])).min(initial=np.inf) for row in rows)
    return bool(np.linalg.eigvalsh(rows @ rows.T / rows.shape[1])[0] < (0.6 * step) ** 2)


def _shared_rhythm(cells: np.ndarray) -> float:
    """Return how the levels of two channels correlate once they are demixed as well as can be.

    cells: whitened spectra, (2, excerpts, bands, bins). Level changes common to all bands are
    left out, since unrelated sources also start and stop together.
    """
    covariance = np.einsum("iebf,jebf->ijeb", cells, cells.conj()).real
    covariance /= covariance[0, 0].mean()
    demix = np.eye(2)
    for source in [0, 1] * 10:
        power = np.tensordot(np.outer(demix[source], demix[source]), covariance) + 1e-3
        row = np.linalg.pinv(demix @ np.mean(covariance / power, axis=(2, 3)))[:, source]
        demix[source] = row / np.linalg.norm(row)
    level = np.log(np.abs(np.einsum("ki,kj,ijeb->keb", demix, demix, covariance)) + 1e-6)
    level -= level.mean(axis=1, keepdims=True)
    level /= level.std(axis=1, keepdims=True) + 1e-9
    level -= level.mean(axis=2, keepdims=True)
    return float(np.mean(level[0] * level[1]) / (level[0].std() * level[1].std() + 1e-9))


def _same_spectrum(spectra: np.ndarray) -> bool:
    """Say whether whitened channels stay white in every band, to within chance."""
    channels, count, _ = spectra.shape
    cells = spectra.reshape(channels, count, -1, 8).transpose(2, 0, 1, 3)
    bands = cells.reshape(-1, channels, count * 8)
    covariance = (bands @ bands.conj().transpose(0, 2, 1)).real
    power = np.trace(covariance, axis1=1, axis2=2) / channels
    audible = power > 1e-6 * power.max()
    shape = covariance[audible] / power[audible, None, None]
    # Whitening errs a little when a few low bins carry the power, and equally so in every band.
    deviation = np.mean((shape - shape.mean(axis=0)) ** 2, axis=(1, 2))
    return bool(np.sort(deviation)[-3:].mean() < 1.5 / count)
