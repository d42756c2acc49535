"""Making analysed speech sound like other talkers, microphones and rooms."""

import numpy as np

from bss.speech.frames import BANDS, CENTRES, PER_OCTAVE, PITCH_LEVELS, Frames, triangles

_COSINES = np.cos(np.outer(np.arange(4), np.linspace(0, np.pi, BANDS)))


def recolour(frames: Frames, rng: np.random.Generator, warp: float, colour: float) -> Frames:
    """Stretch the frequency axis and filter smoothly, by deviations in natural logarithms."""
    stretch = rng.normal(0, warp)
    change = triangles(CENTRES * np.exp(stretch)) * np.exp(rng.normal(0, colour, 4) @ _COSINES)
    pitch = (frames.pitch - stretch * PER_OCTAVE / np.log(2)).clip(0, PITCH_LEVELS - 3)
    return Frames(
        frames.power @ change.astype(np.float32), frames.voicing, pitch.astype(np.float32)
    )


def add_noise(frames: Frames, rng: np.random.Generator, power: float) -> Frames:
    """Add steady noise of this power, somewhere between white and brown."""
    shape = (CENTRES + 100) ** -max(0, rng.uniform(-0.7, 2))
    freedom = np.maximum(np.gradient(CENTRES) / 40, 1.5)  # wide bands average more bins
    draws = rng.gamma(freedom / 2, 1, (len(frames) + 1, BANDS))
    density = ((draws[1:] + draws[:-1]) / freedom * shape).astype(np.float32)
    noise = Frames(density, frames.voicing, frames.pitch)
    noise = noise.scaled(power / noise.energy.mean())
    own, added = (part.power[:, :20].sum(axis=1) for part in (frames, noise))
    voicing = (frames.voicing * own + 0.15 * added) / (own + added)
    return Frames(frames.power + noise.power, voicing, frames.pitch)
