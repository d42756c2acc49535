"""`bss.compare` beside mir_eval and fast_bss_eval."""

import warnings
from functools import partial

import fast_bss_eval
import mir_eval
import numpy as np
from common import DATA, header, row, timed, yardstick

import bss
from bss.signal.resample import resample

scenes = yardstick("scenes")
warnings.filterwarnings("ignore", category=FutureWarning)


def talkers(count: int) -> np.ndarray:
    """Return real talkers as a microphone in a real room heard them, (samples, count)."""
    for scene in scenes.load(DATA / "scenes.json"):
        if len(scene.get("sources", [])) == count:
            return scenes.render(scene, DATA)[1]
    raise LookupError(f"No scene has {count} sources.")


def spoil(references: np.ndarray, decibels: float) -> np.ndarray:
    """Return the references in reverse order, with leaks and noise this far down."""
    rng, count = np.random.default_rng(0), references.shape[1]
    leaks = references @ rng.standard_normal((count, count)) / np.sqrt(count)
    noise = references.std() * rng.standard_normal(references.shape)
    return (references + (leaks + noise) * 10 ** (-decibels / 20) / np.sqrt(2))[:, ::-1]


def ratios(comparison) -> np.ndarray:
    return np.array([[score.sdr, score.sir, score.sar] for score in comparison.sources]).T


def speed() -> None:
    header(
        *("sources", "seconds", "bss, ms", "mir_eval, ms", "times", "fast_bss_eval, ms", "times"),
        "largest difference from mir_eval, dB",
    )
    for count in (2, 3, 4):
        references = talkers(count)
        estimates = spoil(references, 15)
        rows = np.ascontiguousarray(references.T), np.ascontiguousarray(estimates.T)
        ours, time = timed(partial(bss.compare, references, estimates), 5)
        theirs, slow = timed(partial(mir_eval.separation.bss_eval_sources, *rows), 2)
        _, fast = timed(partial(fast_bss_eval.bss_eval_sources, *rows), 5)
        error = np.abs(ratios(ours) - theirs[:3]).max()
        seconds = len(references) / scenes.RATE
        peers = 1e3 * slow, slow / time, 1e3 * fast, fast / time
        row(count, seconds, 1e3 * time, *peers, f"{error:.1e}")


def agreement() -> None:
    header("references", "SDR, dB", "difference from scenes.py, dB", "from mir_eval, dB")
    wide = talkers(2)
    narrow = resample(resample(wide, 16000, 8000), 8000, 16000)
    for name, references in {"full band": wide, "half the band empty": narrow}.items():
        for decibels in (0, 40, 80):
            estimates = spoil(references, decibels)
            ours = ratios(bss.compare(references, estimates))
            sdr = scenes.sdr_matrix(references, estimates).max(axis=1)
            theirs = mir_eval.separation.bss_eval_sources(references.T, estimates.T)[:3]
            errors = np.abs(ours[0] - sdr).max(), np.abs(ours - theirs).max()
            row(name, ours[0].mean(), *(f"{error:.1e}" for error in errors))


if __name__ == "__main__":
    speed()
    agreement()
