"""`bss.plot_codec`."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from bss import codec
from bss.dsp.signal import Signal
from bss.dsp.threads import serial_blas
from bss.errors import BssError
from bss.io.models import shipped_model
from bss.speech.frames import RATE
from bss.speech.mono import mono, mono_length
from bss.speech.stream import unpack
from bss.views.codec_figure import codec_figure

SHOWN = 30  # seconds, past which single blocks could not be made out


@serial_blas
def plot_codec(
    audio: Signal,
    rate: float,
    data: bytes,
    *,
    model: codec.AnyModel = None,
    figure: Figure | None = None,
) -> Figure:
    """Draw a recording against what `bss.encode` made of it, as `bss encode --plot` does."""
    audio, container = audio[:][:, None] if len(audio.shape) == 1 else audio, unpack(bytes(data))
    if mono_length(audio, rate) != container.samples:
        raise BssError(
            f"The coded speech lasts {container.samples / RATE:g} s and the recording "
            f"{audio.shape[0] / rate:g} s; give the recording that was encoded, and its rate."
        )
    model = model or shipped_model(container.model)
    original = _start(mono(audio, rate))
    sounds = np.column_stack([original, _start(codec.decode_blocks(data, model=model))])
    try:
        values, origin = codec.read_articulation(data, model=model), "As they were sent"
    except BssError:  # it has decoded, so all it lacks is a fixed number of factors
        values = codec.articulate(original, RATE, model=model)
        origin = "Measured on the original, since this mode sends other values"
    shapes = codec.factor_shapes(values.scores.shape[1], values.block, model=model)
    scores = values.scores[: int(np.ceil(SHOWN / values.block))] / shapes.deviations

    seconds = container.samples / RATE
    facts = f"{seconds:.1f} s in {len(data):,} bytes, which is {8 * len(data) / seconds:.0f} b/s"
    facts += f"; the first {SHOWN} s are shown" * (seconds > SHOWN)
    return codec_figure(sounds, scores, values.block, shapes.spectra, (facts, origin), figure)


def _start(pieces: Iterator[np.ndarray]) -> np.ndarray:
    """Return the part that is shown, without making the rest."""
    held: list[np.ndarray] = []
    while sum(map(len, held)) < SHOWN * RATE and (piece := next(pieces, None)) is not None:
        held.append(piece)
    return np.concatenate(held)[: SHOWN * RATE]
