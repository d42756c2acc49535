"""The command line: each module parses, calls and prints."""

import io
import pkgutil
import signal
import sys
from collections.abc import Sequence
from importlib import import_module


def run(arguments: Sequence[str] | None = None) -> None:
    """Run one command line, ending in SystemExit. Each module here registers its own commands."""
    from bss.cli.app import app

    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    app(arguments, prog_name="bss")


def main() -> None:
    """The `bss` program."""
    # Being told to stop, or losing the terminal, cleans up as Ctrl-C does; `nohup` still holds.
    for stop in signal.Signals:
        if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    run()
