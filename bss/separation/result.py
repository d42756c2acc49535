"""What a separation returns."""

from dataclasses import dataclass

import numpy as np

from bss.separation.verdict import Verdict


@dataclass(frozen=True)
class Block:
    """A stretch of a model's rendering."""

    audio: np.ndarray  # float32 (samples, sources + 1), with the background last
    activity: np.ndarray  # (frames, sources), from 0 to 1; a frame is `band.hop_at` samples
    error: np.ndarray  # (frames, sources): the energy by which the model expects to be wrong


@dataclass(frozen=True)
class Output:
    """One separated source. Microphones are channels of the input, counted from 1."""

    level_db: float  # RMS, relative to full scale
    active: float  # share of the time that its turns take
    nearest_microphone: int
    microphone: int  # the output is the source as this microphone heard it
    turns: tuple[tuple[float, float], ...]  # (start, end) in seconds
    name: str | None  # as the turns that were given call it


@dataclass(frozen=True)
class Report:
    """Everything about a separation but its samples."""

    method: str
    verdict: Verdict
    outputs: tuple[Output, ...]  # loudest first
    notes: tuple[str, ...]  # sentences on what was repaired or left out of the input
    mixing: np.ndarray | None  # (microphones, sources), where one matrix explains the recording
    converged: bool | None  # None for methods that run a fixed number of sweeps
