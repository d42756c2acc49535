"""What a separation returns."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Output:
    """One separated source. Microphones are channels of the input, counted from 1."""

    level_db: float  # RMS, relative to full scale
    active: float  # share of the time in which it sounds
    nearest_microphone: int
    microphone: int  # the output is the source as this microphone heard it


@dataclass(frozen=True)
class Verdict:
    """How well it went, judged without references."""

    rating: Literal["good", "partial", "failed"]
    cause: str | None  # None when the rating is good
    advice: str | None


@dataclass(frozen=True)
class Report:
    """Everything about a separation but its samples."""

    method: str
    verdict: Verdict
    outputs: tuple[Output, ...]  # loudest first
    notes: tuple[str, ...]  # sentences on what was repaired or left out of the input
    mixing: np.ndarray | None  # (microphones, sources), where one matrix explains the recording
    converged: bool | None  # None for methods that run a fixed number of sweeps
