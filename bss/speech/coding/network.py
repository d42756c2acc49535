"""Small rectifier networks, and their training."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bss.kernels.jit import kernel
from bss.models.moments import moments
from bss.models.pca import pca_of_moments

LossGradient = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""The gradient of a loss by the outputs, given the outputs and the rows that they are for."""

_BATCH = 256


@dataclass(frozen=True)
class Network:
    """Each layer is float32 (inputs + 1, outputs), with the bias last. The last is linear."""

    layers: tuple[np.ndarray, ...]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return _activations(self.layers, rows)[-1]

    def after(self, mean: np.ndarray, matrix: np.ndarray) -> "Network":
        """Return the network that gives for x what this one gives for (x - mean) @ matrix."""
        weights = matrix @ self.layers[0][:-1]
        first = np.vstack([weights, self.layers[0][-1] - mean @ weights])
        return Network((first, *(layer.copy() for layer in self.layers[1:])))

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        """Return the layers as a file holds them: name0, name1... in float16."""
        return {f"{name}{i}": layer.astype("<f2") for i, layer in enumerate(self.layers)}

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray], name: str, depth: int) -> "Network":
        """Undo `arrays`."""
        return cls(tuple(arrays[f"{name}{i}"].astype(np.float32) for i in range(depth)))


def _activations(layers: Sequence[np.ndarray], rows: np.ndarray) -> list[np.ndarray]:
    """Return (rows, inputs), and then the (rows, outputs) of each layer."""
    out = [rows]
    for layer in layers:
        out.append(out[-1] @ layer[:-1])
        out[-1] += layer[-1]
        if layer is not layers[-1]:
            np.maximum(out[-1], 0, out=out[-1])
    return out


def softmax(logits: np.ndarray) -> np.ndarray:
    """Return (rows, classes) probabilities, none below e^-30 of the greatest."""
    likelihoods = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
    return likelihoods / likelihoods.sum(axis=1, keepdims=True)


def cross_entropy(logits: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the gradient of -log softmax(logits)[class], for (rows, classes) and (rows,)."""
    loss_gradient = softmax(logits)
    loss_gradient[np.arange(len(loss_gradient)), classes] -= 1
    return loss_gradient


def _random_layers(sizes: Sequence[int], rng: np.random.Generator) -> list[np.ndarray]:
    """He's initialisation, with a last layer so small that the outputs start near zero."""
    layers = []
    for inputs, outputs in pairwise(sizes):
        layers.append(rng.standard_normal((inputs + 1, outputs), np.float32) * (2 / inputs) ** 0.5)
        layers[-1][-1] = 0
    layers[-1] *= 0.05
    return layers


class Trainer:
    """Trains a network by AdamW (Loshchilov and Hutter, ICLR 2019), on data that may change."""

    def __init__(
        self, sample: np.ndarray, start: Sequence[int] | Network, rng: np.random.Generator
    ) -> None:
        """sample: typical (rows, inputs). start: each layer's outputs, or a network to tune."""
        # Neighbouring frames and bands are so alike that descent crawls unless they are whitened.
        principal = pca_of_moments(moments(sample[:: -(-len(sample) // 20000)].astype(float)))
        spread = np.sqrt(principal.variances + 0.3 * principal.variances.mean() + 1e-6)
        self._mean = principal.mean.astype(np.float32)
        self._whiten = (principal.axes.T / spread).astype(np.float32)
        if isinstance(start, Network):
            weights, bias = start.layers[0][:-1], start.layers[0][-1]
            first = [spread[:, None] * principal.axes @ weights, bias + self._mean @ weights]
            self._layers = [
                layer.astype(np.float32) for layer in (np.vstack(first), *start.layers[1:])
            ]
        else:
            self._layers = _random_layers([len(spread), *start], rng)
        self._moments = [np.zeros((2, layer.size), np.float32) for layer in self._layers]
        self._rng, self._steps = rng, 0

    @property
    def network(self) -> Network:
        """The network so far, for inputs that are not whitened."""
        return Network(tuple(self._layers)).after(self._mean, self._whiten)

    def epoch(
        self, inputs: np.ndarray, loss_gradient: LossGradient, rate: float, decay: float = 0.05
    ) -> None:
        """Go once through float32 (rows, inputs) in a random order."""
        order = self._rng.permutation(len(inputs))
        for rows in np.array_split(order, -(-len(order) // _BATCH)):
            *seen, out = _activations(self._layers, (inputs[rows] - self._mean) @ self._whiten)
            back = loss_gradient(out, rows)
            self._steps += 1
            size = rate * (1 - 0.99**self._steps) ** 0.5 * min(1, self._steps / 20)
            for index in reversed(range(len(seen))):
                layer, gradient = self._layers[index], np.empty_like(self._layers[index])
                np.matmul(seen[index].T, back, out=gradient[:-1])
                back.sum(axis=0, out=gradient[-1])
                if index:
                    back = (back @ layer[:-1].T) * (seen[index] > 0)
                _adam(layer.ravel(), gradient.ravel(), *self._moments[index], size, decay)


@kernel
def _adam(
    weights: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    rate: float,
    decay: float,
) -> None:
    """Take one AdamW step in place on flat arrays, with beta1 = 0.9 and beta2 = 0.99."""
    keep, size, tiny = np.float32(1 - rate * decay), np.float32(rate), np.float32(1e-12)
    for i in range(len(weights)):
        g = gradient[i] + tiny  # a dead unit's averages would sink into slow subnormal numbers
        mean[i] += np.float32(0.1) * (g - mean[i])
        square[i] += np.float32(0.01) * (g * g - square[i])
        weights[i] = keep * weights[i] - size * mean[i] / (np.sqrt(square[i]) + np.float32(1e-6))
