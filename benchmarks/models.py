"""The estimators and LDA beside scikit-learn's: time, and how good the result is."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import soundfile as sf
from common import DATA, geometric_mean, header, row, timed
from instantaneous import RATE, matrix_mix
from scipy.optimize import linear_sum_assignment
from sklearn import datasets, decomposition
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from bss import estimators
from bss.kernels.threads import serial_blas
from bss.models.lda import lda
from bss.signal.stft import stft

READINGS = sorted((DATA / "speech" / "train").rglob("*.flac"))


def speech(first: int, seconds: float) -> np.ndarray:
    parts: list[np.ndarray] = []
    while sum(map(len, parts)) < seconds * RATE:
        parts.append(sf.read(READINGS[first + len(parts)])[0])
    return np.concatenate(parts)[: int(seconds * RATE)]


def sdr(sources: np.ndarray, estimates: np.ndarray) -> float:
    count = sources.shape[1]
    share = np.corrcoef(sources.T, estimates.T)[:count, count:] ** 2
    return np.mean(10 * np.log10(share / (1 - share))[linear_sum_assignment(-share)])


def race(ours: Callable[[], object], theirs: Callable[[], object]) -> tuple:
    """Return both results and both times in ms. Quick calls are repeated, turn by turn.

    The peer is often quicker on one BLAS thread, so it gets the better of both settings.
    """
    times: list[tuple[float, float]] = []
    while (len(times) < 30 and np.sum(times) < 0.4) or len(times) < 2:
        (own, own_time), (peer, peer_time) = timed(ours), timed(theirs)
        with serial_blas:
            times.append((own_time, min(peer_time, timed(theirs)[1])))
    return own, peer, *1000 * np.min(times, axis=0)


def fastica() -> None:
    header("Channels", "Seconds", "bss ms", "scikit-learn ms", "Times", "bss dB", "scikit-learn dB")
    # The first call in a process loads a compiled kernel, which takes a few tenths of a second.
    estimators.FastICA().fit(np.random.default_rng(0).laplace(size=(9000, 2)).astype(np.float32))
    every = []
    for channels in (2, 4, 8):
        for seconds in (10, 30, 120):
            results = []
            for seed in range(3):
                sources = np.column_stack(
                    [speech(50 * k + 15 * seed, seconds) for k in range(channels)]
                )
                mix = matrix_mix(
                    sources / sources.std(axis=0), channels, np.random.default_rng(seed)
                )
                ours = estimators.FastICA(random_state=seed)
                theirs = decomposition.FastICA(random_state=seed, whiten_solver="eigh")
                own, peer, *times = race(*(partial(m.fit_transform, mix) for m in (ours, theirs)))
                results.append([*times, sdr(sources, own), sdr(sources, peer)])
            own_ms, peer_ms, own_db, peer_db = np.mean(results, axis=0)
            row(channels, seconds, own_ms, peer_ms, peer_ms / own_ms, own_db, peer_db)
            every.append((peer_ms / own_ms, own_db, peer_db))
    ratios, own_db, peer_db = np.transpose(every)
    row("All", "", "", "", geometric_mean(ratios), own_db.mean(), peer_db.mean())


def factor_analysis() -> None:
    spectra = stft(speech(0, 201)[:, None], 256, 128)[:, 0, :25000].T
    table = np.ascontiguousarray(np.log(np.abs(spectra) ** 2 + 1e-10), float)
    models = estimators.FactorAnalysis(20), decomposition.FactorAnalysis(20)
    own, peer, own_ms, peer_ms = race(*(partial(model.fit, table) for model in models))
    header("Log spectra", "bss ms", "scikit-learn ms", "Times", "bss nats", "scikit-learn nats")
    scores = (f"{model.score(table):.5f}" for model in (own, peer))
    row("25,000 x 129", own_ms, peer_ms, peer_ms / own_ms, *scores)


def tables() -> Iterator[tuple[str, np.ndarray, np.ndarray, int]]:
    yield "iris", *datasets.load_iris(return_X_y=True), 2
    yield "wine", *datasets.load_wine(return_X_y=True), 3
    yield "digits", *datasets.load_digits(return_X_y=True), 10
    rng = np.random.default_rng(0)
    shapes = {"tall": (100000, 16), "tall, float32": (50000, 100), "wide": (100, 5000)}
    for name, (rows, width) in (shapes | {"large": (1000, 2000)}).items():
        labels = rng.integers(4, size=rows)
        hidden = rng.laplace(size=(rows, 5)) + np.eye(5)[labels]
        noise = rng.normal(size=(rows, width)) * rng.uniform(0.5, 2, width)
        table = hidden @ rng.normal(size=(5, width)) + noise
        yield name, table.astype(np.float32 if "32" in name else float), labels, 5


def exactness() -> None:
    """The least cosine between an axis and the SVD's, where no component stands out."""
    noise = np.random.default_rng(0).normal(size=(2000, 600))
    exact = decomposition.PCA(10, svd_solver="full").fit(noise).components_
    header("Solver on 2000 x 600 noise", "bss", "scikit-learn")
    for solver in ("auto", "covariance_eigh", "arpack", "randomized"):
        fits = (each.PCA(10, svd_solver=solver).fit(noise) for each in (estimators, decomposition))
        row(solver, *(f"{np.abs(np.vecdot(fit.components_, exact)).min():.9f}" for fit in fits))


def shapes() -> None:
    header("Table", "Shape", "Model", "bss ms", "scikit-learn ms", "Times", "Likelihood gain")
    for name, table, labels, count in tables():
        # Its quicker whitening fails on constant columns, and is the slower one on wide tables.
        quick = len(table) > table.shape[1] and table.std(axis=0).all()
        solver = {"whiten_solver": "eigh" if quick else "svd"}
        pairs = {
            "PCA": (estimators.PCA(count), decomposition.PCA(count)),
            "PCA, all components": (estimators.PCA(), decomposition.PCA()),
            "PPCA": (estimators.PPCA(count), decomposition.PCA(count)),
            "FactorAnalysis": (
                estimators.FactorAnalysis(count),
                decomposition.FactorAnalysis(count),
            ),
            "FastICA": (
                estimators.FastICA(count, random_state=0),
                decomposition.FastICA(count, random_state=0, **solver),
            ),
        }
        shape = "{} x {}".format(*table.shape)
        for model, pair in pairs.items():
            *_, own_ms, peer_ms = race(*(partial(one.fit_transform, table) for one in pair))
            gain = ""
            if model == "FactorAnalysis":
                gain = f"{pair[0].score(table) - pair[1].score(table):.4f}"
            row(name, shape, model, own_ms, peer_ms, peer_ms / own_ms, gain)
        peer = LinearDiscriminantAnalysis()
        *_, own_ms, peer_ms = race(partial(lda, table, labels), partial(peer.fit, table, labels))
        row(name, shape, "LDA", own_ms, peer_ms, peer_ms / own_ms, "")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    fastica()
    factor_analysis()
    exactness()
    shapes()
