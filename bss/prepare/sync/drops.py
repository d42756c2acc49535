"""Finding the moment at which a recorder dropped samples."""

import numpy as np

from bss.prepare.correlation import Mono, correlate
from bss.prepare.sync.windows import HALF, RATE

_BLOCK_SECONDS = 16


def moment_of_drop(
    first: Mono,
    other: Mono,
    pattern: np.ndarray,
    between: tuple[float, float],
    lag: float,
    size: float,
    drift: float,
) -> float:
    """Return the time in the first recording up to which a lag holds before it changes by `size`.

    That is where the running sum of how much better the old lag predicts the first recorder than
    the new one is largest (Page's cumulative sum).

    pattern: the correlation around the lag, which serves as the filter from one to the other.
    between: the times within which to look. `lag` is that at the earlier.
    """
    missing = max(-size, 0)
    start, stop = between[0], between[1] - missing
    moment, best, total = start, 0.0, 0.0
    for time in np.arange(start, stop, _BLOCK_SECONDS).tolist():
        count = int(min(_BLOCK_SECONDS, stop - time) * RATE) + 1
        fits = []
        for now, step in ((time, 0), (time + missing, size)):
            there = now + lag + step + drift * (now - start) - HALF / RATE
            predicted = correlate(pattern, other.whitened(there, count + 2 * HALF, RATE, drift))
            fits.append(predicted * first.whitened(now, count, RATE))
        lead = total + np.cumsum(fits[0] - fits[1], dtype=float)
        if lead.max() > best:
            moment, best = time + int(lead.argmax()) / RATE, lead.max()
        total = lead[-1]
    return float(moment)
