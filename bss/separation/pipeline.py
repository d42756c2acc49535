"""From a recording to its sources: screen, choose a method, separate, judge."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from numbers import Integral

import numpy as np

from bss.errors import BssError
from bss.kernels.threads import serial_blas
from bss.prepare.coverage import Coverage
from bss.prepare.recording import Recording, prepare
from bss.separation.long import fitting, gaps
from bss.separation.long.learning import SAMPLE_SECONDS
from bss.separation.long.playback import Stretch, play
from bss.separation.long.scan import scan
from bss.separation.matrix import fit as matrix
from bss.separation.matrix.choice import fit_if_instantaneous
from bss.separation.placement import MOST_SOURCES, nearest_microphones, own_microphones
from bss.separation.result import Output, Report
from bss.separation.room import clip
from bss.separation.room.clip import Plan
from bss.separation.verdict import active_share, for_gaps, for_matrix, judge
from bss.signal.base import Progress, Signal, part

METHODS = ("auto", *matrix.METHODS, *clip.METHODS)
MOST_ITERATIONS = 10_000
WINDOWS = (0.004, 4.0)  # seconds
CLIP_SECONDS = 30  # longer recordings are separated from a sample,
CLIP_VALUES = 1 << 23  # and so are those with more samples times channels than this

# Relative times per sample and channel, which keep progress even.
_SCANNING, _STREAMING, _MASKING, _SEARCHING = 1, 4, 30, 75
_SCREENED = 0.08  # the share of the work that screening takes
_ENVELOPE_RATE = 20  # Hz


def check_plan(plan: Plan) -> None:
    """Refuse options that no recording could satisfy."""
    if plan.method not in METHODS:
        raise BssError(f"There is no method {plan.method!r}; choose one of {', '.join(METHODS)}.")
    for name, most in (("sources", MOST_SOURCES), ("iterations", MOST_ITERATIONS)):
        value = getattr(plan, name)
        if value is not None and not (isinstance(value, Integral) and 1 <= int(value) <= most):
            raise BssError(
                f"The number of {name} is {value}; give a whole number from 1 to {most}."
            )
    if plan.window is not None and not WINDOWS[0] <= plan.window <= WINDOWS[1]:
        raise BssError(
            f"The window is {plan.window:g}; give seconds, from {WINDOWS[0]} to {WINDOWS[1]:g}."
        )


def _check_fit(plan: Plan, channels: int, seconds: float) -> None:
    """Refuse options that this recording cannot satisfy."""
    if plan.window is not None and plan.window > seconds / 4:
        raise BssError(
            f"A window of {plan.window:g} s is too long for {seconds:.3g} s of audio; "
            f"give one of at most {seconds / 4:.2g} s, or none."
        )
    if (plan.sources or 0) > channels and plan.method not in ("auto", "cluster"):
        raise BssError(
            f"The {plan.method} method cannot find {plan.sources} sources with {channels} "
            "usable microphones; ask for fewer, or leave the method on auto."
        )


@dataclass(frozen=True)
class _Fit:
    method: str
    fitted: fitting.Fitted
    streaming: float  # the share of the work that is done when streaming starts
    one_matrix: matrix.MatrixFit | None = None
    runs: gaps.Coverage | None = None  # if some channels have gaps


def _by_matrix(
    signal: Signal, sample: np.ndarray, rate: int, fit: matrix.MatrixFit, plan: Plan, done: float
) -> _Fit:
    levels = fit.mixing**2
    fit = replace(fit, microphones=own_microphones(levels) or fit.microphones)
    whole = Stretch(signal.shape[0], lambda: lambda start, stop: fit.apply(signal[start:stop]))
    verdict = for_matrix(judge(fit.apply(sample), sample, rate), fit, plan.sources is None)
    return _Fit(fit.method, fitting.Fitted([whole], levels, fit.microphones, verdict), done, fit)


def _fit(signal: Signal, rate: int, plan: Plan, progress: Progress | None) -> _Fit:
    """Choose a method and fit it: to all of a clip, or to samples of a long recording."""
    length, channels = signal.shape
    _check_fit(plan, channels, length / rate)
    if (plan.sources or 0) > channels:
        plan = replace(plan, method="cluster")
    stream = length * (_MASKING if plan.method == "cluster" else _STREAMING)

    def search(seconds: float) -> float:
        return _SEARCHING * seconds * math.sqrt(rate * min(rate, clip.RATE))

    found, scanned = None, 0.0
    if length > CLIP_SECONDS * rate or length * channels > CLIP_VALUES:
        scanned = _SCANNING / (
            _SCANNING + (stream + search(min(SAMPLE_SECONDS, length / rate))) / length
        )
        found = scan(signal, rate, part(progress, 0, scanned))
    if plan.method in ("auto", *matrix.METHODS):
        sample = fitting.overview(signal, rate, found) if found else signal[0:length]
        named = partial(matrix.fit_matrix, method=plan.method)
        solve = fit_if_instantaneous if plan.method == "auto" else named
        if fit := solve(sample, rate, sources=plan.sources, iterations=plan.iterations):
            return _by_matrix(signal, sample, rate, fit, plan, scanned)
        plan = replace(plan, method="room")
        del sample
    if found:
        fitted_at = scanned

        def pace(seconds: float) -> Progress:
            nonlocal fitted_at
            fitted_at += (1 - scanned) * search(seconds) / (search(seconds) + stream)
            return part(progress, scanned, fitted_at)

        return _Fit(plan.method, fitting.fit_room(signal, rate, found, plan, pace), fitted_at)

    audio = signal[0:length]
    estimate = clip.separate_clip(audio, rate, plan, part(progress, 0, 0.95))

    def render(start: int, stop: int) -> np.ndarray:
        return estimate.sources[start:stop]

    verdict = judge(estimate.sources, audio, rate)
    whole = [Stretch(length, lambda: render)]
    return _Fit(
        plan.method, fitting.Fitted(whole, estimate.levels, estimate.microphones, verdict), 0.95
    )


def _fit_around_gaps(screened: Recording, rate: int, plan: Plan, progress: Progress | None) -> _Fit:
    """Fit where every channel was working, and carry the result over to the rest."""
    signal = screened.signal
    runs = gaps.Coverage(screened.coverage.edges, screened.coverage.present)
    if not 2 * rate <= runs.offsets[-1] < signal.shape[0]:
        return _fit(signal, rate, plan, progress)
    try:
        fit = _fit(gaps.Covered(signal, runs), rate, plan, progress)
    except BssError:  # the options may yet suit the whole recording
        return _fit(signal, rate, plan, progress)
    found, missing = fit.fitted, np.logical_or.reduce(~runs.present)
    if fit.one_matrix and _may_be_panned(fit.one_matrix.mixing, missing, plan.sources):
        return _fit(signal, rate, plan, None)
    stretches = gaps.bridged(signal, rate, runs, found.stretches, found.microphones)
    close = len(set(found.microphones)) > 1  # people mute their own microphones while they listen
    verdict = for_gaps(found.verdict, 0 if close else runs.share_with_fewer(len(found.microphones)))
    return replace(fit, fitted=replace(found, stretches=stretches, verdict=verdict), runs=runs)


def _may_be_panned(mixing: np.ndarray, missing: np.ndarray, sources: int | None) -> bool:
    """Say whether channels could be silent only because a source is panned away from them."""
    away = np.abs(mixing[missing]).min(0) < 0.01 * np.abs(mixing).max(0)
    return bool(away.any()) or mixing.shape[1] < (sources or len(mixing))


def _describe_changes(seconds: list[int]) -> str:
    times = ", ".join(str(timedelta(seconds=each)) for each in seconds[:5])
    more = f" and {len(seconds) - 5} more" if len(seconds) > 5 else ""
    return f"Someone moved, or a new sound began, near {times}{more}; check the files there."


def _envelope(block: np.ndarray, size: int) -> np.ndarray:
    """Return each column's mean square in runs of `size` samples."""
    runs = block[: len(block) // size * size].T.reshape(block.shape[1], -1, size)
    return np.einsum("kfs,kfs->fk", runs, runs, dtype=float) / size


@serial_blas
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
    title: str = "the recording",
    coverage: Coverage | None = None,
    recorders: Sequence[int] | None = None,
    progress: Progress | None = None,
) -> tuple[Report, list[int]]:
    """Separate a recording of any length, passing float32 (samples, columns) blocks to `write`.

    Returns the report and the columns that hold its outputs. `names[c]` is what messages call
    channel c, and `recorders[c]` its file. The other options are those of `bss.separate`.
    """
    plan = Plan(method, sources, iterations, window, dereverb)
    check_plan(plan)
    screened = prepare(
        signal,
        rate,
        names,
        title=title,
        coverage=coverage,
        align_echoes=False,
        least_channels=2,
        progress=part(progress, 0, _SCREENED),
    )
    progress = part(progress, _SCREENED, 1)
    fit = _fit_around_gaps(screened, rate, plan, progress)
    found, length = fit.fitted, signal.shape[0]
    count, size = len(found.microphones), max(1, round(rate / _ENVELOPE_RATE))
    width = max(count, screened.signal.shape[1])
    streaming, done, energy, envelopes = part(progress, fit.streaming, 1), 0, np.zeros(count), []
    for block in play(found.stretches, rate, width):
        write(block)
        envelopes.append(_envelope(block, size))
        energy += envelopes[-1].sum(0) * size
        energy += np.square(block[len(envelopes[-1]) * size :], dtype=float).sum(0)
        done += len(block)
        streaming(done / length)

    order = np.argsort(-energy, kind="stable").tolist()
    active = active_share(np.sqrt(np.concatenate(envelopes)), _ENVELOPE_RATE)
    owners = [recorders[channel] if recorders else 0 for channel in screened.kept]
    nearest, notes = nearest_microphones(found.levels, owners), screened.notes
    if found.changes:
        places = map(fit.runs.restored, found.changes) if fit.runs else found.changes
        notes += (_describe_changes([round(place / rate) for place in places]),)
    outputs = tuple(
        Output(
            level_db=float(10 * np.log10(energy[k] / length + 1e-300)),
            active=float(active[k]),
            nearest_microphone=screened.kept[nearest[k]] + 1,
            microphone=screened.kept[found.microphones[k]] + 1,
        )
        for k in order
    )
    mixing = fit.one_matrix.mixing[:, order] if fit.one_matrix else None
    converged = fit.one_matrix.converged if fit.one_matrix else None
    return Report(fit.method, found.verdict, outputs, notes, mixing, converged), order
