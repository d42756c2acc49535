"""Running a recording through the separators of its stretches, a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bss.separation.long.imitation import REACH
from bss.signal.base import Signal

Array = np.ndarray
Render = Callable[[int, int], Array]
"""Returns float32 (samples, columns) outputs from one sample to another."""

FADE = 0.05  # seconds
_BLOCK_VALUES = 1 << 21  # samples times channels
_BLOCK_SECONDS = (6, 40)


@dataclass(frozen=True)
class Stretch:
    """A run of samples, and how to separate it and a fade's length after it."""

    stop: int
    prepare: Callable[[], Render]  # called when its turn comes, so that few are in memory


def filtered(signal: Signal, rate: int, separator: Callable[[Array], Array]) -> Render:
    """Return the rendering by a separator, which is given the context that it needs."""
    reach = round(REACH * rate)

    def render(start: int, stop: int) -> Array:
        first = max(0, start - reach)
        return separator(signal[first : stop + reach])[start - first : stop - first]

    return render


def play(stretches: Sequence[Stretch], rate: int, width: int) -> Iterator[Array]:
    """Yield consecutive blocks of outputs, each faded in over the end of the one before.

    width: about how many channels the work holds at once.
    """
    fade, length = max(1, round(FADE * rate)), stretches[-1].stop
    most = round(rate * np.clip(_BLOCK_VALUES / (rate * width), *_BLOCK_SECONDS))
    ramp = ((np.arange(fade, dtype=np.float32) + 0.5) / fade)[:, None]
    start, tail = 0, None
    for stretch in stretches:
        render = stretch.prepare()
        while start < stretch.stop:
            stop = stretch.stop if stretch.stop - start < 1.2 * most else start + most
            block = render(start, min(stop + fade, length))
            if tail is not None:
                tail += ramp[: len(tail)] * (block[: len(tail)] - tail)
                block = np.concatenate([tail, block[len(tail) :]])
            yield block[: stop - start]
            start, tail = stop, block[stop - start :].copy()
