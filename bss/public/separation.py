"""`bss.separate`, whose result can be drawn, saved as a page and played in a notebook."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from bss.dsp.signal import Progress
from bss.dsp.tracks import Track
from bss.separation import pipeline, result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bss.views.page import Sheet


@dataclass(frozen=True)
class Separation(result.Separation):
    """Separated audio and its report. In a notebook it shows the verdict and players."""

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
    found = pipeline.separate(
        audio, rate, sources, method, iterations, window, dereverb, progress=progress
    )
    channel = min(output.microphone for output in found.outputs) - 1
    return Separation(**vars(found), mixture=np.asarray(audio)[:, [channel]])


separate.__doc__ = pipeline.separate.__doc__
