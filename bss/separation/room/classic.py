"""AuxIVA (Ono, 2011) and ILRMA (Kitamura and others, 2016): one demixing matrix for each bin."""

import numpy as np

from bss.kernels import linalg
from bss.separation.room.iss import spherical_weights, steer
from bss.separation.room.nmf import LowRank
from bss.separation.room.variances import normalise

METHODS = ("auxiva", "ilrma")
SWEEPS = 50


def demix(x: np.ndarray, method: str, sweeps: int) -> np.ndarray:
    """Return as many sources as the tiled spectra x have channels, each at an arbitrary scale."""
    y = linalg.whiten(x)
    power = normalise(y)
    # From a random start ILRMA often settles with its bins out of order, so AuxIVA leads it in.
    lead_in = sweeps if method == "auxiva" else 2 * sweeps // 5
    model = spherical_weights
    for sweep in range(sweeps):
        if sweep == lead_in:
            model = LowRank(power)
        steer(y, model(power), power)
    return y
