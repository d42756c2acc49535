"""A mix as signals that are made as they are read, and its rendering a stretch at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bss.errors import BssError
from bss.mixing.activity import activity, frame_power
from bss.mixing.shoebox import Room
from bss.mixing.sounds import Allocate, Sound, Store, stretches
from bss.signal.base import Progress, Signal, part

Turns = tuple[tuple[float, float], ...]
"""When one source sounds: (start, end) in seconds."""


@dataclass(frozen=True)
class Scene:
    """Everything about a mix that is decided before its samples are computed."""

    images: Sequence[Signal]  # each source alone, (samples, microphones)
    rate: int
    matrix: np.ndarray | None
    room: Room | None
    rt60: float | None
    sway: float
    turns: tuple[Turns, ...] | None
    noise: Sound | None  # at each microphone, at any level; None with an `snr` is white noise
    snr: float | None
    rng: np.random.Generator  # draws the white noise

    @property
    def shape(self) -> tuple[int, ...]:
        return self.images[0].shape


def render(
    scene: Scene,
    mixture: Store,
    on_image: Callable[[int, slice, np.ndarray], None],
    allocate: Allocate,
    progress: Progress | None = None,
) -> None:
    """Fill the (samples, microphones) `mixture`.

    on_image: is given each stretch of each image, after the index of its source and its place.
    """
    count = len(scene.images)
    share = count / (count + (scene.snr is not None))
    report = part(progress, 0, share)
    for samples in stretches(mixture):
        total = np.zeros((samples.stop - samples.start, scene.shape[1]), np.float32)
        for k, image in enumerate(scene.images):
            audio = image[samples]
            total += audio
            on_image(k, samples, audio)
        mixture[samples] = total
        report(samples.stop / scene.shape[0])
    if scene.snr is not None:
        _add_noise(scene, scene.snr, mixture, allocate(*scene.shape), part(progress, share, 1))


def _add_noise(scene: Scene, snr: float, mixture: Store, noise: Store, progress: Progress) -> None:
    """Add noise `snr` dB down: recorded noise against the sources while they sound."""
    for samples in stretches(noise):
        if scene.noise:
            noise[samples] = scene.noise.audio[samples]
        else:
            shape = (samples.stop - samples.start, scene.shape[1])
            noise[samples] = scene.rng.standard_normal(shape, np.float32)
        progress(samples.stop / scene.shape[0])
    wanted = activity(mixture, scene.rate)[1] if scene.noise else _mean_power(mixture)
    unwanted = _mean_power(noise)
    if scene.noise and not unwanted:
        raise BssError(f"{scene.noise.name} is silent; give a recording with noise in it.")
    gain = (wanted / unwanted) ** 0.5 * 10 ** (-snr / 20)
    for samples in stretches(mixture):
        mixture[samples] = mixture[samples] + gain * noise[samples]


def _mean_power(signal: Signal, step: int = 4096) -> float:
    return float(frame_power(signal, step).sum() * step / signal.shape[0])
