"""Making analysed speech sound like other talkers, microphones and rooms."""

import numpy as np

from bss.speech.vocoder.frames import (
    BANDS,
    CENTRES,
    PER_OCTAVE,
    PITCH_LEVELS,
    Frames,
    join,
    triangles,
)

_COSINES = np.cos(np.outer(np.arange(4), np.linspace(0, np.pi, BANDS)))


def recolour(frames: Frames, rng: np.random.Generator, warp: float, colour: float) -> Frames:
    """Change the vocal tract's length and the channel at random.

    warp: the deviation of the log of the factor that stretches the frequency axis.
    colour: that of four cosine terms in the log of a smooth filter's power.
    """
    stretch = rng.normal(0, warp)
    change = triangles(CENTRES * np.exp(stretch)) * np.exp(rng.normal(0, colour, 4) @ _COSINES)
    pitch = (frames.pitch - stretch * PER_OCTAVE / np.log(2)).clip(0, PITCH_LEVELS - 3)
    return Frames(
        frames.power @ change.astype(np.float32), frames.voicing, pitch.astype(np.float32)
    )


def retime(frames: Frames, speed: float) -> Frames:
    """Say the frames `speed` times as fast, and no fewer than 8, interpolating in decibels."""
    times = np.linspace(0, len(frames) - 1, max(8, round(len(frames) / speed)), endpoint=False)
    before, after = frames[times.astype(int)], frames[times.astype(int) + 1]
    share = (times % 1).astype(np.float32)
    return Frames(
        before.power ** (1 - share[:, None]) * after.power ** share[:, None],
        before.voicing + share * (after.voicing - before.voicing),
        before.pitch + share * (after.pitch - before.pitch),
    )


def reverberate(frames: Frames, rng: np.random.Generator) -> Frames:
    """Add a room's tail, which falls by 60 dB in 0.15 to 0.7 s, and 0.2 s for it to fall in."""
    from scipy.signal import lfilter  # slow to import, and only training needs it

    frames = join(frames, frames[np.full(20, -1)].scaled(0))
    decay, share = 10 ** (-0.06 / rng.uniform(0.15, 0.7)), 10 ** rng.uniform(-1.8, -0.3)
    tail = lfilter([0, share * (1 - decay)], [1, -decay], frames.power, axis=0)
    return Frames(frames.power + tail.astype(np.float32), frames.voicing, frames.pitch)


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
