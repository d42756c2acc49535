"""From a prepared recording to its sources: fit, render, rate."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bss.kernels.threads import serial_blas
from bss.prepare.recording import Recording
from bss.separation import fitting, fixed, leaks, rendering
from bss.separation.band import hop_at
from bss.separation.capture import Capture
from bss.separation.fixed import Fixed
from bss.separation.options import CLASSIC_METHODS, MATRIX_METHODS, Options
from bss.separation.result import Block, Output, Report
from bss.separation.scene import Scene
from bss.separation.talkers.microphones import nearest
from bss.separation.tally import Tally
from bss.separation.verdict import Signs, Verdict, rate_fixed, rate_scene
from bss.signal.base import Progress, part

Array = np.ndarray
PREPARED, FITTED = 0.05, 0.25  # about the shares of the work that preparing and then fitting take
_MONO = "With one microphone, overlapping speech is parted less well than with two."


@dataclass(frozen=True)
class Fitted:
    """A model of a recording, with the sources that are wanted of it."""

    capture: Capture
    model: Scene | Fixed
    options: Options

    @property
    def method(self) -> str:
        if isinstance(self.model, Fixed):
            return self.model.matrix.method if self.model.matrix else self.options.method
        channels = len(self.capture.channels)
        crowded = (self.options.sources or 0) > channels or self.options.method == "cluster"
        return "voice" if channels == 1 else "cluster" if crowded else "room"

    @property
    def wanted(self) -> list[int]:
        """The model's source for each output. If fewer were asked for, they are the loudest."""
        levels = self.model.levels
        loudness = levels[range(len(levels)), self.model.microphones]
        loudness = np.where(loudness, loudness, levels.max(1))  # its microphone was not running
        return sorted(np.argsort(-loudness, kind="stable")[: self.options.sources].tolist())

    def blocks(self, microphones: Sequence[int] | None = None) -> Iterator[Block]:
        """Render the wanted sources, each at a channel of the recording, and the background."""
        at, wanted = microphones or self.model.microphones, self.wanted
        if isinstance(self.model, Fixed):
            blocks = fixed.render(self.capture, self.model, at)
        else:
            blocks = rendering.render(self.capture, self.model, self.options, at)
        unwanted = [k for k in range(len(at)) if k not in wanted and at[k] == min(at)]
        for block in blocks:
            if len(wanted) < len(at):
                block.audio[:, -1] += block.audio[:, unwanted].sum(1)
                block = Block(
                    block.audio[:, [*wanted, -1]], block.activity[:, wanted], block.error[:, wanted]
                )
            if self.options.keep_background:
                block.audio[:, -1] = 0
            yield block

    def on_timeline(self, blocks: Iterable[Array], microphones: Sequence[int]) -> Iterator[Array]:
        """Undo the delay of each column's microphone, and end where the input does."""
        recording = self.capture.recording
        lags, left = [recording.lags[m] for m in microphones], recording.length
        held = np.zeros((0, len(lags)), np.float32)
        for block in blocks:
            if any(lags):
                block = np.concatenate([held, block])
                count = max(0, len(block) - max(lags))
                held, block = (
                    block[count:],
                    np.stack([block[n : n + count, k] for k, n in enumerate(lags)], 1),
                )
            if left and len(block):
                yield block[:left]
            left = max(0, left - len(block))

    def following(self, recording: Recording) -> "Fitted":
        """Return the same sources, in another recording by the same microphones."""
        capture = replace(
            Capture.of(recording, gains=self.capture.all_gains), channels=self.capture.channels
        )
        model = (
            self.model
            if isinstance(self.model, Fixed)
            else fitting.follow(capture, self.model, self.options)
        )
        return Fitted(capture, model, self.options)


