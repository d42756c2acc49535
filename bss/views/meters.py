"""Level meters for a running session, on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

import numpy as np
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from bss.devices.keys import keyboard
from bss.devices.session import COLUMN, Session, conduct
from bss.views.terminal import LOG_EVERY, message, printable, say

if TYPE_CHECKING:
    from bss.devices.capture import Summary

FLOOR = -60.0  # dB at the left end of a meter
_FALL = 40.0  # dB a second


def levels(waveforms: np.ndarray) -> np.ndarray:
    """Return each meter's reading in dB below full scale: its peaks, falling back slowly."""
    peaks = 20 * np.log10(np.abs(waveforms).max(1) + 1e-9)
    return (peaks - _FALL * COLUMN * np.arange(len(peaks))[::-1, None]).max(0)


def panel(session: Session, width: int, glyphs: str = "█·") -> Group:
    names = [printable(name)[-24:] for name in session.names]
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
    return Group(*lines, Text(f"  {session.status()}"), Text(f"  {session.keys()}", "dim"))


@contextmanager
def _meters(session: Session) -> Iterator[Callable[[], None]]:
    console = Console(stderr=True)
    glyphs = "#." if console.options.ascii_only else "█·"
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    live.start()
    try:
        yield lambda: live.update(panel(session, console.width, glyphs), refresh=True)
    finally:
        with suppress(OSError):
            live.stop()


def _log(session: Session) -> Callable[[], None]:
    shown = time.monotonic()

    def show() -> None:
        nonlocal shown
        if time.monotonic() - shown >= LOG_EVERY:
            shown = time.monotonic()
            message(session.status())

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


def show_capture(summary: "Summary") -> None:
    say(f"{summary.seconds:.1f} s from {summary.channels} microphones at {summary.rate} Hz.")
    if summary.sources:
        state = "Settled" if summary.settled else "Still settling"
        plural = "s" * (len(summary.sources) > 1)
        say(f"{state}, with sound in source{plural} {', '.join(map(str, summary.sources))}.")
    elif summary.sources is not None:
        say("Nothing was separated: that takes a few seconds of voices on two microphones.")
    say(f"Dropouts: {summary.overflows} in the capture and {summary.gaps} in playback.")
    for line in (*summary.notes, *(f"Wrote {path}" for path in summary.files)):
        say(line)
