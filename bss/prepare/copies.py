"""Finding channels that repeat another but for a gain, a sign, dither or coding noise.

The size of a difference cannot tell a copy from a second microphone, since a quiet source makes a
smaller one than a codec does. Its nature can: a room turns the phase, a source keeps its own rhythm
or shows in the other channels or in phase in both, dither is steady, and coding noise follows the
signal. Excerpts are shaped (channels, excerpts, samples).
"""

import numpy as np

from bss.prepare.likeness import (
    SPEECH_BINS,
    is_steady,
    principal_components,
    spectra_of,
    turns_phase,
)
from bss.prepare.survey import Survey
from bss.signal.base import Signal, as_float, blocks

# Differences between two channels, once their gains match
_CODEC_DB = -16.0  # the most that a codec leaves,
_GOOD_CODEC_DB = -22.0  # and one at a usual bit rate
_DITHER_DB = -45.0  # steady noise that is fainter is no source,
_INAUDIBLE_DB = -70.0  # nor is anything this faint, unless it turns the phase or shows elsewhere
_ROUNDING_DB = -90.0  # nor at all this faint

# A difference with more of the first or less of the second is a source; above and below
# _GOOD_CODEC_DB, where a source is the likelier cause
_IN_PHASE = (0.45, 0.35)
_SHARED_RHYTHM = (0.45, 0.2)

_BAND, _LOUDEST_BANDS = 4, 24  # bins, and so many bands: 3 kHz, where a codec spends its bits
_EQUAL, _PATCH = 1e-8, 1e-4  # of the power below 2 kHz: what most frames differ by, and the worst
_CLICKS = 8  # fewer frames than this in which a pair differs are damage, not a source


def find_copies(signal: Signal, surveyed: Survey) -> dict[int, int]:
    """Return the channels that repeat an earlier one, each with the one that it repeats."""
    excerpts = _unclipped(surveyed)
    copies: dict[int, int] = {}
    for later, first in np.argwhere(np.tril(_differences_db(excerpts) < _CODEC_DB, -1)).tolist():
        pair = [first, later]
        if copies.keys() & pair:
            continue
        usual, others = excerpts[pair], np.delete(excerpts, pair, axis=0)
        if _is_copy(usual, others) and _copy_throughout(signal, surveyed, pair, usual):
            copies[later] = first
    return copies


def copy_gain(pair: Survey) -> float:
    """Return the gain, with its sign, that makes the first of two channels its copy, the second."""
    original, copy = _unclipped(pair).reshape(2, -1).astype(float)
    return float(copy @ original / (original @ original))


def _unclipped(surveyed: Survey) -> np.ndarray:
    """Return the excerpts in which no channel clips, since a safety track differs there."""
    excerpts, clear = surveyed.excerpts, np.ones(len(surveyed.chosen), bool)
    for rows, channel in zip(excerpts, surveyed.channels, strict=True):
        if channel.clipped:
            peaks = np.array([rows.max(axis=1), -rows.min(axis=1)])
            clear &= np.all(peaks <= 0.9 * peaks.max(axis=1, keepdims=True), axis=0)
    if clear.all() or np.count_nonzero(clear) < 2 * _CLICKS:
        return excerpts
    return excerpts[:, clear] - excerpts[:, clear].mean(axis=(1, 2), keepdims=True)


def _differences_db(excerpts: np.ndarray) -> np.ndarray:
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


def _is_copy(pair: np.ndarray, others: np.ndarray) -> bool:
    """Say whether two nearly proportional channels differ only by dither or coding noise."""
    level = _differences_db(pair)[0, 1]
    if level < _ROUNDING_DB or _differ_in_patches(pair):
        return True
    difference, main = components = principal_components(pair)
    bands = spectra_of(components).reshape(2, len(main), -1, _BAND)
    cells = bands[:, :, np.argsort(-np.sum(np.abs(bands[1]) ** 2, axis=(0, 2)))[:_LOUDEST_BANDS]]
    if turns_phase(cells.reshape(2, len(main), -1)) or _explains(others, main, difference):
        return False
    if level < _INAUDIBLE_DB or _within_rounding(pair):
        return True
    if is_steady(difference):
        return bool(level < _DITHER_DB)
    faint, chance = int(level < _GOOD_CODEC_DB), 2 / np.sqrt(len(main))
    if _in_phase(cells) > _IN_PHASE[faint]:
        return False
    return bool(_shared_rhythm(cells) > max(_SHARED_RHYTHM[faint], chance))