def fit(recording: Recording, options: Options, progress: Progress | None = None) -> Fitted:
    """Fit one matrix if that explains the recording or is asked for, and otherwise a scene."""
    length, channels = recording.signal.shape
    options.check_against(channels, length / recording.rate)
    capture, method = Capture.of(recording, part(progress, 0, 0.1)), options.method
    model: Scene | Fixed | None = None
    fits_a_matrix = 1 < channels >= (options.sources or 0) and not options.turns
    if method in MATRIX_METHODS or (method == "auto" and fits_a_matrix):
        model = fixed.by_matrix(capture, options)
    elif method in CLASSIC_METHODS:
        sources = options.sources or len(fitting.fit(capture, Options()).talkers)
        model = fixed.by_bin(capture, options, sources)
    return Fitted(capture, model or fitting.fit(capture, options, part(progress, 0.1, 1)), options)


def signs_of(fitted: Fitted, tally: Tally) -> Signs:
    """Return what a scene, once rendered, says of itself."""
    scene, recording = fitted.model, fitted.capture.recording
    assert isinstance(scene, Scene)
    energy, error, background = (each + 1e-300 for each in tally.totals())
    worst = np.argmin(energy / error)
    return Signs(
        sdr=float(10 * np.log10(energy[worst] / error[worst])),
        snr=float(10 * np.log10(energy[worst] / background[worst])),
        certainty=scene.certainty,
        overlap=scene.overlap,
        sources=len(scene.talkers),
        channels=len(fitted.capture.channels),
        seconds=recording.length / recording.rate,
        gaps=fitted.capture.gaps,
        fewer=not scene.talkers.counts[:, 1].all(),
    )


def rate(fitted: Fitted, tally: Tally) -> Verdict:
    model, capture = fitted.model, fitted.capture
    if isinstance(model, Scene):
        return rate_scene(signs_of(fitted, tally))
    outputs = model.separate(model.sample, model.microphones, np.ones(model.sample.shape[1], bool))
    crosstalk = leaks.measure(outputs, capture.recording.rate)
    return rate_fixed(
        crosstalk, model.matrix, not fitted.options.sources, capture.gaps * model.follows_gaps
    )


def report_on(fitted: Fitted, tally: Tally) -> tuple[Report, list[int]]:
    """Return the report, and the column of the rendering that holds each of its outputs."""
    model, recording, wanted = fitted.model, fitted.capture.recording, fitted.wanted
    energy = tally.totals()[0]
    order, outputs = np.argsort(-energy, kind="stable").tolist(), []
    closest = nearest(model.levels) if isinstance(model, Scene) else model.levels.argmax(1)
    names = list(fitted.options.turns or ())
    for column in order:
        source = wanted[column]
        microphone = model.microphones[source]
        turns = tally.turns(column, recording.lags[microphone], recording.length)
        outputs.append(
            Output(
                level_db=float(10 * np.log10(energy[column] / recording.length + 1e-300)),
                active=sum(end - start for start, end in turns) * recording.rate / recording.length,
                nearest_microphone=recording.kept[closest[source]] + 1,
                microphone=recording.kept[microphone] + 1,
                turns=turns,
                name=names[source] if names else None,
            )
        )
    matrix = model.matrix if isinstance(model, Fixed) else None
    report = Report(
        method=fitted.method,
        verdict=rate(fitted, tally),
        outputs=tuple(outputs),
        notes=recording.notes + (_MONO,) * (len(recording.kept) == 1),
        mixing=matrix.mixing[:, order] if matrix else None,
        converged=matrix.converged if matrix else None,
    )
    return report, order


@serial_blas
def separate_stream(
    recording: Recording,
    options: Options,
    write: Callable[[Array], object],
    progress: Progress | None = None,
) -> tuple[Report, list[int], Fitted]:
    """Separate a recording of any length, passing float32 (samples, columns) blocks to `write`.

    Returns the report, the columns that hold its outputs, and the fit. The last column is the
    background.
    """
    fitted = fit(recording, options, part(progress, 0, FITTED))
    tally, done = Tally(hop_at(recording.rate), recording.rate), 0
    microphones = [fitted.model.microphones[source] for source in fitted.wanted]
    background = min(fitted.model.microphones)
    for block in fitted.on_timeline(tally.watch(fitted.blocks()), [*microphones, background]):
        write(block)
        done += len(block)
        part(progress, FITTED, 1)(done / recording.length)
    return *report_on(fitted, tally), fitted
