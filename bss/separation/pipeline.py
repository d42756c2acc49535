"""From a recording to its sources: screen, choose a method, separate, judge."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np

from bss.dsp.signal import Progress, Signal, part
from bss.errors import BssError
from bss.separation import clip, matrix
from bss.separation.choice import one_matrix_explains
from bss.separation.clip import Plan
from bss.separation.placement import MOST_SOURCES, Estimate, own_microphones
from bss.separation.result import Output, Report, Separation
from bss.separation.screening import screen
from bss.separation.verdict import active_share, judge

METHODS = ("auto", *matrix.METHODS, *clip.METHODS)
MOST_ITERATIONS = 10_000
WINDOWS = (0.004, 4.0)  # seconds


def check_plan(plan: Plan) -> None:
    """Refuse options that no recording could satisfy."""
    if plan.method not in METHODS:
        raise BssError(f"There is no method {plan.method!r}; choose one of {', '.join(METHODS)}.")
    for name, most in (("sources", MOST_SOURCES), ("iterations", MOST_ITERATIONS)):
        value = getattr(plan, name)
        if value is not None and not (isinstance(value, Integral) and 1 <= value <= most):
            raise BssError(
                f"The number of {name} is {value}; give a whole number from 1 to {most}."
            )
    if plan.window is not None and not WINDOWS[0] <= plan.window <= WINDOWS[1]:
        raise BssError(
            f"The window is {plan.window:g}; give seconds, from {WINDOWS[0]} to {WINDOWS[1]:g}."
        )


def _settle(plan: Plan, audio: np.ndarray, rate: int) -> Plan:
    """Return the plan with a method that suits this audio, or refuse the one it has."""
    channels, seconds = audio.shape[1], len(audio) / rate
    if plan.window is not None and plan.window > seconds / 4:
        raise BssError(
            f"A window of {plan.window:g} s is too long for {seconds:.3g} s of audio; "
            f"give one of at most {seconds / 4:.2g} s, or none."
        )
    if (plan.sources or 0) > channels:
        if plan.method not in ("auto", "cluster"):
            raise BssError(
                f"The {plan.method} method cannot find {plan.sources} sources with {channels} "
                "usable microphones; ask for fewer, or leave the method on auto."
            )
        return replace(plan, method="cluster")
    if plan.method == "auto":
        return replace(plan, method="fastica" if one_matrix_explains(audio, rate) else "room")
    return plan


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
    """Separate a recording of any length, passing float32 (samples, columns) blocks to `write`.

    Returns the report and the columns that hold its outputs. `names[c]` is what messages call
    channel c. The other options are those of `separate`.
    """
    plan = Plan(method, sources, iterations, window, dereverb)
    check_plan(plan)
    screened = screen(signal, rate, names)
    audio = screened.signal[0 : signal.shape[0]]
    plan = _settle(plan, audio, rate)
    mixing = converged = None
    if plan.method in matrix.METHODS:
        fit = matrix.fit_matrix(
            audio, rate, sources=sources, method=plan.method, iterations=iterations
        )
        levels = fit.mixing**2
        fit = replace(fit, microphones=own_microphones(levels) or fit.microphones)
        found, mixing, converged = (
            Estimate(fit.apply(audio), levels, fit.microphones),
            fit.mixing,
            fit.converged,
        )
    else:
        found = clip.separate_clip(audio, rate, plan, part(progress, 0, 1))
    write(found.sources)

    power = np.mean(np.square(found.sources, dtype=float), 0)
    order, active = np.argsort(-power, kind="stable").tolist(), active_share(found.sources, rate)
    outputs = tuple(
        Output(
            level_db=float(10 * np.log10(power[k] + 1e-300)),
            active=float(active[k]),
            nearest_microphone=screened.kept[found.levels[:, k].argmax()] + 1,
            microphone=screened.kept[found.microphones[k]] + 1,
        )
        for k in order
    )
    verdict = judge(found.sources, audio, rate)
    mixing = None if mixing is None else mixing[:, order]
    part(progress, 0, 1)(1)
    return Report(plan.method, verdict, outputs, screened.notes, mixing, converged), order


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
    """Separate (samples, channels) audio into its sources, loudest first.

    sources: how many to return; by default, as many as are found, up to one per microphone.
    method: one of METHODS. "auto" uses FastICA if one matrix explains the recording.
    iterations, window: the sweeps of the blind search, and its window in seconds.
    dereverb: return each source without the room's late reverberation.
    Raises BssError, with the cause, for audio that cannot be separated.
    """
    blocks: list[np.ndarray] = []
    report, columns = separate_stream(
        np.asarray(audio),
        rate,
        blocks.append,
        sources=sources,
        method=method,
        iterations=iterations,
        window=window,
        dereverb=dereverb,
        progress=progress,
    )
    return Separation(**vars(report), sources=np.concatenate(blocks)[:, columns], rate=rate)
