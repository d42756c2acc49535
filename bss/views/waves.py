"""A window of scrolling waveforms for a running session."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Polygon

from bss.devices.session import HISTORY, Session
from bss.errors import BssError


class Waves:
    """Draws a lane for each meter into a figure. All share one scale, which follows the peaks."""

    def __init__(self, figure: Any, session: Session) -> None:
        self._figure, self._session, self._scale = figure, session, 1e-3
        self._axes = axes = figure.add_subplot()
        lanes = len(session.names)
        axes.set(xlim=(-HISTORY, 0), ylim=(lanes - 0.5, -0.5), xlabel="seconds")
        axes.set_yticks(range(lanes), session.names)
        axes.tick_params(left=False)
        axes.spines[["left", "top", "right"]].set_visible(False)
        colours = [
            f"C{int(n[-1]) - 1}" if n.startswith("source") else "0.45" for n in session.names
        ]
        self._shapes = [
            axes.add_patch(Polygon([[0, 0]], color=colour, linewidth=0.5, animated=True))
            for colour in colours
        ]
        self._marker = axes.axhspan(0, 1, color="gold", alpha=0.2, linewidth=0, animated=True)
        self._title = axes.set_title(" ", loc="left", fontsize=10, animated=True)
        self._background = None
        figure.canvas.mpl_connect("draw_event", self._keep_background)

    def _keep_background(self, _: object) -> None:
        self._background = self._figure.canvas.copy_from_bbox(self._figure.bbox)

    def draw(self) -> None:
        """Redraw only what moves: drawing the axes too would hold up the audio thread."""
        canvas, session = self._figure.canvas, self._session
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
            self._axes.draw_artist(shape)
        self._title.set_text(session.status())
        self._axes.draw_artist(self._title)
        canvas.blit(self._figure.bbox)
        canvas.flush_events()


@contextmanager
def window(session: Session) -> Iterator[Callable[[], None]]:
    """Open the window and yield what refreshes it. It takes keys, and closing it stops."""
    with plt.rc_context({"toolbar": "none"}):
        figure = plt.figure("bss live", (9, 1 + 0.9 * len(session.names)), layout="constrained")
    try:
        if not figure.canvas.required_interactive_framework:
            raise BssError(
                "--plot cannot open a window; run it on a desktop with Tk or Qt for Python "
                "installed (`pip install PySide6`), or leave it out."
            )
        waves = Waves(figure, session)
        canvas: Any = figure.canvas
        canvas.mpl_disconnect(canvas.manager.key_press_handler_id)
        canvas.mpl_connect("key_press_event", lambda event: session.press(event.key or ""))
        canvas.mpl_connect("close_event", lambda _: session.press("q"))
        plt.show(block=False)
        canvas.draw()
        canvas.flush_events()
        yield lambda: None if session.stopping else waves.draw()
    finally:
        plt.close(figure)
