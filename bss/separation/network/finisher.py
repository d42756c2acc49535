"""The finisher: weighs the estimates of each source at each point."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bss.kernels.threads import each_of
from bss.separation.estimates import Estimates
from bss.separation.network.features import EDGES, HOP, SIGNALS, SIZE, band_powers, weigh
from bss.separation.network.inference import run, stretches
from bss.signal import stft

Array = np.ndarray
_STRETCH, _MARGIN = 150, 8  # frames


@dataclass(frozen=True)
class Finished:
    sources: Array  # (samples, sources)
    backgrounds: Array  # the same shape: at each source's microphone
    activity: Array  # (frames, sources): the probability that it sounds, every HOP samples
    error: Array  # the same shape: the energy by which the network expects to be wrong


def others_of(sources: int) -> Array:
    """Return the matrix whose row k averages all sources but k."""
    return (1 - np.eye(sources)) / max(sources - 1, 1)


def finish(estimates: Estimates, hints: Array, samples: range) -> Finished:
    """Finish some samples of the estimates, from and to a multiple of HOP.

    hints: as `estimates.hints` gives them.
    """
    waves = np.stack([getattr(estimates, name).T for name in SIGNALS], 1)
    sources, first, last = len(waves), samples.start // HOP, samples.stop // HOP
    lead = min(first, _MARGIN)
    hints = np.pad(hints, ((0, 1), (0, 0), (0, 0)), "edge")[first - lead : last + 1 + _MARGIN]

    def work(stretch: tuple[slice, slice]) -> tuple[Array, Array, Array]:
        frames, kept = range(first - lead, first - lead + len(hints))[stretch[0]], stretch[1]
        spectra = [
            stft.transform(own, stft.sine(SIZE), HOP, frames.start, frames.stop) for own in waves
        ]
        powers = np.stack([band_powers(own) for own in spectra], 1)
        weights, activity, doubt = run(
            "finisher", powers=powers, hints=hints[stretch[0]], others=others_of(sources)
        )
        made = np.stack(
            [weigh(own, weights[:, k], EDGES)[:, kept] for k, own in enumerate(spectra)], 1
        )
        error = np.exp(doubt) * powers[..., 0].sum(2) * (2 / SIZE)
        return made, expit(activity[kept]), error[kept]

    made, activity, error = zip(
        *each_of(work, stretches(len(hints), _STRETCH, _MARGIN)), strict=True
    )
    kept = slice(lead, lead + last - first)
    spectra = np.concatenate(made, 2).reshape(2 * sources, len(hints), -1)[:, lead : kept.stop + 1]
    both = stft.istft(spectra.transpose(2, 0, 1), SIZE, len(samples), HOP, stft.sine)
    return Finished(
        both[:, :sources], both[:, sources:], np.vstack(activity)[kept], np.vstack(error)[kept]
    )
