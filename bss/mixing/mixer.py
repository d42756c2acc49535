"""Mixing sources onto microphones: by a matrix, in a simulated room or through responses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bss.errors import BssError
from bss.mixing.shoebox import Room, furnish, simulate
from bss.signal.base import Progress
from bss.signal.resample import fit_length, resample

__all__ = ["Mixture", "Room", "mix"]

DEFAULT_RT60 = 0.3
MAX_MICS = 1024  # the most that a WAV file can be written with
MAX_SNR = 200.0
MATRIX_DRAWS = 16


@dataclass(frozen=True)
class Mixture:
    """What the microphones hear. Without noise, `mixture` is `images.sum(axis=0)`."""

    mixture: np.ndarray  # float32 (samples, microphones)
    images: np.ndarray  # float32 (sources, samples, microphones): each source alone
    rate: int
    matrix: np.ndarray | None = None  # (microphones, sources), if mixed by one
    room: Room | None = None  # with every position filled in, if simulated
    rt60: float | None = None

    @property
    def references(self) -> np.ndarray:
        """Each source at the first microphone, (samples, sources): what separation aims for."""
        return self.images[:, :, 0].T


def mix(
    sources: np.ndarray | Sequence[np.ndarray],
    rate: int | Sequence[int],
    *,
    mics: int | None = None,
    matrix: ArrayLike | None = None,
    rt60: float | None = None,
    room: Room | None = None,
    responses: Sequence[np.ndarray] | None = None,
    response_rate: int | Sequence[int] | None = None,
    snr: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Mixture:
    """Mix sources at the highest of their rates and the length of the longest.

    sources: (samples, sources), or a list of recordings, each of which is averaged to mono.
    rate: one for all, or one per source.
    mics: by default what the matrix, room or responses have, or else one per source and at least 2.
    matrix: gains, (microphones, sources). With no way of mixing given, a random one is drawn.
    rt60, room: either one asks for a simulated room. `rt60` is in seconds, and 0 has no echoes.
    responses: one (taps, microphones) array per source, at `response_rate` or else the mixture's.
    snr: adds white noise to each microphone, this many dB below the mixture's mean power.
    seed: decides the random matrix, the default positions and the noise.
    """
    simulated = rt60 is not None or room is not None
    if simulated + (matrix is not None) + (responses is not None) > 1:
        raise BssError("Choose one way to mix: a matrix, a simulated room or measured responses.")
    _check_numbers(mics, snr, seed)
    dry, rate = _gather(sources, rate)
    rng = np.random.default_rng(seed)
    usual_mics = mics or max(2, len(dry))
    gains = None
    if responses is not None:
        rates = _rates(rate if response_rate is None else response_rate, len(responses), "response")
        images = _convolve(dry, rate, _checked_responses(responses, len(dry), mics), rates)
    elif simulated:
        room, rt60 = room or Room(), DEFAULT_RT60 if rt60 is None else rt60
        if mics is None and room.microphones is not None:
            usual_mics = len(np.atleast_2d(room.microphones))
        room = furnish(room, len(dry), usual_mics, rng)
        images = _convolve(dry, rate, list(simulate(room, rt60, rate, progress)), [rate] * len(dry))
    else:
        if matrix is None:
            matrix = _random_matrix(usual_mics, len(dry), rng)
        gains = _checked_matrix(matrix, len(dry), mics)
        images = dry[:, :, None] * gains.T[:, None, :].astype(np.float32)
    mixture = images.sum(axis=0)
    if snr is not None:
        noise = rng.standard_normal(mixture.shape, np.float32)
        noise *= _rms(mixture) / _rms(noise) * 10 ** (-snr / 20)
        mixture += noise
    return Mixture(mixture, images, rate, gains, room, rt60)


def _rms(audio: np.ndarray) -> float:
    return float(np.sqrt(np.einsum("tc,tc->", audio, audio, dtype=float) / audio.size))


def _check_numbers(mics: int | None, snr: float | None, seed: int) -> None:
    if mics is not None and not 1 <= mics <= MAX_MICS:
        raise BssError(f"The number of microphones must be from 1 to {MAX_MICS}, not {mics}.")
    if snr is not None and not abs(snr) <= MAX_SNR:
        raise BssError(f"The SNR must be from -{MAX_SNR:g} to {MAX_SNR:g} dB, not {snr:g}.")
    if seed < 0:
        raise BssError(f"The seed must be 0 or more, not {seed}.")


def _rates(rate: int | Sequence[int], count: int, kind: str) -> list[int]:
    rates = np.full(count, rate) if np.ndim(rate) == 0 else np.asarray(rate)
    if rates.shape != (count,) or not np.all(rates >= 1):
        raise BssError(f"Give one positive sample rate, or one for each {kind}, not {rate}.")
    return [int(one) for one in rates]


def _gather(
    sources: np.ndarray | Sequence[np.ndarray], rate: int | Sequence[int]
) -> tuple[np.ndarray, int]:
    """Return the sources as float32 (sources, samples) on one rate, and that rate."""
    if isinstance(sources, np.ndarray):
        sources = list(as_columns(sources, "The array of sources").T)
    if not sources:
        raise BssError("There is nothing to mix; give at least one source.")
    rates = _rates(rate, len(sources), "source")
    monos = []
    for number, (source, own_rate) in enumerate(zip(sources, rates, strict=True), 1):
        mono = as_columns(source, f"Source {number}").mean(axis=1, keepdims=True)
        monos.append(resample(mono, own_rate, max(rates)))
    length = max(map(len, monos))
    return np.stack([fit_length(mono, length)[:, 0] for mono in monos]), max(rates)


def as_columns(audio: ArrayLike, name: str) -> np.ndarray:
    """Return finite float32 (samples, channels), or refuse, calling the audio `name`."""
    columns = np.asarray(audio, np.float32)
    if columns.size == 0:
        raise BssError(f"{name} has no samples; give a recording with sound in it.")
    if columns.ndim == 1:
        columns = columns[:, None]
    if columns.ndim != 2 or columns.shape[1] > MAX_MICS:
        raise BssError(f"{name} must be shaped (samples, channels), not {columns.shape}.")
    if not np.isfinite(columns).all():
        raise BssError(f"{name} has samples that are not finite numbers; repair or replace it.")
    return columns


def _random_matrix(mics: int, sources: int, rng: np.random.Generator) -> np.ndarray:
    """Every microphone hears every source. One draw alone is too often nearly singular."""
    draws = rng.uniform(0.3, 1, (MATRIX_DRAWS, mics, sources))
    draws[:, 1:] *= rng.choice([-1, 1], draws[:, 1:].shape)
    return draws[np.argmin(np.linalg.cond(draws))].round(3)


def _checked_matrix(matrix: ArrayLike, sources: int, mics: int | None) -> np.ndarray:
    gains = np.array(matrix, float, ndmin=2)
    if gains.shape != (mics or len(gains), sources):
        raise BssError(
            f"The matrix needs a row for each microphone and a column for each source, which is "
            f"{mics or len(gains)} x {sources}, not {' x '.join(map(str, gains.shape))}."
        )
    if not np.all(np.abs(gains) < 1e12) or not gains.any():
        raise BssError("The gains of the matrix must be finite, below 1e12 and not all zero.")
    return gains


def _checked_responses(
    responses: Sequence[np.ndarray], sources: int, mics: int | None
) -> list[np.ndarray]:
    if len(responses) != sources:
        raise BssError(
            f"Give one response for each source, with a channel per microphone: "
            f"{sources}, not {len(responses)}."
        )
    filters = [as_columns(one, f"Response {n}")[:, :mics] for n, one in enumerate(responses, 1)]
    needed = mics or filters[0].shape[1]
    for number, one in enumerate(filters, 1):
        if one.shape[1] != needed:
            raise BssError(
                f"Response {number} needs a channel for each microphone: "
                f"{needed}, not {one.shape[1]}."
            )
    return filters


def _convolve(
    dry: np.ndarray, rate: int, responses: Sequence[np.ndarray], response_rates: Sequence[int]
) -> np.ndarray:
    """Return the images, (sources, samples, microphones), cut to the length of the sources."""
    from scipy.signal import oaconvolve  # slow to import, and a matrix does not need it

    images = np.empty((*dry.shape, responses[0].shape[1]), np.float32)
    for image, source, response, its_rate in zip(
        images, dry, responses, response_rates, strict=True
    ):
        # Resampling the response instead would change its gain and cut into its first peak.
        wet = oaconvolve(resample(source[:, None], rate, its_rate), response, axes=0)
        image[:] = fit_length(resample(wet, its_rate, rate), len(image))
    return images
