"""The command line: each module parses, calls and prints."""

import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from glob import glob

# isort: off
from bss.cli.app import app as commands
from bss.cli.caches import house_caches

# Each module registers its commands, and `bss --help` lists them in this order.
from bss.cli import demo, separate, debleed, batch, mix, compare, live, play, devices  # noqa: F401
from bss.cli import analyze, codec, sweep, words  # noqa: F401


def run(arguments: Sequence[str] | None = None) -> None:
    """Run one command line, ending in SystemExit."""
    commands(arguments, prog_name="bss")


def expand_wildcards(arguments: Sequence[str]) -> list[str]:
    """Expand `~`, `*` and `?`, which Windows leaves to each program.

    Typer would expand brackets too, and so read `take1.wav` for `take[1].wav`.
    """
    expanded = []
    for argument in map(os.path.expanduser, arguments):
        wild = "*" in argument or "?" in argument
        names = glob(argument.replace("[", "[[]"), recursive=True) if wild else []  # noqa: PTH207
        expanded += sorted(names) or [argument]
    return expanded


def main() -> None:
    """The `bss` program."""
    # Being told to stop, or losing the terminal, cleans up as Ctrl-C does; `nohup` still holds.
    for stop in signal.Signals:
        named = stop.name in ("SIGTERM", "SIGHUP", "SIGBREAK")
        if named and signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it warns of building its font list
    house_caches()
    run(expand_wildcards(sys.argv[1:]) if sys.platform == "win32" else None)
