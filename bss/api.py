"""The maths joined to the views, for Python users. The views load only when something is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from bss.errors import BssError
from bss.kernels.threads import serial_blas
from bss.limits import checked_rate
from bss.prepare.recording import prepare
from bss.scoring import metrics
from bss.separation.options import Options, Turns
from bss.separation.pipeline import PREPARED, separate_stream
from bss.separation.result import Report
from bss.separation.takes import Takes
from bss.signal.base import Progress, Signal, blocks, part
from bss.signal.tracks import Track
from bss.views.overlay import Overlay, overlay

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bss.codec import AnyModel
    from bss.views.page import Sheet

SHOWN = 30  # seconds of coded speech, past which single blocks could not be made out


@dataclass(frozen=True)
class Separation(Report):
    """Separated audio and its report. In a notebook it shows the verdict and players."""

    sources: np.ndarray  # (samples, sources), loudest first
    background: np.ndarray  # (samples,): what belongs to no source
    rate: int
    mixture: np.ndarray = field(repr=False)  # (samples, 1): the first microphone of any output
    _takes: Takes = field(repr=False, compare=False)

    def images(self) -> np.ndarray:
        """Return each source at every channel of the input: (sources, samples, microphones).

        It reads the array that was separated again, so leave that as it was.
        """
        return self._takes.images()

    def apply(self, other_take: np.ndarray, rate: int) -> np.ndarray:
        """Return (samples, sources) of another take by the same microphones, in the same order."""
        return self._takes.apply(np.asarray(other_take), checked_rate(rate))

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """Draw the mixture, the sources, their turns and the background, on `figure` if given."""
        from bss.views.figures import separation_figure

        return separation_figure(self._sheet(), figure)

    def html(self) -> str:
        """Return the page that `bss separate --report` writes."""
        from bss.views.page import page

        return page(self._sheet())

    def _repr_html_(self) -> str:
        from bss.views.page import players

        return players(self._sheet())

    def _sheet(self) -> "Sheet":
        from bss.views.sheets import separation_sheet

        name = f"microphone {min(output.microphone for output in self.outputs)}"
        mixture = Track(name, self.mixture, 0, self.rate)
        sources = [
            (Track(f"sources[:, {k}]", self.sources, k, self.rate), output)
            for k, output in enumerate(self.outputs)
        ]
        background = Track("background", self.background[:, None], 0, self.rate)
        return separation_sheet(
            "Separated sources",
            self.method,
            self.verdict,
            self.notes,
            mixture,
            sources,
            background if self.background.any() else None,
            self.rate,
        )


def separate(
    audio: np.ndarray,
    rate: int,
    sources: int | None = None,
    method: str = "auto",
    iterations: int | None = None,
    window: float | None = None,
    dereverb: bool = False,
    *,
    keep_background: bool = False,
    turns: Turns | None = None,
    progress: Progress | None = None,
) -> Separation:
    """Separate (samples, channels) audio into its sources, loudest first. Mono may be (samples,).

    sources: how many to return; by default, as many as are found.
    method: as on the command line. "auto" uses FastICA if one matrix explains the recording.
    iterations, window: the sweeps of the blind search, and its window in seconds.
    dereverb: return each source without the room's late reverberation.
    keep_background: leave the background in the sources.
    turns: who speaks when, if you know: each talker's name with their (start, end) seconds.
    Raises BssError, with the cause, for audio that cannot be separated.
    """
    options = Options(sources, method, iterations, window, dereverb, keep_background, turns)
    audio, out, done = np.asarray(audio), np.empty((0, 0), np.float32), 0
    recording = prepare(audio, checked_rate(rate), progress=part(progress, 0, PREPARED))

    def write(block: np.ndarray) -> None:
        nonlocal out, done
        if not done:
            out = np.empty((block.shape[1], len(audio)), np.float32).T
        out[done : done + len(block)] = block
        done += len(block)

    report, columns, fitted = separate_stream(
        recording, options, write, part(progress, PREPARED, 1)
    )
    for block in blocks(out):
        block[:, :-1] = block[:, columns]
    channel = min(output.microphone for output in report.outputs) - 1
    return Separation(
        **vars(report),
        sources=out[:, :-1],
        background=out[:, -1],
        rate=recording.rate,
        mixture=audio.reshape(len(audio), -1)[:, [channel]],
        _takes=Takes(audio, fitted, columns),
    )


class Comparison(metrics.Comparison):
    """The scores. To draw and play, it refers to the arrays that were compared, without a copy."""

    # Not a field, so that `dataclasses.asdict` gives what `bss compare --json` prints.
    _tracks: tuple[list[Track], list[Track], Track | None]

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """Draw what `bss compare --plot` does, on `figure` if one is given."""
        from bss.views.figures import comparison_figure

        return comparison_figure(self._overlay(), figure)

    def html(self) -> str:
        """Return the page that `bss compare --html` writes."""
        from bss.views.page import page
        from bss.views.sheets import comparison_sheet

        return page(comparison_sheet(self._overlay()))

    def _repr_html_(self) -> str | None:
        from bss.views.page import players
        from bss.views.sheets import comparison_sheet

        return players(comparison_sheet(self._overlay())) if self.rate else None

    def _overlay(self) -> Overlay:
        return overlay(self, *self._tracks)


def compare(
    references: Signal | Sequence[np.ndarray],
    estimates: Signal | Sequence[np.ndarray],
    rate: int | None = None,
    *,
    mixture: Signal | None = None,
    estimate_rate: int | None = None,
) -> Comparison:
    """Pair estimates with references for the best mean SDR, and score them.

    references, estimates: (samples, sources), or a list with one recording for each source.
    rate: of the references and the mixture; needed to draw, to play, and with `estimate_rate`.
    mixture: improvements are over its first channel.
    """
    tracks = metrics.as_tracks(references, estimates, rate, mixture, estimate_rate)
    comparison = Comparison(**vars(metrics.compare_tracks(*tracks)))
    comparison._tracks = tracks
    return comparison


@serial_blas
def plot_codec(
    audio: Signal,
    rate: float,
    data: bytes,
    *,
    model: "AnyModel" = None,
    figure: "Figure | None" = None,
) -> "Figure":
    """Draw a recording against what `bss.encode` made of it, as `bss encode --plot` does."""
    from bss import codec
    from bss.files.models import shipped_model
    from bss.speech.coding.stream import unpack
    from bss.speech.vocoder.frames import RATE
    from bss.speech.vocoder.mono import mono, mono_length
    from bss.views.codec_figure import codec_figure

    audio, container = audio[:][:, None] if len(audio.shape) == 1 else audio, unpack(bytes(data))
    if mono_length(audio, rate) != container.samples:
        raise BssError(
            f"The coded speech lasts {container.samples / RATE:g} s and the recording "
            f"{audio.shape[0] / rate:g} s; give the recording that was encoded, and its rate."
        )
    model = model or shipped_model(container.model)
    original = _start(mono(audio, rate), SHOWN * RATE)
    sounds = np.column_stack(
        [original, _start(codec.decode_blocks(data, model=model), SHOWN * RATE)]
    )
    try:
        values, origin = codec.read_articulation(data, model=model), "As they were sent"
    except BssError:  # it has decoded, so all it lacks is a fixed number of factors
        values = codec.articulate(original, RATE, model=model)
        origin = "Measured on the original, since this mode sends other values"
    shapes = codec.factor_shapes(values.scores.shape[1], values.block, model=model)
    scores = values.scores[: int(np.ceil(SHOWN / values.block))] / shapes.deviations

    seconds = container.samples / RATE
    facts = f"{seconds:.1f} s in {len(data):,} bytes, which is {8 * len(data) / seconds:.0f} b/s"
    facts += f"; the first {SHOWN} s are shown" * (seconds > SHOWN)
    return codec_figure(sounds, scores, values.block, shapes.spectra, (facts, origin), figure)


def _start(pieces: Iterator[np.ndarray], samples: int) -> np.ndarray:
    """Return the part that is shown, without making the rest."""
    held: list[np.ndarray] = []
    while sum(map(len, held)) < samples and (piece := next(pieces, None)) is not None:
        held.append(piece)
    return np.concatenate(held)[:samples]
