"""Separation by one matrix, for recordings with no delay between the channels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bss.errors import BssError
from bss.models import ica
from bss.models.cca import delayed_cca, smallest_gap
from bss.models.gaussianity import kurtosis, looks_gaussian
from bss.models.infomax import infomax
from bss.models.moments import moments
from bss.separation.matrix.floor import source_whitening
from bss.separation.matrix.refine import refine
from bss.signal.stft import stft, window_size

_WINDOW = 0.032  # seconds
_MOST_VALUES = 1 << 23  # samples times channels that a fit looks at
_GLIMPSE = 1 << 14  # samples, in which speech and music already show that they are not Gaussian
_FLAT, _PURE = -0.5, -1.1  # kurtosis: of sums of a few steady waves, and of one alone
_ABSENT = 0.1  # a source's gain at the first microphone, over its gain at the loudest


def _by_cca(white: np.ndarray, start: np.ndarray, *, iterations: int) -> ica.Unmixing:
    return ica.Unmixing(delayed_cca(white.T).first, 1, True)


_SOLVERS: dict[str, Callable[..., ica.Unmixing]] = {
    "fastica": partial(ica.fastica, tolerance=1e-6),
    "kurtosis": partial(ica.fastica, contrast=ica.cubic, tolerance=1e-6),
    "negentropy": partial(ica.fastica, contrast=ica.gaussian, tolerance=1e-6),
    "infomax": infomax,
    "cca": _by_cca,
}
METHODS = tuple(_SOLVERS)


@dataclass(frozen=True)
class MatrixFit:
    """Sources of unit variance, loudest first, and how each reached the microphones."""

    demixing: np.ndarray  # (sources, channels)
    mixing: np.ndarray  # (channels, sources)
    converged: bool
    microphones: tuple[int, ...]  # where each source is heard, counted from 0
    gaussian: int  # how many sources cannot be told from Gaussian
    arbitrary: int  # how many of those the method cannot tell apart either: 0, or 2 and more
    waves: bool  # whether each source is one steady wave, such as a sine or a sawtooth

    def apply(self, block: np.ndarray) -> np.ndarray:
        """Return float32 (samples, sources): each source as its microphone heard it."""
        gains = self.mixing[self.microphones, range(len(self.demixing))]
        return np.asarray(block, np.float32) @ (self.demixing.T * gains).astype(np.float32)


def fit_matrix(
    audio: np.ndarray,
    rate: float,
    *,
    sources: int | None = None,
    method: str = "fastica",
    iterations: int | None = None,
) -> MatrixFit:
    """Fit a demixing matrix to (samples, channels) audio.

    sources: how many to return, the loudest; None for all that are above the noise floor.
    method: one of METHODS. Only "fastica" is refined; the others are as the textbooks give them.
    """
    if method not in METHODS:
        raise BssError(f"There is no matrix method {method!r}; choose from {', '.join(METHODS)}.")
    size = window_size(_WINDOW, rate)
    waves = _excerpt(audio, size)
    stats = moments(waves.T)
    waves -= stats.mean.astype(np.float32)[:, None]
    spectra = stft(waves.T, size, size // 2).transpose(1, 2, 0)
    whitening = source_whitening(stats, spectra, least=sources or 1)
    if sources is not None and sources > len(whitening):
        raise BssError(
            f"The {method} method cannot find {sources} sources in {len(whitening)} independent "
            "channels; ask for fewer, or leave the method on auto."
        )
    white = whitening.astype(np.float32) @ waves
    start = np.random.default_rng(0).standard_normal((len(white), len(white)))
    fit = _SOLVERS[method](white, start, iterations=iterations or 200)
    rotation, gaussian, arbitrary = _settle_gaussians(fit.matrix, white, method)
    demixing = rotation @ whitening
    peaked = kurtosis((rotation.astype(np.float32) @ _thinned(white)).T)
    # Steady waves have no gaps for the refinement to learn from, and FastICA alone is exact.
    if method == "fastica" and len(demixing) > 1 and np.count_nonzero(peaked < _FLAT) < 2:
        demixing = refine(np.tensordot(demixing.astype(np.float32), spectra, 1)) @ demixing
    demixing, mixing, microphones = _project_back(demixing, stats.covariance)
    # FastICA turns for ever between Gaussian sources, which their spectra may then have settled.
    converged = fit.converged or (gaussian == len(white) and not arbitrary)
    kept = slice(sources)
    pure = len(peaked) > 1 and bool(peaked.max() < _PURE)
    return MatrixFit(
        demixing[kept], mixing[:, kept], converged, microphones[kept], gaussian, arbitrary, pure
    )


def holds_waves(audio: np.ndarray, rate: float) -> bool:
    """Say whether one matrix parts audio into steady waves, whose phases can pass for delays."""
    return bool(kurtosis(_thinned(audio.T).T).max() < _FLAT / 2) and fit_matrix(audio, rate).waves


def _thinned(waves: np.ndarray) -> np.ndarray:
    """Return some samples of (channels, samples), at steps that no period keeps time with."""
    return waves[:, (np.arange(_GLIMPSE // 2) * 0.6180339887 % 1 * waves.shape[1]).astype(int)]


def _excerpt(audio: np.ndarray, size: int) -> np.ndarray:
    """Return (channels, samples) of bounded size, without digital silence."""
    channels = audio.shape[1]
    frames = audio[: len(audio) // size * size].reshape(-1, size, channels)
    sounding = np.flatnonzero((frames[:, 1:] != frames[:, :-1]).any(axis=(1, 2)))
    if len(sounding) < 2:
        raise BssError("The recording holds too little sound to separate; supply a longer one.")
    # Runs of frames, since each join between two of them is a click.
    runs = np.arange(len(sounding)) // 16
    share = _MOST_VALUES / (len(sounding) * size * channels)
    chosen = sounding[runs * share % 1 < share]
    return np.ascontiguousarray(frames[chosen].reshape(-1, channels).T, np.float32)


def _settle_gaussians(
    rotation: np.ndarray, white: np.ndarray, method: str
) -> tuple[np.ndarray, int, int]:
    """Split Gaussian outputs by spectrum, if the method may; count them and those left mixed."""
    outputs = rotation.astype(np.float32) @ white
    gaussian = looks_gaussian(outputs[:, :_GLIMPSE].T)
    if gaussian.any():
        gaussian = looks_gaussian(outputs.T)
    count = int(gaussian.sum())
    if count < 2:
        return rotation, count, 0
    if method not in ("fastica", "cca"):
        return rotation, count, count
    fit = delayed_cca(outputs[gaussian].T)
    if len(fit.first) < count or smallest_gap(fit) < 25 / np.sqrt(white.shape[1]):
        return rotation, count, count
    rotation = rotation.copy()
    rotation[gaussian] = fit.first @ rotation[gaussian]
    return rotation, count, 0


def _project_back(
    demixing: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    """Fix each source's scale, sign and place, and find its microphone."""
    demixing = demixing / np.sqrt(np.vecdot(demixing @ covariance, demixing))[:, None]
    shared = demixing @ covariance
    mixing = np.linalg.solve(shared @ demixing.T, shared).T
    size = np.abs(mixing)
    microphones = np.where(size[0] < _ABSENT * size.max(axis=0), size.argmax(axis=0), 0)
    gains = mixing[microphones, range(len(demixing))]
    order = np.argsort(-np.abs(gains), kind="stable")
    signs = np.sign(gains)
    return (
        (signs[:, None] * demixing)[order],
        (mixing * signs)[:, order],
        tuple(microphones[order].tolist()),
    )
