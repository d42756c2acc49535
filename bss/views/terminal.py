"""Tables and reports on stdout; messages and progress on stderr.

Text is shown as it is: neither Rich markup nor a terminal's control codes in it take effect.
"""

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

LOG_EVERY = 5.0  # seconds between lines of progress where there is no terminal to draw a bar on

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"([-+]?[\d.]+( ?[^\s(]+)?|-|)")


def printable(text: str) -> str:
    """Spell out control codes, and bytes of a file name that are not text."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1].replace("udc", "x"), text)


def say(text: str = "") -> None:
    """Print a line of a report on stdout."""
    print(printable(text))


def message(text: str) -> None:
    """Print a sentence on stderr."""
    print(printable(text), file=sys.stderr, flush=True)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table on stdout. Floats get one decimal, None a dash, and numbers line up right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[_cell(value) for value in row] for row in rows]
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(columns):
        numeric = all(_NUMBER.fullmatch(row[index]) for row in cells)
        grid.add_column(Text(_cell(name)), justify="right" if numeric else "left", overflow="fold")
    for row in cells:
        grid.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 1000).print(grid)


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.1f}" if isinstance(value, float) else printable(str(value))


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that shows the share done, from 0 to 1, and the time left."""
    if not sys.stderr.isatty():
        yield _progress_lines(label)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
    from rich.progress import TimeRemainingColumn as TimeLeft

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True, soft_wrap=True)
    with Progress(
        *columns, TimeLeft(), "left", console=console, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(printable(label), total=1)
        yield lambda share: bar.update(task, completed=share)


def _progress_lines(label: str) -> Callable[[float], None]:
    start = shown = time.monotonic()

    def show(share: float) -> None:
        nonlocal shown
        now = time.monotonic()
        if now - shown >= LOG_EVERY and 0.01 <= share < 1:
            shown = now
            left = timedelta(seconds=round((now - start) * (1 - share) / share))
            message(f"{label}: {share:.0%}, {left} left")

    return show