def _differ_in_patches(pair: np.ndarray) -> bool:
    """Say whether two channels are equal but for patches, as a codec leaves dual mono.

    It fills some treble with independent noise, and errs faintly now and then. A rare source
    beside a centred one makes patches too, but they reach the lowest 2 kHz and last.
    """
    left, right = spectra_of(pair / np.abs(pair).max())[..., : SPEECH_BINS // 2]
    right *= np.sign(np.vdot(left, right).real)
    apart = np.sort(np.sum(np.abs(left - right) ** 2, axis=1))
    power = np.vecdot(left, left).real.mean()
    usual, worst = np.median(apart), apart[-_CLICKS // 2 :][0]
    return bool(usual < _EQUAL * power and worst < _PATCH * power)


def _in_phase(cells: np.ndarray) -> float:
    """Return how far a difference, where it stands out, is in phase or antiphase with the rest.

    cells: spectra of the difference and of the rest. A panned source gives up to 1, noise 0.
    """
    difference, main = np.abs(cells)
    ratio = difference / (main + 1e-30)
    clear = (ratio >= np.quantile(ratio, 0.8)) & (difference > np.quantile(difference, 0.8))
    turns = np.angle(cells[0] * cells[1].conj())[clear]
    return float(np.cos(2 * turns).sum() / max(len(turns), 1))


def _explains(others: np.ndarray, main: np.ndarray, difference: np.ndarray) -> bool:
    """Say whether some other channel, apart from its share of `main`, holds the difference."""
    main, difference = main.ravel(), difference.ravel()
    for other in others:
        row = other.ravel().astype(float)
        rest = row - main * (row @ main / len(main))
        # A channel within 15 dB of `main` is likely a third copy, whose coding noise is shared.
        distinct = rest @ rest > 0.03 * (row @ row)
        if distinct and (rest @ difference) ** 2 > 0.02 * (rest @ rest) * len(main):
            return True
    return False


def _within_rounding(pair: np.ndarray) -> bool:
    """Say whether the channels differ by no more than their quantisation and its dither."""
    rows = pair.reshape(2, -1).astype(float)
    # Digital silence lies off the grid of levels once the mean is removed.
    levels = (np.setdiff1d(row[:: 1 + len(row) // 8192], 0) for row in rows)
    step = min(np.diff(each).min(initial=np.inf) for each in levels)
    # Rounding and triangular dither together err by half a step.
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


def _copy_throughout(signal: Signal, surveyed: Survey, pair: list[int], usual: np.ndarray) -> bool:
    """Look again where a pair differs most: a source may sound only between the excerpts."""
    usual = usual.astype(float)
    _, count, size = surveyed.excerpts.shape
    limits = [(surveyed.channels[c].floor, surveyed.channels[c].ceiling) for c in pair]
    floor, ceiling = np.array(limits).T[..., None, None]
    if signal.shape[0] < 2 * count * size:
        return True
    rows = usual.reshape(2, -1)
    across = np.linalg.eigh(rows @ rows.T)[1][:, 0]
    worst = usual[:, :0]
    active = np.logical_or.reduce([surveyed.channels[c].active for c in pair])
    for index, block in enumerate(blocks(signal, 64 * size)):
        both = as_float(block[: len(block) // size * size, pair]).T.reshape(2, -1, size)
        intact = ((floor < both) & (both < ceiling)).all(axis=(0, 2))
        both = both[:, intact & active[64 * index :][:64]].astype(float)
        worst = np.concatenate([worst, both - both.mean(axis=2, keepdims=True)], axis=1)
        worst = worst[:, np.argsort(np.sum(np.tensordot(across, worst, 1) ** 2, axis=1))[-32:]]
    apart = np.sum(np.tensordot(across, worst, 1) ** 2, axis=1)
    typical = np.sum(np.tensordot(across, usual, 1) ** 2, axis=1).max()
    rounding = 10 ** (_ROUNDING_DB / 10) * np.sum(worst**2, axis=(0, 2))
    stands_out = (apart > 100 * typical) & (apart > rounding)
    both = np.concatenate([usual, worst], axis=1)
    return bool(np.count_nonzero(stands_out) < _CLICKS) or _differ_in_patches(both)
