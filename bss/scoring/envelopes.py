"""Scoring speech by its envelopes, which a vocoder keeps though it makes a new waveform.

scipy.signal and pystoi are slow to import, so they wait until they are needed.
"""

import warnings

import numpy as np

from bss.signal.tracks import Track

EXCERPT_SECONDS, MOST_EXCERPTS = 30, 10
# Vocoded speech has a tenth to a quarter as much coherence as correlation between its envelopes.
# Speech under noise, other talkers or reverberation has more than a third.
_COHERENT = 1 / 3
_CORRELATED = 0.3  # unrelated talkers' envelopes stay below 0.1


def stoi(reference: np.ndarray, estimate: np.ndarray, rate: int) -> float:
    """Return STOI (Taal and others, 2011) for aligned (samples,), or NaN under 0.4 s of sound."""
    import pystoi

    if len(reference) < 0.4 * rate or not (scale := reference.std(dtype=float)):
        return np.nan
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Not enough STFT frames")
        try:
            other = estimate / (estimate.std(dtype=float) or 1)
            return float(pystoi.stoi(reference / scale, other, rate))
        except RuntimeWarning:
            return np.nan


def envelope_delay(reference: np.ndarray, estimate: np.ndarray, rate: int, most: int) -> int:
    """Return the samples, within ±`most`, by which the estimate's amplitude envelope is late."""
    from scipy import signal

    window = np.hanning(2 * (rate // 100) + 1)
    true, late = (signal.fftconvolve(np.abs(x), window, "same") for x in (reference, estimate))
    match = signal.correlate(late - late.mean(), true - true.mean())
    lags = signal.correlation_lags(len(late), len(true))
    return int(lags[np.where(np.abs(lags) <= most, match, -np.inf).argmax()])


def excerpts(reference: Track, span: tuple[int, int], rate: int) -> list[slice]:
    """Return evenly spread stretches of a span, loudest first, but none 30 dB below that."""
    count = -((span[0] - span[1]) // (EXCERPT_SECONDS * rate))
    edges = np.linspace(*span, count + 1, dtype=int).tolist()
    chosen = [slice(*edges[i : i + 2]) for i in range(0, count, -(-count // MOST_EXCERPTS))]
    powers = np.array([reference.read(each.start, each.stop).var() for each in chosen])
    return [chosen[i] for i in np.argsort(-powers) if powers[i] >= 1e-3 * powers.max()]


def _read(track: Track, excerpt: slice, delay: int = 0) -> np.ndarray:
    return track.read(excerpt.start + delay, excerpt.stop + delay)


def mean_stoi(
    reference: Track, estimate: Track, stretches: list[slice], delay: int, rate: int
) -> float | None:
    """Return the mean STOI over stretches of the reference, for an estimate `delay` late."""
    values = np.array(
        [stoi(_read(reference, s), _read(estimate, s, delay), rate) for s in stretches]
    )
    return float(np.nanmean(values)) if np.isfinite(values).any() else None


def vocoder_delay(
    reference: Track, estimate: Track, stretch: slice, waveform_delay: int, rate: int
) -> int | None:
    """Return the estimate's delay if it has the reference's envelopes but not its waveform.

    Both are measured in each bin of the telephone band, and averaged: the correlation of |X| with
    |Y| over time, and the coherence |sum X Y*|^2 / (sum |X|^2 sum |Y|^2) at `waveform_delay`.
    """
    from scipy import signal

    true, size = _read(reference, stretch), round(0.064 * rate)
    if len(true) < 8 * size or rate < 1000:
        return None
    delay = envelope_delay(true, _read(estimate, stretch), rate, rate)
    waves = [true, *(_read(estimate, stretch, late) for late in (waveform_delay, delay))]
    hertz, _, spectra = signal.stft(waves, rate, nperseg=size)
    x, y, aligned = spectra[:, (hertz > 150) & (hertz < 3400)]
    sizes = (np.abs(each) - np.abs(each).mean(axis=1, keepdims=True) for each in (x, aligned))
    correlation, coherence = np.mean(_cosine(*sizes)), np.mean(np.abs(_cosine(x, y)) ** 2)
    if correlation < _CORRELATED or coherence > _COHERENT * correlation:
        return None
    # An envelope places the sound only to a few milliseconds, and most coded speech is on time.
    return max((0, delay), key=lambda late: stoi(true, _read(estimate, stretch, late), rate))


def _cosine(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return np.vecdot(a, b) / np.where(norms > 0, norms, 1)
