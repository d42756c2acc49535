"""A window of scrolling waveforms for a running session."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Polygon

from bss.devices.session import HISTORY, Session
from bss.errors import BssError
from bss.views.status import Display, display


class Waves:
    """Draws a lane for each meter into a figure. All share one scale, which follows the peaks."""

    def __init__(self, figure: Any) -> None:
        self._figure, self._scale = figure, 1e-3
        self._names: list[str] = []
        self._background = None
        figure.canvas.mpl_connect("draw_event", self._keep_background)

    def _keep_background(self, _: object) -> None:
        self._background = self._figure.canvas.copy_from_bbox(self._figure.bbox)

    def _lay_out(self, names: list[str]) -> None:
        self._figure.clear()
        self._names, self._axes = names, self._figure.add_subplot()
        axes = self._axes
        axes.set(xlim=(-HISTORY, 0), ylim=(len(names) - 0.5, -0.5), xlabel="seconds")
        axes.set_yticks(range(len(names)), names)
        axes.tick_params(left=False)
        axes.spines[["left", "top", "right"]].set_visible(False)
        self._shapes = [axes.add_patch(Polygon([[0, 0]], lw=0.5, animated=True)) for _ in names]
        self._marker = axes.axhspan(0, 1, color="gold", alpha=0.2, linewidth=0, animated=True)
        # The layout keeps room for the text that the title has now.
        self._title = axes.set_title(
            "two\nlines", loc="left", parse_math=False, fontsize=10, animated=True
        )
        self._figure.canvas.draw()

    def draw(self, shown: Display) -> None:
        """Redraw only what moves: drawing the axes too would hold up the audio thread."""
        if shown.names != self._names:
            self._lay_out(shown.names)
        canvas, session = self._figure.canvas, shown.metered
        waves = session.waveforms()
        self._scale = max(0.98 * self._scale, np.abs(waves).max(), 1e-3)
        times = np.linspace(-HISTORY, 0, len(waves))
        canvas.restore_region(self._background)
        if session.listening is not None:
            self._marker.set_y(session.listening - 0.5)
            self._axes.draw_artist(self._marker)
        for lane, shape in enumerate(self._shapes):
            low, high = lane - 0.48 * waves[:, :, lane].T / self._scale
            shape.set_xy(np.c_[np.r_[times, times[::-1]], np.r_[low, high[::-1]]])
            shape.set_color(f"C{lane - shown.mixtures}" if lane >= shown.mixtures else "0.45")
            self._axes.draw_artist(shape)
        self._title.set_text("\n".join(shown.status))
        self._axes.draw_artist(self._title)
        canvas.blit(self._figure.bbox)
        canvas.flush_events()


@contextmanager
def window(session: Session) -> Iterator[Callable[[], None]]:
    """Open the window and yield what refreshes it. It takes keys, and closing it stops."""
    with plt.rc_context({"toolbar": "none"}):
        figure = plt.figure("bss live", (9, 1 + 0.9 * session.meters), layout="constrained")
    try:
        if not figure.canvas.required_interactive_framework:
            raise BssError(
                "--plot cannot open a window; run it on a desktop with Tk or Qt for Python "
                "installed (`pip install PySide6`), or leave it out."
            )
        waves = Waves(figure)
        canvas: Any = figure.canvas
        canvas.mpl_disconnect(canvas.manager.key_press_handler_id)
        canvas.mpl_connect("key_press_event", lambda event: session.press(event.key or ""))
        canvas.mpl_connect("close_event", lambda _: session.stop())
        plt.show(block=False)
        waves.draw(display(session))
        yield lambda: None if session.stopping else waves.draw(display(session))
    finally:
        plt.close(figure)
