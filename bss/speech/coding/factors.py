"""One factor analyser for long blocks, such as 20 scores for half a second.

Speech is as likely to start at any frame, so the covariance of frames at each lag gives that of a
block of any length. With the unique variances, the loadings then follow from an eigenproblem.
"""

from dataclasses import dataclass

import numpy as np

from bss.errors import BssError
from bss.models import eigen
from bss.speech.vocoder.frames import FRAME_RATE, WIDTH, fill

MOST_FRAMES, MOST_FACTORS = 100, 200
USUAL_FRAMES, USUAL_FACTORS = 50, 20


@dataclass(frozen=True)
class Basis:
    """The loadings of a block's factors, rotated to be orthonormal, strongest first."""

    mean: np.ndarray  # (WIDTH,)
    axes: np.ndarray  # (factors, frames * WIDTH)

    @property
    def frames(self) -> int:
        return self.axes.shape[1] // WIDTH

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Return (blocks, factors) for (frames, WIDTH) values."""
        return fill(values - self.mean, self.frames).reshape(-1, self.axes.shape[1]) @ self.axes.T

    def values(self, scores: np.ndarray) -> np.ndarray:
        """Return (blocks * frames, WIDTH) values for (blocks, factors) scores."""
        return (scores.astype(np.float32) @ self.axes).reshape(-1, WIDTH) + self.mean


def block_frames(seconds: float, factors: int) -> int:
    """Return a block's length in frames, or refuse a layout that the format cannot hold."""
    frames = seconds * FRAME_RATE
    if not 1 <= frames <= MOST_FRAMES or abs(frames - round(frames)) > 1e-4:
        raise BssError(f"A block lasts 0.01 to 1 s, in steps of 0.01, not {seconds:g}.")
    most = min(MOST_FACTORS, round(frames) * WIDTH)
    if not isinstance(factors, int | np.integer) or not 1 <= factors <= most:
        raise BssError(f"A block of {seconds:g} s has 1 to {most} factors, not {factors}.")
    return round(frames)


def block_covariance(lags: np.ndarray, frames: int) -> np.ndarray:
    """Return a block's covariance, where lags[d] is that of a frame with the one d later."""
    both = np.concatenate([lags[frames - 1 : 0 : -1].swapaxes(1, 2), lags[:frames]]).astype(float)
    distance = np.arange(frames) - np.arange(frames)[:, None] + frames - 1
    return both[distance].swapaxes(1, 2).reshape(frames * WIDTH, -1)


def basis_of(
    mean: np.ndarray, lags: np.ndarray, unique: np.ndarray, frames: int, factors: int
) -> Basis:
    """Return the maximum-likelihood loadings for these unique variances. Equal ones give PCA.

    They span D U, where U are the leading eigenvectors of D^-1 C D^-1, C is `block_covariance` and
    D = diag(sqrt(unique)). mean, unique: (WIDTH,). lags: (MOST_FRAMES, WIDTH, WIDTH).
    """
    spread = np.tile(np.sqrt(unique, dtype=float), frames)
    covariance = block_covariance(lags, frames)
    covariance /= spread
    covariance /= spread[:, None]
    axes = np.linalg.qr((eigen.of_covariance(covariance, factors)[1] * spread).T)[0].T
    # Solvers differ in the signs they return, and a coded file must mean the same everywhere.
    axes *= np.sign(axes @ np.sqrt(np.arange(1, len(spread) + 1)))[:, None]
    return Basis(mean, np.ascontiguousarray(axes, np.float32))


def factor_spread(spectrum: np.ndarray, frames: int, factors: int) -> np.ndarray:
    """Return (factors,) deviations in eighths of an octave, from those of a usual block's axes.

    A block twice as long has about twice as many axes of any one spread.
    """
    return spectrum[np.arange(factors) * USUAL_FRAMES // frames].astype(np.int64)
