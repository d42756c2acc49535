"""Taking back an output that a search made of echoes, misled by the joins in a sample."""

import numpy as np

from bss.separation.long.imitation import rms
from bss.separation.long.sample import Sample
from bss.separation.placement import Estimate
from bss.separation.room import counting
from bss.signal.stft import stft, window_size

Array = np.ndarray
_WINDOW = 0.096  # seconds
_SETTLING = 0.5  # seconds on either side of a join
_FAINT_DB = -15.0  # louder outputs are never in doubt
_OWN_DB = 2.6  # of novelty; when in doubt an output is kept


def settled_envelopes(sources: Array, sample: Sample) -> Array:
    """Return the band envelopes of what was separated from a sample, away from its joins."""
    size = window_size(_WINDOW, sample.rate)
    spectra = stft(sources / rms(sources), size, size // 2)
    times = np.arange(spectra.shape[2])[:, None] * (size // 2)
    settled = np.abs(times - sample.joins).min(1) > _SETTLING * sample.rate
    return counting.envelopes(np.abs(spectra[..., settled]) ** 2, size / sample.rate)


def without_echoes(estimate: Estimate, sample: Sample) -> Estimate:
    """Add each faint output that has no envelope of its own, away from joins, to its source."""
    sources = estimate.sources
    bands = settled_envelopes(sources, sample)
    level, kept = counting.relative_levels(bands), list(range(sources.shape[1]))
    for k in np.argsort(level)[: np.count_nonzero(level < _FAINT_DB)].tolist():
        others = [other for other in kept if other != k]
        if counting.novelty(bands[:, [k]], bands[:, others])[0][0] < _OWN_DB:
            alone = [counting.novelty(bands[:, [k]], bands[:, [other]])[0][0] for other in others]
            source = others[int(np.argmin(alone))]
            sources = sources.copy()
            if estimate.microphones[source] == estimate.microphones[k]:
                sources[:, source] += sources[:, k]
            kept = others
    microphones = tuple(estimate.microphones[k] for k in kept)
    return Estimate(sources[:, kept], estimate.levels[:, kept], microphones)
