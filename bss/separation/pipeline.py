"""From a recording to its sources: screen, choose a method, separate, judge."""

from collections.abc import Callable, Sequence

import numpy as np

from bss.dsp.signal import Progress, Signal
from bss.errors import BssError
from bss.separation import choice, matrix, room
from bss.separation.result import Output, Report, Separation, Verdict
from bss.separation.screening import screen

METHODS = ("auto", *matrix.METHODS, "room", "auxiva", "ilrma", "cluster")


def separate_stream(
    signal: Signal,
    rate: int,
    write: Callable[[np.ndarray], object],
    *,
    sources: int | None = None,
    method: str = "auto",
    iterations: int | None = None,
    window: float | None = None,
    dereverb: bool = False,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
) -> tuple[Report, list[int]]:
    if method not in METHODS:
        raise BssError(f"There is no method {method!r}; choose one of {', '.join(METHODS)}.")
    screened = screen(signal, rate, names)
    audio = screened.signal[0 : signal.shape[0]]
    if method == "auto":
        method = "fastica" if choice.one_matrix_explains(audio, rate) else "room"
    mixing = converged = None
    if method in matrix.METHODS:
        fit = matrix.fit_matrix(audio, rate, sources=sources, method=method, iterations=iterations)
        out, mixing, converged = fit.apply(audio), fit.mixing, fit.converged
    else:
        out = room.separate(audio, rate, sources or audio.shape[1])
    write(out)
    levels = 10 * np.log10(np.mean(np.square(out, dtype=float), 0) + 1e-300)
    order = np.argsort(-levels).tolist()
    outputs = tuple(Output(float(levels[k]), 1.0, 1, screened.kept[0] + 1) for k in order)
    verdict = Verdict("partial", "The result has not been judged.", "Listen to it.")
    return Report(method, verdict, outputs, tuple(screened.notes), mixing, converged), order


def separate(
    audio: np.ndarray,
    rate: int,
    sources: int | None = None,
    method: str = "auto",
    iterations: int | None = None,
    window: float | None = None,
    dereverb: bool = False,
    *,
    progress: Progress | None = None,
) -> Separation:
    blocks: list[np.ndarray] = []
    report, columns = separate_stream(
        np.asarray(audio), rate, blocks.append, sources=sources, method=method,
        iterations=iterations, window=window, dereverb=dereverb, progress=progress,
    )
    return Separation(**vars(report), sources=np.concatenate(blocks)[:, columns], rate=rate)
