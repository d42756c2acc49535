"""How loud a clean signal is over time, and when it sounds."""

import numpy as np

from bss.signal.base import Signal

_FRAME = 0.01  # seconds
_QUIETEST = 3e-3  # of the usual power: 25 dB below it
_PAUSE = 0.3  # seconds; a shorter silence is part of the speech, as in NIST's evaluations


def frame_power(signal: Signal, step: int) -> np.ndarray:
    """Return the mean square of each run of `step` samples, with zeros to fill the last one."""
    length, channels = signal.shape
    power, frames = np.empty(-(-length // step)), max(1, (1 << 18) // (step * channels))
    for first in range(0, len(power), frames):
        audio = signal[first * step : (first + frames) * step]
        if missing := -len(audio) % step:
            audio = np.pad(audio, ((0, missing), (0, 0)))
        runs = audio.reshape(-1, step * channels).astype(float)
        power[first : first + frames] = np.vecdot(runs, runs) / (step * channels)
    return power


def activity(signal: Signal, rate: int) -> tuple[np.ndarray, float]:
    """Return when a signal sounds, as (start, stop) rows in samples, and its power at those times.

    A frame of power p sounds if it is near enough to the usual power, sum(p^2) / sum(p), which no
    amount of silence changes.
    """
    step = max(1, round(_FRAME * rate))
    power = frame_power(signal, step)
    loud = np.flatnonzero(power * power.sum() > _QUIETEST * np.sum(power**2))
    if not len(loud):
        return np.empty((0, 2), int), 0.0
    pauses = np.flatnonzero((np.diff(loud) - 1) * step >= _PAUSE * rate)
    frames = np.column_stack([loud[np.append(0, pauses + 1)], loud[np.append(pauses, -1)] + 1])
    spans = np.minimum(frames * step, signal.shape[0])
    energy = step * sum(power[start:stop].sum() for start, stop in frames)
    return spans, float(energy / np.diff(spans).sum())
