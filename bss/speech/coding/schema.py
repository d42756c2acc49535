"""Checking that the arrays of a model are what its version promises."""

from collections.abc import Mapping

import numpy as np

Schema = Mapping[str, tuple[str, tuple[int | str, ...]]]
"""Each array's type and shape. A name in a shape is a size of the model's choice; "n+1" is too."""

WIDEST = 2048  # a matrix any wider would make each frame's work take too much memory
LARGEST = 1e4  # no trained value comes near this, and no sum of such values overflows


def fits(arrays: Mapping[str, np.ndarray], schema: Schema) -> bool:
    """Whether exactly these arrays are there, with these types and shapes, and sane values."""
    if set(arrays) != set(schema):
        return False
    chosen: dict[str, int] = {}
    for name, (kind, shape) in schema.items():
        array = arrays[name]
        if array.dtype != np.dtype(kind) or array.ndim != len(shape) or not array.size:
            return False
        for size, wanted in zip(array.shape, shape, strict=True):
            if isinstance(wanted, str):
                more = wanted.endswith("+1")
                wanted = chosen.setdefault(wanted.removesuffix("+1"), size - more) + more
            if size != wanted or (array.ndim > 1 and size > WIDEST):
                return False
        if array.dtype.kind == "f" and not np.abs(array.astype(np.float32)).max() <= LARGEST:
            return False
    return True


def network_schema(name: str, inputs: int | str, depth: int, outputs: int | str) -> Schema:
    """Return the schema of a network of `depth` layers, with hidden sizes of any choice."""
    sizes = [inputs, *(f"{name} layer {i}" for i in range(1, depth)), outputs]
    rows = [f"{size}+1" if isinstance(size, str) else size + 1 for size in sizes]
    return {f"{name}{i}": ("<f2", (rows[i], sizes[i + 1])) for i in range(depth)}
