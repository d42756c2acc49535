"""Separation of 16-bit instantaneous mixes, beside scikit-learn's FastICA."""

import warnings
from collections.abc import Iterable

import numpy as np
import soundfile as sf
from common import DATA, header, row, timed, yardstick
from scipy.optimize import linear_sum_assignment

import bss

RATE = 16000
TALKERS = sorted(path.stem for path in (DATA / "sources").glob("talker-*"))


def load(names: Iterable[str], seconds: float, skip: float = 0) -> np.ndarray:
    """Return (samples, sources), each of unit variance."""
    stretch = {"frames": int(seconds * RATE), "start": int(skip * RATE)}
    sources = np.column_stack(
        [sf.read(DATA / "sources" / f"{n}.flac", **stretch)[0] for n in names]
    )
    return sources / sources.std(axis=0)


def matrix_mix(
    sources: np.ndarray, microphones: int, rng: np.random.Generator, snr: float | None = None
) -> np.ndarray:
    """Mix by a random matrix, add sensor noise and round to 16 bits."""
    shape = (microphones, sources.shape[1])
    mix = sources @ (rng.uniform(0.2, 0.8, shape) + 0.7 * np.eye(*shape)).T
    if snr is not None:
        mix += rng.normal(0, mix.std() * 10 ** (-snr / 20), mix.shape)
    return (np.round(mix * 0.9 / np.abs(mix).max() * 32768) / 32768).astype(np.float32)


def mean_sdr(sources: np.ndarray, estimates: np.ndarray) -> float:
    """BSS Eval SDR under the best pairing. A source with no output of its own scores 0 dB."""
    table = yardstick("scenes").sdr_matrix(sources, estimates)
    return table[linear_sum_assignment(-table)].sum() / sources.shape[1]


def main() -> None:
    from sklearn.decomposition import FastICA

    warnings.simplefilter("ignore")
    names = "bss dB", "scikit-learn dB", "Lead dB", "Median lead dB", "Best matrix dB", "bss s"
    header("Sources", "Microphones", "SNR", *names)
    cases = [(n, n, None) for n in (2, 3, 4, 8)] + [(2, 2, 30), (2, 2, 10), (4, 4, 20), (2, 6, 20)]
    for count, microphones, snr in cases:
        scores, times = [], []
        for seed in range(5 if snr else 20):
            rng = np.random.default_rng(seed)
            sources = load(rng.choice(TALKERS, count, replace=False), 10, rng.uniform(0, 20))
            mix = matrix_mix(sources, microphones, rng, snr)
            ours, seconds = timed(lambda mix=mix: bss.separate(mix, RATE).sources)
            theirs = FastICA(count, random_state=seed).fit_transform(mix.astype(float))
            # The ceiling for any method: least squares, knowing the sources.
            best = mix @ np.linalg.lstsq(mix.astype(float), sources)[0]
            # Both separators remove the offset from zero, so it is not scored.
            centred = [x - x.mean(axis=0, dtype=float) for x in (sources, ours, theirs, best)]
            scores.append([mean_sdr(centred[0], outputs) for outputs in centred[1:]])
            times.append(seconds)
        own, peer, ceiling = np.transpose(scores)
        lead = own - peer
        figures = own.mean(), peer.mean(), lead.mean(), np.median(lead), ceiling.mean()
        row(count, microphones, snr or "none", *figures, np.median(times))


if __name__ == "__main__":
    main()
