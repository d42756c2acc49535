"""Single key presses from the terminal."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

Keys = Callable[[], list[str]]
"""Returns the keys pressed since the last call, without waiting: characters, "left" or "right"."""

_ARROWS = {"\x1b[D": "left", "\x1bOD": "left", "\xe0K": "left", "\x00K": "left"}
_ARROWS |= {"\x1b[C": "right", "\x1bOC": "right", "\xe0M": "right", "\x00M": "right"}
_KEY = re.compile("\x1b[\\[O][0-9;]*.|[\x00\xe0].|.")


def _named(typed: str) -> list[str]:
    return [_ARROWS.get(key, key.lower()) for key in _KEY.findall(typed)]


if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def keyboard() -> Iterator[Keys]:
        """Yield the keys of the console."""

        def pressed() -> list[str]:
            typed = ""
            while msvcrt.kbhit():
                typed += msvcrt.getwch()
                typed += msvcrt.getwch() if typed[-1] in "\x00\xe0" else ""
            return _named(typed)

        yield pressed

else:
    import select
    import termios
    import tty

    def _in_front() -> bool:
        """A background job would be suspended for touching the terminal."""
        try:
            return os.tcgetpgrp(0) == os.getpgrp()
        except OSError:  # not our controlling terminal, so no job control applies
            return os.isatty(0)

    @contextmanager
    def keyboard() -> Iterator[Keys]:
        """Yield the keys of the terminal on stdin, unechoed. With no terminal there are none."""
        if not _in_front():
            yield list
            return

        def pressed() -> list[str]:
            if not _in_front() or not select.select([0], [], [], 0)[0]:
                return []
            return _named(os.read(0, 256).decode(errors="ignore"))

        settings = termios.tcgetattr(0)
        try:
            tty.setcbreak(0, termios.TCSANOW)
            yield pressed
        finally:
            with suppress(termios.error):  # the terminal may be gone
                termios.tcsetattr(0, termios.TCSAFLUSH, settings)
