"""From a coded file's segments to frames."""

from collections.abc import Iterator

import numpy as np

from bss.errors import BssError
from bss.speech.coding import refine
from bss.speech.coding.articulation import SHARPEN, Articulation, Part, assemble, frames_of_scores
from bss.speech.coding.contour import GRIDS, pitch_track
from bss.speech.coding.mixture import rebuild, step_size
from bss.speech.coding.model import Model
from bss.speech.coding.stream import Container, Layout, Segment, parse
from bss.speech.vocoder.frames import BANDS, WIDTH, Frames, from_values


def decoded_frames(container: Container, model: Model) -> Iterator[Frames]:
    """Yield each segment's frames, at the input's level."""
    layout, segments = parse(container, model)
    return (_frames(segment, model, layout) for segment in segments)


def _frames(segment: Segment, model: Model, layout: Layout) -> Frames:
    """Return a segment's frames: dequantised, refined, and restored to the input's level."""
    if (content := segment.content) is None:
        nothing = np.zeros((segment.frames, BANDS), np.float32)
        return Frames(nothing, nothing[:, 0], nothing[:, 0])
    pitch = pitch_track(content.knots, GRIDS[content.grid], segment.frames)
    if layout.factors is None:
        values, _ = rebuild(model.mixture, content.classes, content.scores, content.step)
        values = values.reshape(-1, WIDTH)[: segment.frames]
        inputs = refine.block_inputs(values, pitch, content.step)
        values = refine.refined(
            values, model.block_refiner, inputs, refine.block_scale(content.step)
        )
        frames = from_values(values, pitch, SHARPEN)
    else:
        scores = content.scores * step_size(content.step)
        frames = frames_of_scores(model, layout.frames, scores, pitch)
    return frames.scaled(segment.level.restoring(frames))


def decoded_articulation(container: Container, model: Model) -> Articulation:
    """Return the scores, pitch and gain of a file with fixed factors, or refuse any other."""
    layout, segments = parse(container, model)
    if (factors := layout.factors) is None:
        raise BssError(
            "This speech has no fixed set of scores; encode it with a number of factors."
        )

    def part(segment: Segment) -> Part:
        if (content := segment.content) is None:
            scores = np.zeros((-(-segment.frames // layout.frames), factors))
            return scores, np.zeros(segment.frames, np.float32), segment.level
        pitch = pitch_track(content.knots, GRIDS[content.grid], segment.frames)
        return content.scores * step_size(content.step), pitch, segment.level

    return assemble(map(part, segments), model, layout, container.samples)
