"""Writing a trained network as a small ONNX file."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

import bss.separation.network
from bss.separation.live.spatial import AHEAD
from bss.separation.network.features import BLENDS, EDGES, LISTENER_EDGES
from training.networks import Judge

SHIPPED = Path(bss.separation.network.__file__).parent
_BYTES_FROM = 12_000  # weights in a tensor; smaller ones are kept in half precision


class _Some(nn.Module):
    """A network with only its first outputs."""

    def __init__(self, network: nn.Module, outputs: int) -> None:
        super().__init__()
        self.network, self.outputs = network, outputs

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = self.network(*inputs)
        return outputs[: self.outputs] if isinstance(outputs, tuple) else outputs


def _shrink(model: onnx.ModelProto) -> None:
    """Store weights as bytes or halves, with the nodes that restore them on loading."""
    nodes = []
    for tensor in list(model.graph.initializer):
        values, name = numpy_helper.to_array(tensor), tensor.name
        if values.dtype != np.float32 or values.size < 256:
            continue
        model.graph.initializer.remove(tensor)
        stored = {f"{name}.stored": values.astype(np.float16)}
        whole = f"{name}.whole" if values.size >= _BYTES_FROM else name
        nodes.append(helper.make_node("Cast", [*stored], [whole], to=onnx.TensorProto.FLOAT))
        if whole != name:
            axes = {2: 0, 3: 2}.get(values.ndim, (1, 2, 3))
            scale = np.abs(values).max(axes, keepdims=True) / 127 + 1e-12
            stored = {
                f"{name}.stored": np.round(values / scale).astype("i1"),
                f"{name}.scale": scale,
            }
            nodes.append(helper.make_node("Mul", [whole, f"{name}.scale"], [name]))
        model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in stored.items())
    nodes += model.graph.node
    del model.graph.node[:]
    model.graph.node.extend(nodes)


def write(
    name: str, network: nn.Module, inputs: dict[str, tuple[int | str, ...]], outputs: int
) -> None:
    """Write SHIPPED/NAME.onnx. In the inputs' shapes, a name stands for a size that varies."""
    sizes = {"frames": 16, "sources": 2, "groups": 3, "rows": 2 * (len(EDGES) - 1) // 8}
    examples = tuple(torch.rand([sizes.get(n, n) for n in shape]) for shape in inputs.values())
    axes = {k: {i: n for i, n in enumerate(v) if isinstance(n, str)} for k, v in inputs.items()}
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the newer exporter unrolls a GRU
        torch.onnx.export(
            _Some(network, outputs).eval(), examples, file, input_names=[*inputs],
            dynamic_axes=axes, opset_version=17, dynamo=False,
        )  # fmt: skip
    model = onnx.load_from_string(file.getvalue())
    _shrink(model)
    onnx.save(model, SHIPPED / f"{name}.onnx")


def _finisher_inputs(powers: int) -> dict[str, tuple[int | str, ...]]:
    return {
        "powers": ("frames", "sources", len(EDGES) - 1, powers),
        "hints": ("frames", "sources", 3),
        "others": ("sources", "sources"),
    }


def export(name: str, objective: Callable[[], nn.Module], checkpoint: Path) -> None:
    trained = objective()
    trained.load_state_dict(torch.load(checkpoint, "cpu"))
    network = trained.network
    if name == "listener":
        write(name, network, {"bands": (1, "frames", len(LISTENER_EDGES) - 1)}, 2)
    elif name == "finisher":
        write(name, network, _finisher_inputs(len(BLENDS)), 3)
    else:
        states = {"states": (len(network.blocks), "rows", network.norm.weight.numel())}
        write(name, network, _finisher_inputs(len(BLENDS) + AHEAD) | states, 4)


def write_judge(network: Judge) -> None:
    pairs, unary = network.pair.in_features, network.own[0].in_features
    write("judge", network, {"pairs": ("groups", "groups", pairs), "unary": ("groups", unary)}, 2)


def write_classifier(name: str, network: nn.Sequential) -> None:
    write(name, network, {"signs": (network[0].in_features,)}, 1)
