"""How well a separation went, and why, judged without references."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

import numpy as np

from bss.separation.leaks import Crosstalk
from bss.separation.matrix.fit import SECOND_ORDER, MatrixFit
from bss.separation.network.inference import run

Rating = Literal["good", "partial", "failed"]
_SHORT = 5.0  # seconds
_GAPS = 0.1  # the share of the time with a microphone missing at which that is the cause
_CLEAN_DB, _MIXED_DB, _OWN_DB = -25.0, -10.0, 3.0  # of `Crosstalk`: two of leak, and novelty


class Cause(Enum):
    """Why a result is not good, and what to try."""

    NOISE = (
        "Background noise is loud beside the sources.",
        "Move the microphones nearer, switch off fans, or add a microphone.",
    )
    COUNT = (
        "The number of sources is in doubt: two may share a file, or one may have two.",
        "Give the number of sources, or seat people in different directions from the microphones.",
    )
    FEWER = (
        "An output holds no source of its own: there are fewer sources than outputs, "
        "or two of them sound from one place.",
        "Ask for fewer sources, or seat people in different directions from the microphones.",
    )
    MONO = (
        "With one microphone, talkers are told apart by voice alone, and overlapping speech is "
        "parted less well.",
        "Record with two or more microphones, or give the turns or the number of talkers.",
    )
    CROWD = (
        "With more sources than microphones, sounds that coincide cannot be fully parted.",
        "Record with at least as many microphones as sources.",
    )
    OVERLAP = (
        "Sources sound at once, and echoes or movement keep them from being fully parted.",
        "Move the microphones nearer, add one, or seat people further apart.",
    )
    SHORT = (
        "The recording is too short to learn the room from.",
        "Give 10 s or more in which every source is heard.",
    )
    GAP = (
        "For part of the time, some microphones were not running.",
        "Keep every recorder running from start to end.",
    )
    MIXED = (
        "The outputs hold much the same sound, which this method cannot part.",
        "Leave the method on auto.",
    )
    GAUSSIAN = (
        "Two or more outputs are steady Gaussian noises, which this method leaves mixed.",
        "If their spectra differ, leave the method on auto; if not, nothing can part them.",
    )
    SPECTRA = (
        "Two or more outputs are steady Gaussian noises, told apart by their spectra alone.",
        "A longer recording parts them better.",
    )
    UNCORRELATED = (
        "PCA and factor analysis only make the outputs uncorrelated, which blends can be too.",
        "Leave the method on auto: ICA also finds the rotation that makes them independent.",
    )
    PANNED = (
        "The mix seems to hold more sources than channels, as a music master does.",
        "One matrix parts only as many as there are channels; try giving the number of sources.",
    )


@dataclass(frozen=True)
class Verdict:
    rating: Rating
    cause: str | None  # None when the rating is good
    advice: str | None

    @classmethod
    def of(cls, rating: Rating, cause: Cause) -> "Verdict":
        return cls(rating, None, None) if rating == "good" else cls(rating, *cause.value)


@dataclass(frozen=True)
class Signs:
    """What a scene and its rendering say of themselves."""

    sdr: float  # dB: the lowest that the finisher expects of any source
    snr: float  # dB: that source over the background, while it sounds
    certainty: float  # as the scene has it
    overlap: float  # the same
    sources: int
    channels: int
    seconds: float
    gaps: float  # the share of the time in which some microphone was not running
    fewer: bool  # whether the scene has fewer sources than were asked for

    def vector(self) -> np.ndarray:
        """Return what the fitted score sees."""
        decibels = np.clip([self.sdr, self.snr], -5, [25, 40]) / 8 - 1.5
        counts = np.log([self.sources, min(self.channels, 4), min(self.seconds, 30) / 10])
        return np.r_[decibels, np.clip(self.certainty, -4, 10) / 3, 2 * self.overlap, counts]


def rate_scene(signs: Signs) -> Verdict:
    """Rate by the score that `training/verdict.py` fits to true SDR, and name the likely cause."""
    good, failed, miscounted, noisy = run("verdict", signs=signs.vector())[0] > 0
    causes = [
        (signs.fewer, Cause.FEWER),
        (noisy and not miscounted, Cause.NOISE),
        (signs.channels == 1, Cause.MONO),
        (miscounted, Cause.COUNT),
        (signs.gaps > _GAPS, Cause.GAP),
        (signs.seconds < _SHORT, Cause.SHORT),
        (signs.sources == 1, Cause.NOISE),
        (signs.sources > signs.channels, Cause.CROWD),
    ]
    cause = next((cause for holds, cause in causes if holds), Cause.OVERLAP)
    good &= not signs.fewer and signs.gaps <= _GAPS
    return Verdict.of("failed" if failed else "good" if good else "partial", cause)


def rate_fixed(
    crosstalk: Crosstalk, matrix: MatrixFit | None, counted: bool, gaps: float
) -> Verdict:
    """Rate the outputs of fixed filters.

    counted: whether the number of outputs was found rather than asked for.
    """
    leak = max(crosstalk.in_phase if matrix else -np.inf, crosstalk.persistent)
    distinct = crosstalk.novelty > _OWN_DB
    rating: Rating = (
        "good"
        if leak < _CLEAN_DB and distinct
        else "partial"
        if leak < _MIXED_DB and distinct
        else "failed"
    )
    cause = Cause.MIXED if leak > _CLEAN_DB else Cause.FEWER
    cause = Cause.NOISE if crosstalk.floor > _MIXED_DB else cause
    if matrix:
        outputs, channels = matrix.demixing.shape
        if matrix.method in SECOND_ORDER and outputs > 1:  # a good one is luck
            return Verdict.of("partial" if rating == "good" else "failed", Cause.UNCORRELATED)
        if matrix.tones >= outputs:
            rating = "good"
        elif matrix.gaussian > 1:  # envelopes say nothing of those
            rating = "failed" if matrix.arbitrary >= outputs else "partial"
            cause = Cause.GAUSSIAN if matrix.arbitrary else Cause.SPECTRA
        elif counted and outputs == channels and crosstalk.persistent < _MIXED_DB:
            cause = Cause.PANNED
    if rating == "good" and gaps > _GAPS:
        return Verdict.of("partial", Cause.GAP)
    return Verdict.of(rating, cause)
