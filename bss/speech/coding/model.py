"""The articulator model: everything that is learnt from speech, as plain arrays."""

import hashlib
from collections.abc import Mapping
from functools import cached_property, lru_cache

import numpy as np

from bss.errors import BssError
from bss.speech.coding.contour import GRIDS, JUMPS
from bss.speech.coding.entropy import TOTAL, cumulative, lengths
from bss.speech.coding.factors import MOST_FRAMES, USUAL_FRAMES, Basis, basis_of
from bss.speech.coding.mixture import CONTEXT, FACTORS, SCORE_ROWS, SIZE, TOP, mixture_of
from bss.speech.coding.network import Network
from bss.speech.coding.refine import BLOCK_INPUTS, FACTOR_INPUTS
from bss.speech.coding.schema import Schema, fits, network_schema
from bss.speech.vocoder.frames import WIDTH

SCHEMA: Schema = {
    "predictor": ("i1", ("classes", CONTEXT, SIZE)),
    "predictor_scale": ("<f4", ("classes", CONTEXT)),
    "axes": ("i1", ("classes", FACTORS, SIZE)),
    "spread": ("i1", ("classes", FACTORS)),
    "class_counts": ("<i4", ("classes", "classes")),
    "score_counts": ("<i4", (SCORE_ROWS, 2 * TOP + 1)),
    "pitch_counts": ("<i4", (len(GRIDS), "classes+1", JUMPS)),
    "mean": ("<f4", (WIDTH,)),
    "lags": ("<f2", (MOST_FRAMES, WIDTH, WIDTH)),
    "unique": ("<f4", (WIDTH,)),
    "spectrum": ("i1", (USUAL_FRAMES * WIDTH,)),
    **network_schema("selector", SIZE + 2 * WIDTH + 1, 3, "classes"),
    **network_schema("block_refiner", BLOCK_INPUTS, 3, SIZE),
    **network_schema("factor_refiner", FACTOR_INPUTS, 3, SIZE),
}


class Model:
    """Checked arrays (docs/format.md), and what coding derives from them."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        counts = (array for name, array in arrays.items() if name.endswith("_counts"))
        if not (
            fits(arrays, SCHEMA)
            and all(each.min() > 0 and np.all(each.sum(-1, np.int64) == TOTAL) for each in counts)
            and arrays["unique"].min() > 0
        ):
            raise BssError("The arrays are not those of an articulator model; train it again.")
        self.arrays = arrays
        self.mixture = mixture_of(arrays)
        self.pitch_tables = cumulative(arrays["pitch_counts"])  # the last row is for any class
        self.selector = Network.of(arrays, "selector", 3)
        self.block_refiner = Network.of(arrays, "block_refiner", 3)
        self.factor_refiner = Network.of(arrays, "factor_refiner", 3)
        self.basis = lru_cache(8)(self._basis)

    @cached_property
    def identity(self) -> str:
        """Eight hexadecimal digits that name the model in the files it codes."""
        digest = hashlib.sha256()
        for name in sorted(self.arrays):
            digest.update(self.arrays[name].tobytes())
        return digest.hexdigest()[:8]

    @cached_property
    def pitch_bits(self) -> np.ndarray:
        """The cost of each jump in pitch, (grids, classes + 1, JUMPS)."""
        return lengths(self.pitch_tables)

    def _basis(self, frames: int, factors: int) -> Basis:
        """Return the axes for blocks of `frames` frames with `factors` scores."""
        mean, lags, unique = (self.arrays[name] for name in ("mean", "lags", "unique"))
        return basis_of(mean, lags, unique, frames, factors)

    def as_pca(self) -> "Model":
        """Return the model with principal components in place of its long blocks' factors."""
        return Model({**self.arrays, "unique": np.ones(WIDTH, "<f4")})
