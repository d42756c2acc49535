"""Judging a separation without references."""

import numpy as np

from bss.separation.result import Verdict


def active_share(sources: np.ndarray, rate: float) -> np.ndarray:
    """Return the share of 50 ms frames in which each source is within 20 dB of its loud ones."""
    size = max(1, round(0.05 * rate))
    frames = sources[: len(sources) // size * size].reshape(-1, size, sources.shape[1])
    power = np.einsum("fsk,fsk->fk", frames, frames, dtype=float)
    loud = np.sum(power**2, 0) / (power.sum(0) + 1e-300)
    return np.mean(power > 0.01 * loud, 0)


def judge(sources: np.ndarray, audio: np.ndarray, rate: int) -> Verdict:
    """Rate (samples, sources) that were separated from (samples, channels) audio."""
    return Verdict("partial", "The result has not been judged.", "Listen to it.")
