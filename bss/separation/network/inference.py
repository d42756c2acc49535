"""Running the shipped networks on onnxruntime."""

from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Any

import numpy as np


@cache
def _session(name: str) -> Any:
    import onnxruntime  # slow to import, and one matrix does not need it

    options = onnxruntime.SessionOptions()
    # Callers spread the work over our own threads, which a fork does not break.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it keeps a plan, and its memory, for every length
    options.log_severity_level = 3
    model = (files(__package__) / f"{name}.onnx").read_bytes()
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def run(name: str, **inputs: np.ndarray) -> list[np.ndarray]:
    """Return the outputs of a network. `training/networks.py` defines them and the inputs."""
    feeds = {key: np.ascontiguousarray(value, np.float32) for key, value in inputs.items()}
    return list(_session(name).run(None, feeds))


def stretches(frames: int, most: int, margin: int) -> list[tuple[slice, slice]]:
    """Split frames into an even number of stretches for the threads to share.

    Each comes as the frames to run, with a margin on both sides, and those of them to keep.
    """
    count = 2 * -(-frames // (2 * most)) if frames > 8 * margin else 1
    edges = [frames * part // count for part in range(count + 1)]
    return [
        (
            slice(start - min(start, margin), stop + margin),
            slice(min(start, margin), min(start, margin) + stop - start),
        )
        for start, stop in pairwise(edges)
    ]


def input_shape(name: str, key: str) -> list[int]:
    return next(each.shape for each in _session(name).get_inputs() if each.name == key)
