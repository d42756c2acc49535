"""`bss.compare`, whose result can be drawn, saved as a page and played in a notebook."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bss import metrics
from bss.dsp.signal import Signal
from bss.dsp.tracks import Track
from bss.views.overlay import Overlay, overlay

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
