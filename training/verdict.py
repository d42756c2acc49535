"""Fitting the verdict to the true SDR of simulated recordings."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import nn

from bss.prepare.recording import prepare
from bss.separation import fitting, pipeline
from bss.separation.band import hop_at
from bss.separation.capture import Capture
from bss.separation.options import Options
from bss.separation.tally import Tally
from bss.separation.verdict import Signs
from bss.signal.stft import stft
from training import scenes
from training.classifier import classifier
from training.rooms import RATE
from training.sounds import Corpus

POOR_DB, CLEAN_DB, FAILED_DB = 8.0, 12.0, 1.0  # the SDR of the worst source
_WRONGLY_GOOD = 0.015  # the share of good results that may be poor or miscounted


@dataclass(frozen=True)
class Case:
    signs: Signs
    sdr: float  # of the worst source that has an output
    miscounted: bool
    noisy: (
        bool  # whether most of that source's error lies where the background outweighs the others
    )


def draw(corpus: Corpus, seed: tuple[int, ...]) -> Case:
    rng = np.random.default_rng((*seed, 3))
    truth = scenes.draw(corpus, seed, rng.triangular(2, 30, 45), held_out=True, most_mics=4)
    count, recording = len(truth.voices), prepare(truth.mixture, RATE, align_echoes=False)
    crowded = truth.together and count > truth.mixture.shape[1]
    options = Options(count if crowded or rng.random() < 0.15 else None)
    capture = Capture.of(recording)
    fitted = pipeline.Fitted(capture, fitting.fit(capture, options), options)
    tally = Tally(hop_at(RATE), RATE)
    outputs = np.concatenate([*tally.watch(fitted.blocks())])[: len(truth.mixture), :-1]
    microphones = [recording.kept[fitted.model.microphones[k]] for k in fitted.wanted]
    images = truth.images[:, :, microphones]
    sdr = 10 * np.log10(np.sum(images**2, 1) / np.sum((images - outputs) ** 2, 1))
    source, output = min(zip(*linear_sum_assignment(-sdr), strict=True), key=sdr.__getitem__)

    own, everyone = images[source, :, output], images[:, :, output].sum(0)
    parts = (
        outputs[:, output] - own,
        everyone - own,
        truth.mixture[:, microphones[output]] - everyone,
    )
    error, others, noise = np.abs(stft(np.column_stack(parts), 1024, 512)).swapaxes(0, 1) ** 2
    noisy = np.sum(error[noise > others]) > 0.5 * error.sum()
    return Case(
        pipeline.signs_of(fitted, tally), sdr[source, output], len(microphones) != count, noisy
    )


def fit(cases: list[Case]) -> nn.Module:
    """Return the log-odds of good, of failed and, for a result that is not good, of two causes."""
    signs = np.array([case.signs.vector() for case in cases])
    sdr, miscounted, noisy = np.array([(c.sdr, c.miscounted, c.noisy) for c in cases]).T
    sound = (sdr > (POOR_DB + CLEAN_DB) / 2) & (miscounted == 0)
    network = classifier(signs, np.column_stack([sound, sdr < FAILED_DB, miscounted, noisy]))
    with torch.no_grad():
        odds = network(torch.tensor(signs).float()).numpy()
        order = np.argsort(-odds[:, 0])
        wrong = ((sdr < POOR_DB) | (miscounted > 0))[order]
        allowed = np.flatnonzero(np.cumsum(wrong) <= _WRONGLY_GOOD * np.arange(1, len(wrong) + 1))
        limit = float(odds[order[allowed[-1]], 0])
        network[-1].bias[0] -= limit
        # Among results that fall short, a wrong count is far likelier than among all.
        network[-1].bias[2] += 0.7
    clean = (sdr > CLEAN_DB) & (miscounted == 0)
    print(f"verdict: {np.mean(odds[clean, 0] >= limit):.0%} of clean results are good", flush=True)
    return network
