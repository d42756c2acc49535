"""Making a model from recordings, and scoring it on speech that it was made without."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from bss.files.models import shipped_model
from bss.files.reader import open_audio
from bss.jobs.sweep import measures, round_trip
from bss.signal.base import Progress, part
from bss.speech.coding.model import Model
from bss.speech.coding.stream import Layout
from bss.speech.training import adapt, fit
from bss.speech.training.examples import LEAST_RUNS, Run, cut_runs, duration
from bss.speech.vocoder.frames import FRAME_RATE, RATE, Frames
from bss.speech.vocoder.mono import mono

ENOUGH_SECONDS = 3600  # of speech, at which a new model reaches the shipped one's size
HELD_SECONDS = 60  # of speech that is scored, at most
BITRATES = (200, 600)


@dataclass(frozen=True)
class HeldOut:
    """Scores at one bit rate. STOI is NaN where there was too little sound."""

    bitrate: int
    seconds: float
    stoi: float
    distortion: float  # dB
    shipped_stoi: float
    shipped_distortion: float


@dataclass(frozen=True)
class Trained:
    """A model, and its scores at each of BITRATES."""

    model: Model
    adapted: bool  # from the shipped model, and not fitted from nothing
    held_out: list[HeldOut]


def train(
    paths: Sequence[Path],
    clips: Sequence[Frames],
    *,
    adapting: bool | None = None,
    passes: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Trained:
    """Return a model of the recordings at `paths`, whose frames are `clips`, cross-validated.

    adapting: whether to start from the shipped model; by default, with less than an hour.
    """
    runs = cut_runs(clips)
    adapting = duration(runs) < ENOUGH_SECONDS if adapting is None else adapting

    def model_of(some: Sequence[Run], report: Progress) -> Model:
        if adapting:
            count = passes or adapt.PASSES
            return adapt.adapt(shipped_model(), some, passes=count, seed=seed, progress=report)
        return fit.train(some, passes=passes or fit.PASSES, seed=seed, progress=report)

    folds = _folds(runs, np.random.default_rng(seed))
    refit = duration(runs) < 20 * HELD_SECONDS  # beyond that, one fold is too little to miss
    left_out = [*folds, []] if refit else folds
    models = [
        model_of(
            [run for index, run in enumerate(runs) if index not in fold],
            part(progress, turn / len(left_out), (turn + 1) / len(left_out)),
        )
        for turn, fold in enumerate(left_out)
    ]
    sounds = [_sound(paths, [runs[index] for index in fold]) for fold in folds]

    def scores(bitrate: int, chosen: Sequence[Model]) -> tuple[float, float]:
        pairs = zip(sounds, chosen, strict=False)
        return measures(sounds, [round_trip(x, model, Layout(), bitrate)[1] for x, model in pairs])

    seconds, shipped = sum(map(len, sounds)) / RATE, [shipped_model()] * len(sounds)
    held_out = [HeldOut(b, seconds, *scores(b, models), *scores(b, shipped)) for b in BITRATES]
    return Trained(models[-1], adapting, held_out)


def _folds(runs: Sequence[Run], rng: np.random.Generator) -> list[list[int]]:
    """Return the indices of the runs to hold out in turn: a fifth each time, a minute in all."""
    order = rng.permutation(len(runs))
    starts = np.cumsum([0, *(duration([runs[index]]) for index in order[:-1])])
    held = order[starts < HELD_SECONDS]
    count = min(LEAST_RUNS, math.ceil(LEAST_RUNS * len(held) / len(runs)), len(held))
    return [sorted(fold.tolist()) for fold in np.array_split(held, count)]


def _sound(paths: Sequence[Path], runs: Sequence[Run]) -> np.ndarray:
    """Return the runs' samples at 8 kHz, at one level and joined: STOI needs more than a word."""
    pieces = []
    for clip, own in groupby(runs, key=lambda run: run.clip):
        with open_audio(paths[clip]) as audio:
            for run in own:
                start, stop = (
                    round(t / FRAME_RATE * audio.rate) for t in (run.span.start, run.span.stop)
                )
                wave = np.concatenate(list(mono(audio[start:stop], audio.rate)))
                pieces.append((wave - wave.mean()) / (wave.std(dtype=float) or 1))
    return np.concatenate(pieces, dtype=np.float32)
