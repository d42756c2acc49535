"""What the benchmarks share: the data folder, its yardsticks, timing and tables."""

import importlib
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import TypeVar

import numpy as np

T = TypeVar("T")

SHARED = Path(os.environ.get("BSS_SHARED", Path(__file__).resolve().parents[2] / "shared"))
DATA = SHARED / "data"


def yardstick(name: str) -> ModuleType:
    """Import a scoring or rendering script that comes with the data."""
    if not DATA.is_dir():
        sys.exit(f"No benchmark data in {SHARED}; point BSS_SHARED at it.")
    sys.path.append(str(SHARED / "tools"))
    return importlib.import_module(name)


def timed(call: Callable[[], T], repeats: int = 1) -> tuple[T, float]:
    """Return a call's result and its shortest time in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, min(times)


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    texts = (f"{cell:.2f}" if isinstance(cell, float | np.floating) else cell for cell in cells)
    print("|", " | ".join(map(str, texts)), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def run_parts(*parts: Callable[[], None]) -> None:
    """Run the parts that the command line names, or else all, each under its docstring."""
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"\n{part.__doc__}")
            part()
