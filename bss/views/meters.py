"""Level meters for a running session, on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from bss.devices.keys import keyboard
from bss.devices.session import COLUMN, Session, conduct
from bss.views.status import Display, display
from bss.views.terminal import LOG_EVERY, message, printable

FLOOR = -60.0  # dB at the left end of a meter
_FALL = 40.0  # dB a second


def levels(waveforms: np.ndarray) -> np.ndarray:
    """Return each meter's reading in dB below full scale: its peaks, falling back slowly."""
    peaks = 20 * np.log10(np.abs(waveforms).max(1) + 1e-9)
    return (peaks - _FALL * COLUMN * np.arange(len(peaks))[::-1, None]).max(0)


def panel(shown: Display, width: int, glyphs: str = "█·") -> Group:
    """Return a meter on each line, and under them the status and the keys."""
    session, names = shown.metered, [printable(name)[-24:] for name in shown.names]
    column = max(map(len, names))
    length = max(4, min(50, width - column - 13))
    lines = []
    for index, (name, level) in enumerate(zip(names, levels(session.waveforms()), strict=True)):
        lit, heard = round(length * np.clip(1 - level / FLOOR, 0, 1)), index == session.listening
        colour = "red" if level > -1 else "yellow" if level > -6 else "green"
        lines.append(
            Text.assemble(
                (f"{'>' if heard else ' '} {name:{column}} ", "bold" if heard else ""),
                (glyphs[0] * lit, colour),
                (glyphs[1] * (length - lit), "dim"),
                f" {round(level):3} dB" if level > FLOOR else "",
            )
        )
    status = [Text(f"  {printable(line)}") for line in shown.status]
    return Group(*lines, *status, Text(f"  {shown.keys}", "dim"))


@contextmanager
def _meters(session: Session) -> Iterator[Callable[[], None]]:
    console = Console(stderr=True)
    glyphs = "#." if console.options.ascii_only else "█·"
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    live.start()
    try:
        yield lambda: live.update(panel(display(session), console.width, glyphs), refresh=True)
    finally:
        with suppress(OSError):
            live.stop()


def _log(session: Session) -> Callable[[], None]:
    shown = time.monotonic()

    def show() -> None:
        nonlocal shown
        if time.monotonic() - shown >= LOG_EVERY:
            shown = time.monotonic()
            message("   ".join(display(session).status))

    return show


def watch(session: Session, *others: Callable[[], None]) -> None:
    """Run a session under meters and keys, or with no terminal under a line now and then."""
    with ExitStack() as stack:
        pressed = stack.enter_context(keyboard())
        draw = stack.enter_context(_meters(session)) if sys.stderr.isatty() else _log(session)

        def look() -> None:
            with suppress(OSError):  # losing the terminal must not lose the take
                for key in pressed():
                    session.press(key)
                draw()
            for other in others:
                other()

        conduct(session, look)
