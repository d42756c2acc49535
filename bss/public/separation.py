"""`bss.separate`, whose result can be drawn, saved as a page and played in a notebook."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from bss.dsp.signal import Progress, blocks
from bss.dsp.tracks import Track
from bss.separation.pipeline import separate_stream
from bss.separation.result import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bss.views.page import Sheet


@dataclass(frozen=True)
class Separation(Report):
    """Separated audio and its report. In a notebook it shows the verdict and players."""

    sources: np.ndarray  # (samples, sources), loudest first
    rate: int
    mixture: np.ndarray = field(repr=False)  # (samples, 1): the first microphone of any output

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """Draw waveforms and spectrograms of the mixture and the sources, on `figure` if given."""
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
        sources = [Track("", self.sources, k, self.rate) for k in range(len(self.outputs))]
        outputs = list(zip(sources, self.outputs, strict=True))
        return separation_sheet(
            "Separated sources", self.method, self.verdict, self.notes, mixture, outputs, self.rate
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
    progress: Progress | None = None,
) -> Separation:
    """Separate (samples, channels) audio into its sources, loudest first.

    sources: how many to return; by default, as many as are found, up to one per microphone.
    method: as on the command line. "auto" uses FastICA if one matrix explains the recording.
    iterations, window: the sweeps of the blind search, and its window in seconds.
    dereverb: return each source without the room's late reverberation.
    Raises BssError, with the cause, for audio that cannot be separated.
    """
    audio, out, done = np.asarray(audio), np.empty((0, 0), np.float32), 0

    def write(block: np.ndarray) -> None:
        nonlocal out, done
        if not done:
            out = np.empty((len(audio), block.shape[1]), np.float32)
        out[done : done + len(block)] = block
        done += len(block)

    report, columns = separate_stream(
        audio,
        rate,
        write,
        sources=sources,
        method=method,
        iterations=iterations,
        window=window,
        dereverb=dereverb,
        progress=progress,
    )
    for block in blocks(out):
        block[:] = block[:, columns]
    channel = min(output.microphone for output in report.outputs) - 1
    return Separation(**vars(report), sources=out, rate=rate, mixture=audio[:, [channel]])
