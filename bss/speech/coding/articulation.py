"""Speech as a fixed number of factor scores for each block, to look at, edit and speak again."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bss.errors import BssError
from bss.speech.coding import refine
from bss.speech.coding.factors import block_frames
from bss.speech.coding.level import Level, measure_level
from bss.speech.coding.model import Model
from bss.speech.coding.stream import Layout
from bss.speech.vocoder.frames import (
    FRAME_RATE,
    LOWEST_PITCH,
    PER_OCTAVE,
    PITCH_LEVELS,
    Frames,
    frame_count,
    from_values,
    hertz,
    to_values,
)

SHARPEN = 0.25  # of the difference between an envelope and a blurred copy of it


@dataclass(frozen=True)
class Articulation:
    """Speech as factor scores, pitch and gain. Edit it in place or by `dataclasses.replace`."""

    scores: np.ndarray  # (blocks, factors)
    pitch: np.ndarray  # (frames,) in Hz, at 100 frames a second
    gain: np.ndarray  # (frames,), which multiplies the amplitude; 0 for silence
    block: float  # seconds
    samples: int  # at 8 kHz


def frames_of_scores(model: Model, block: int, scores: np.ndarray, pitch: np.ndarray) -> Frames:
    """Return frames at the nominal level for (blocks, factors) scores of `block` frames each."""
    layout = block, scores.shape[1]
    values = model.basis(*layout).values(scores)[: len(pitch)]
    inputs, scale = refine.factor_inputs(values, pitch, *layout), refine.factor_scale(*layout)
    return from_values(refine.refined(values, model.factor_refiner, inputs, scale), pitch, SHARPEN)


Part = tuple[np.ndarray, np.ndarray, Level]
"""A segment's scores, pitch in levels, and level."""


def analyse_part(frames: Frames, model: Model, layout: Layout) -> Part:
    """Return a segment's unquantised (blocks, factors) scores, (frames,) pitch and level."""
    level = measure_level(frames)
    nominal = frames.scaled(level.gain(len(frames)) if level.index else 0)
    return (
        model.basis(layout.frames, layout.factors).scores(to_values(nominal)),
        frames.pitch,
        level,
    )


def assemble(parts: Iterator[Part], model: Model, layout: Layout, samples: int) -> Articulation:
    """Join the segments of `samples` samples at 8 kHz, with the gains that restore their level."""
    columns = []
    for scores, pitch, level in parts:
        frames = frames_of_scores(model, layout.frames, scores, pitch)
        gain = np.sqrt(level.restoring(frames)) if level.index else np.zeros(len(pitch))
        columns.append((scores.astype(float), hertz(pitch.astype(float)), gain))
    scores, pitch, gain = map(np.concatenate, zip(*columns, strict=True))
    return Articulation(scores, pitch, gain, layout.frames / FRAME_RATE, samples)


def spoken_frames(articulation: Articulation, model: Model) -> Iterator[Frames]:
    """Yield the frames of an articulation, segment by segment."""
    scores, pitch, gain = (
        np.asarray(part, float)
        for part in (articulation.scores, articulation.pitch, articulation.gain)
    )
    if scores.ndim != 2:
        raise BssError(f"Scores are shaped (blocks, factors), not {scores.shape}.")
    block, frames = (
        block_frames(articulation.block, scores.shape[1]),
        frame_count(articulation.samples),
    )
    blocks = -(-frames // block)
    if frames < 1 or (len(scores), pitch.shape, gain.shape) != (blocks, (frames,), (frames,)):
        raise BssError(
            f"{articulation.samples} samples need {blocks} rows of scores and {frames} values each "
            f"of pitch and gain, not {len(scores)}, {pitch.size} and {gain.size}."
        )
    if not (np.abs(scores).max() <= 1e6 and pitch.min() > 0 and np.abs(gain).max() <= 1e15):
        raise BssError("Scores and gains must be finite and of a sane size, and pitches positive.")
    levels = (PER_OCTAVE * np.log2(pitch / LOWEST_PITCH)).clip(0, PITCH_LEVELS - 1)
    start = 0
    for length in Layout(block, scores.shape[1]).segments(articulation.samples):
        span, rows = (
            slice(start, start + length),
            slice(start // block, -(-(start + length) // block)),
        )
        part = frames_of_scores(model, block, scores[rows], levels[span].astype(np.float32))
        yield part.scaled(gain[span] ** 2)
        start += length
