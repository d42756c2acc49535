"""Fitting the demixing matrix W of an instantaneous mix x = A s, so that y = W x estimates s.

Whitening makes the outputs uncorrelated, and so leaves W known up to a rotation. PCA and factor
analysis stop there. The other methods choose the rotation that makes the outputs independent.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bss.errors import BssError
from bss.models import ica
from bss.models.cca import delayed_cca, smallest_gap
from bss.models.gaussianity import kurtosis, looks_gaussian
from bss.models.infomax import infomax
from bss.models.moments import Moments, moments
from bss.separation.matrix.refine import refine
from bss.separation.matrix.subspace import scaled_whitening, signal_subspace
from bss.signal.stft import stft, window_size

_WINDOW = 0.032  # seconds, over which speech is stationary
_MOST_VALUES = 1 << 23  # samples times channels that a fit looks at, which bounds its memory
_FEW = 1 << 14  # samples, in which speech and music already show that they are not Gaussian
_ABSENT = 0.1  # a source that is 20 dB weaker at the first microphone is mostly noise there
# Excess kurtosis. A sawtooth has -1.2, a sine -1.5 and a square wave -2; speech is above 0.
_TONE, _SUB_GAUSSIAN = -1.1, -0.5


def _by_cca(white: np.ndarray, start: np.ndarray, *, iterations: int) -> ica.Unmixing:
    return ica.Unmixing(delayed_cca(white.T).first, 1, True)


_ROTATIONS: dict[str, Callable[..., ica.Unmixing]] = {
    "fastica": partial(ica.fastica, tolerance=1e-6),
    "kurtosis": partial(ica.fastica, contrast=ica.cubic, tolerance=1e-6),
    "negentropy": partial(ica.fastica, contrast=ica.gaussian, tolerance=1e-6),
    "infomax": infomax,
    "cca": _by_cca,
}
SECOND_ORDER = ("pca", "fa")  # these see only the covariance, so their outputs are blends
METHODS = (*_ROTATIONS, *SECOND_ORDER)


@dataclass(frozen=True)
class MatrixFit:
    """Outputs of unit variance, loudest first, and how each reached the microphones."""

    method: str
    demixing: np.ndarray  # W, (sources, channels)
    mixing: np.ndarray  # A, (channels, sources)
    microphones: tuple[int, ...]  # where each source is heard, counted from 0
    converged: bool
    gaussian: int = 0  # how many outputs of ICA cannot be told from Gaussian
    arbitrary: int = 0  # how many of those the method cannot tell apart either: 0, or 2 and more
    tones: int = 0  # how many sources there are, if each came out as one test tone

    def apply(self, block: np.ndarray) -> np.ndarray:
        """Return float32 (samples, sources): each source's image at its microphone."""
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

    sources: how many to return, the loudest; None for all that are above the sensor noise.
    method: one of METHODS. Only "fastica" is refined; the others are as the textbooks give them.
    """
    if method not in METHODS:
        raise BssError(f"There is no matrix method {method!r}; choose from {', '.join(METHODS)}.")
    size, iterations = window_size(_WINDOW, rate), iterations or 200
    centred = _excerpt(audio, size)
    stats = moments(centred.T)
    centred -= stats.mean.astype(np.float32)[:, None]
    spectra = stft(centred.T, size, size // 2)
    whitening, counted = signal_subspace(stats, spectra)
    if (count := max(counted, sources or 1)) > len(whitening):
        raise BssError(
            f"The {method} method cannot find {sources} sources in {len(whitening)} independent "
            "channels; ask for fewer, or leave the method on auto."
        )
    if method in SECOND_ORDER:
        demixing, converged = _second_order(stats, sources or counted, method, iterations)
        return MatrixFit(method, *_project_back(demixing, stats.covariance), converged)

    white = whitening[:count].astype(np.float32) @ centred
    start = np.random.default_rng(0).standard_normal((count, count))
    solved = _ROTATIONS[method](white, start, iterations=iterations)
    rotation, gaussian, arbitrary = _split_gaussians(solved.matrix, white, method)
    demixing = rotation @ whitening[:count]
    excess = kurtosis((rotation.astype(np.float32) @ _scattered(white)).T)
    # Sub-Gaussian sources have no silent cells for the refinement to learn from.
    if method == "fastica" and count > 1 and np.count_nonzero(excess < _SUB_GAUSSIAN) < 2:
        demixing = refine(demixing, spectra)
    return MatrixFit(
        method,
        *_project_back(demixing, stats.covariance, sources),
        # FastICA turns for ever between Gaussian sources, which their spectra may have settled.
        converged=solved.converged or (gaussian == count and not arbitrary),
        gaussian=gaussian,
        arbitrary=arbitrary,
        tones=counted if np.count_nonzero(excess < _TONE) >= counted > 1 else 0,
    )


def may_hold_tones(audio: np.ndarray) -> bool:
    """Say whether every channel of (samples, channels) is as flat as a sum of a few tones."""
    return bool(kurtosis(_scattered(audio.T).T).max() < _SUB_GAUSSIAN / 2)


def _scattered(signals: np.ndarray) -> np.ndarray:
    """Return some columns of (signals, samples), at golden-ratio steps, which no period matches."""
    places = np.arange(_FEW // 2) * 0.6180339887 % 1
    return signals[:, (places * signals.shape[1]).astype(int)]


def _excerpt(audio: np.ndarray, size: int) -> np.ndarray:
    """Return float32 (channels, samples) of bounded size, without frames of digital silence."""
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


def _second_order(
    stats: Moments, count: int, method: str, iterations: int
) -> tuple[np.ndarray, bool]:
    """Return the (count, channels) weights of principal components or of unrotated factor scores.

    Under C = L L^T + Psi, the maximum-likelihood factors' scores are the principal components of
    Psi^-1/2 x, up to their scale. The second result is whether the fit of Psi converged.
    """
    if method == "pca":
        return scaled_whitening(stats, np.ones(len(stats.mean)))[0][:count], True
    from bss.models.factor import maximum_likelihood  # scipy.optimize is slow to load

    factors = maximum_likelihood(stats, count, iterations=iterations, tolerance=1e-7, floor=1e-8)
    return scaled_whitening(stats, np.sqrt(factors.unique))[0][:count], factors.converged


def _split_gaussians(
    rotation: np.ndarray, white: np.ndarray, method: str
) -> tuple[np.ndarray, int, int]:
    """Split Gaussian outputs by their autocorrelations, where the method may and those differ.

    Returns the rotation of (signals, samples) `white`, how many outputs are Gaussian, and how many
    of those are left mixed.
    """
    outputs = rotation.astype(np.float32) @ white
    gaussian = looks_gaussian(outputs[:, :_FEW].T)
    if gaussian.any():
        gaussian = looks_gaussian(outputs.T)
    count = int(gaussian.sum())
    if count < 2:
        return rotation, count, 0
    if method not in ("fastica", "cca"):
        return rotation, count, count
    canonical = delayed_cca(outputs[gaussian].T)
    # The crosstalk is about an autocorrelation's standard error, n^-1/2, over the gap: -28 dB.
    if len(canonical.first) < count or smallest_gap(canonical) < 25 / np.sqrt(white.shape[1]):
        return rotation, count, count
    rotation = rotation.copy()
    rotation[gaussian] = canonical.first @ rotation[gaussian]
    return rotation, count, 0


def _project_back(
    demixing: np.ndarray, covariance: np.ndarray, keep: int | None = None
) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    """Fix the scale, sign and order that separation leaves open, and keep the loudest outputs.

    Returns W scaled to unit variance, A = C W^T (W C W^T)^-1, which regresses the channels on the
    outputs, and each output's microphone, at which its gain in A is positive.
    """
    demixing = demixing / np.sqrt(np.vecdot(demixing @ covariance, demixing))[:, None]
    cross = demixing @ covariance
    mixing = np.linalg.solve(cross @ demixing.T, cross).T
    size = np.abs(mixing)
    microphones = np.where(size[0] < _ABSENT * size.max(axis=0), size.argmax(axis=0), 0)
    gains = mixing[microphones, range(len(demixing))]
    order = np.argsort(-np.abs(gains), kind="stable")[:keep]
    signs = np.sign(gains)
    return (
        (signs[:, None] * demixing)[order],
        (mixing * signs)[:, order],
        tuple(microphones[order].tolist()),
    )
