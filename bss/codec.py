"""The speech codec. Audio is (samples, channels) or (samples,), and comes back as (samples, 1).

`model` is a file from `bss train`, or one that is loaded already. By default it is the shipped one.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bss.errors import BssError
from bss.files.models import DEFAULT, load_model, shipped_model
from bss.kernels.threads import serial_blas
from bss.signal.base import Progress, Signal
from bss.speech.coding import encoder
from bss.speech.coding.articulation import Articulation, analyse_part, assemble, spoken_frames
from bss.speech.coding.decoder import decoded_articulation, decoded_frames
from bss.speech.coding.factors import USUAL_FACTORS, USUAL_FRAMES, block_frames, factor_spread
from bss.speech.coding.model import Model
from bss.speech.coding.stream import Layout, unpack
from bss.speech.vocoder import synthesis
from bss.speech.vocoder.frames import BANDS, CENTRES, FRAME_RATE, RATE, from_values
from bss.speech.vocoder.mono import analysed, mono, mono_length, whole_frames

__all__ = [
    "CENTRES",
    "Articulation",
    "FactorShapes",
    "articulate",
    "decode",
    "decode_blocks",
    "encode",
    "envelopes",
    "factor_shapes",
    "load_model",
    "read_articulation",
    "synthesise",
]

AnyModel = Model | str | os.PathLike[str] | None
USUAL_BLOCK = USUAL_FRAMES / FRAME_RATE


@serial_blas
def encode(
    audio: Signal,
    rate: float,
    bitrate: float | None = None,
    *,
    factors: int | None = None,
    block: float | None = None,
    model: AnyModel = None,
    progress: Progress | None = None,
) -> bytes:
    """Return speech coded in at most `bitrate` bits a second, plus at most 16 bytes.

    bitrate: 150 to 2400. By default 600, or with `factors` what they need.
    factors: send exactly this many scores for every `block` seconds (0.5 by default).
    """
    if factors is None and block is not None:
        raise BssError("A block length goes with a number of factors; give that too.")
    layout = Layout() if factors is None else _layout(factors, block)
    bitrate = encoder.usual_bitrate(layout) if bitrate is None else bitrate
    return encoder.encode(_columns(audio), rate, _model(model), layout, bitrate, progress)


@serial_blas
def decode(data: bytes, *, model: AnyModel = None) -> tuple[np.ndarray, int]:
    """Return float32 audio with the input's duration, timing and loudness, and its rate, 8 kHz."""
    return np.concatenate(list(decode_blocks(data, model=model))), RATE


def decode_blocks(data: bytes, *, model: AnyModel = None) -> Iterator[np.ndarray]:
    """Yield what `decode` returns, a few seconds at a time."""
    container = unpack(bytes(data))
    frames = decoded_frames(container, _model(model, container.model))
    return (wave[:, None] for wave in synthesis.synthesise(frames, container.samples))


def articulate(
    audio: Signal,
    rate: float,
    *,
    factors: int = USUAL_FACTORS,
    block: float = USUAL_BLOCK,
    model: AnyModel = None,
) -> Articulation:
    """Return a recording's factor scores and pitch, unquantised."""
    audio, layout, loaded = _columns(audio), _layout(factors, block), _model(model)
    samples = mono_length(audio, rate)
    runs = analysed(mono(audio, rate), layout.segments(samples))
    return assemble((analyse_part(run, loaded, layout) for run in runs), loaded, layout, samples)


def read_articulation(data: bytes, *, model: AnyModel = None) -> Articulation:
    """Return the scores and pitch in speech that was encoded with a number of factors."""
    container = unpack(bytes(data))
    return decoded_articulation(container, _model(model, container.model))


def synthesise(articulation: Articulation, *, model: AnyModel = None) -> tuple[np.ndarray, int]:
    """Return the audio of an articulation, edited or not, and its rate."""
    frames = spoken_frames(articulation, _model(model))
    return np.concatenate(list(synthesis.synthesise(frames, articulation.samples)))[:, None], RATE


def envelopes(audio: Signal, rate: float) -> np.ndarray:
    """Return the envelope in dB, (frames, 32): 100 frames a second, and bands at CENTRES Hz."""
    return 10 * np.log10(whole_frames(_columns(audio), rate).power + 1e-30)


@dataclass(frozen=True)
class FactorShapes:
    """What each factor does to an average block when its score rises by one deviation."""

    deviations: np.ndarray  # (factors,), of the scores of the speech that the model was trained on
    mean: np.ndarray  # (32,), the average envelope in dB
    spectra: np.ndarray  # (factors, frames, 32), the change in dB
    voicing: np.ndarray  # (factors, frames), the change in voicing, which runs from 0 to 1


@serial_blas
def factor_shapes(
    factors: int = USUAL_FACTORS, block: float = USUAL_BLOCK, *, model: AnyModel = None
) -> FactorShapes:
    """Return what each of `factors` scores does to a block of `block` seconds."""
    loaded, frames = _model(model), block_frames(block, factors)
    deviations = 2 ** (factor_spread(loaded.arrays["spectrum"], frames, factors) / 8)
    values = loaded.basis(frames, factors).values(np.vstack([0 * deviations, np.diag(deviations)]))
    made = from_values(values, np.zeros(len(values)))
    levels = 10 * np.log10(made.power).reshape(-1, frames, BANDS)
    voicing = made.voicing.reshape(-1, frames)
    return FactorShapes(deviations, levels[0, 0], levels[1:] - levels[0], voicing[1:] - voicing[0])


def _layout(factors: int, block: float | None) -> Layout:
    return Layout(block_frames(USUAL_BLOCK if block is None else block, factors), int(factors))


def _columns(audio: Signal) -> Signal:
    audio = audio if hasattr(audio, "shape") else np.asarray(audio)
    return audio[:][:, None] if len(audio.shape) == 1 else audio


def _model(model: AnyModel, identity: str = DEFAULT) -> Model:
    if model is None:
        return shipped_model(identity)
    return model if isinstance(model, Model) else load_model(Path(model))
