"""Mixing arrays onto microphones: by a matrix, in a simulated room or through responses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bss.errors import BssError
from bss.mixing.arrangement import MAX_MICS, arrange
from bss.mixing.scene import Turns, render
from bss.mixing.shoebox import Room
from bss.mixing.sounds import Sound, as_numbers
from bss.signal.base import Progress, part


@dataclass(frozen=True)
class Mixture:
    """What the microphones hear. Without noise, `mixture` is `images.sum(axis=0)`."""

    mixture: np.ndarray  # float32 (samples, microphones)
    images: np.ndarray  # float32 (sources, samples, microphones): each source alone
    rate: int
    matrix: np.ndarray | None = None  # (microphones, sources), if mixed by one
    room: Room | None = None  # with every position filled in, if simulated
    rt60: float | None = None
    turns: tuple[Turns, ...] | None = None  # each source's (start, end) in seconds, if in turns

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
    sway: float = 0.0,
    take_turns: bool = False,
    noise: np.ndarray | None = None,
    noise_rate: int | None = None,
    snr: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Mixture:
    """Mix sources at the highest of their rates and, unless in turns, the length of the longest.

    sources: (samples, sources), or a list of recordings, each of which is averaged to mono.
    rate: one for all, or one per source.
    mics: by default what the matrix, room or responses have, or else one per source and at least 2.
    matrix: gains, (microphones, sources). With no way of mixing given, a random one is drawn,
        unless `sway` or `noise` asks for the default room.
    rt60, room: either one asks for a simulated room. `rt60` is in seconds, and 0 has no echoes.
    responses: one (taps, microphones) array per source, at `response_rate` or else the mixture's.
    sway: how far each head wanders, in metres RMS on each axis; 0.05 is like a person who sits.
    take_turns: cuts the sources into turns and makes a conversation of them.
    noise: a recording to be heard from all around, at `noise_rate` or else the mixture's.
    snr: puts `noise` this many dB below the sources while they sound, by default 20. Without
        `noise`, adds white noise to each microphone, this far below the mixture's mean power.
    seed: decides the random matrix, the default positions, the sway, the turns and the noise.
    """
    if isinstance(sources, np.ndarray):
        sources = list(_columns(sources, "The array of sources").T)
    if not sources:
        raise BssError("There is nothing to mix; give at least one source.")
    dry = _sounds(sources, rate, "source")
    rate = max(source.rate for source in dry)
    filters, background = None, None
    if responses is not None:
        filters = _sounds(responses, rate if response_rate is None else response_rate, "response")
    if noise is not None:
        (noise_rate,) = _rates(rate if noise_rate is None else noise_rate, 1, "noise")
        background = Sound("The noise", _columns(noise, "The noise"), noise_rate)
    scene = arrange(
        dry,
        _in_memory,
        mics=mics,
        matrix=matrix,
        rt60=rt60,
        room=room,
        responses=filters,
        sway=sway,
        take_turns=take_turns,
        noise=background,
        snr=snr,
        seed=seed,
        progress=part(progress, 0, 0.5),
    )
    mixture, images = _in_memory(*scene.shape), np.empty((len(dry), *scene.shape), np.float32)

    def keep(source: int, samples: slice, image: np.ndarray) -> None:
        images[source, samples] = image

    render(scene, mixture, keep, _in_memory, part(progress, 0.5, 1))
    return Mixture(mixture, images, rate, scene.matrix, scene.room, scene.rt60, scene.turns)


def _in_memory(samples: int, channels: int) -> np.ndarray:
    return np.empty((samples, channels), np.float32)


def _sounds(arrays: Sequence[np.ndarray], rate: int | Sequence[int], kind: str) -> list[Sound]:
    names = [f"{kind.capitalize()} {k + 1}" for k in range(len(arrays))]
    return list(map(Sound, names, map(_columns, arrays, names), _rates(rate, len(arrays), kind)))


def _rates(rate: int | Sequence[int], count: int, kind: str) -> list[int]:
    rates = as_numbers(rate, "The sample rates")
    rates = np.full(count, rates) if rates.ndim == 0 else rates
    if rates.shape != (count,) or not all(one >= 1 and one.is_integer() for one in rates):
        raise BssError(f"Give one sample rate in whole Hz, or one for each {kind}, not {rate}.")
    return [int(one) for one in rates]


def _columns(audio: ArrayLike, name: str) -> np.ndarray:
    """Return float32 (samples, channels), or refuse, calling the audio `name`."""
    columns = as_numbers(audio, name, np.float32)
    if columns.size == 0:
        raise BssError(f"{name} has no samples; give a recording with sound in it.")
    if columns.ndim == 1:
        columns = columns[:, None]
    if columns.ndim != 2 or columns.shape[1] > MAX_MICS:
        raise BssError(f"{name} must be shaped (samples, channels), not {columns.shape}.")
    return columns
