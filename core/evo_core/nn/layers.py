"""A multi-layer perceptron. Its last layer is linear: class scores, or the predicted values."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from evo_core.batches import by_blocks
from evo_core.nn.activations import ACTIVATIONS, Activation, AnyActivation
from evo_core.types import Floats, Mask


class Layer(NamedTuple):
    weights: Floats  # (inputs, units)
    bias: Floats  # (units,)

    def drive(self, x: Floats) -> Floats:
        """Pre-activations (rows, units)."""
        drive = x @ self.weights
        drive += self.bias
        return drive

    def respond(self, x: Floats, activation: AnyActivation) -> Floats:
        values = self.drive(x)
        if activation == "relu":  # without the derivative, which only training needs
            return np.maximum(values, 0, out=values)
        with np.errstate(over="ignore"):
            ACTIVATIONS[activation](values, np.empty_like(values))
        return values

    def moved(self, offset: Floats) -> "Layer":
        """The layer that answers x + offset as this one answers x."""
        return Layer(self.weights, self.bias - offset @ self.weights)

    def only(self, units: Mask | Sequence[int]) -> "Layer":
        return Layer(self.weights[:, units], self.bias[units])


def glorot(x: Floats, units: int, rng: Generator) -> Layer:
    """Random weights for inputs like `x` (Glorot and Bengio, 2010)."""
    reach = (6 / (x.shape[1] + units)) ** 0.5
    return Layer(rng.uniform(-reach, reach, (x.shape[1], units)).astype(x.dtype), np.zeros(units, x.dtype))


def side_by_side(layers: Sequence[Layer]) -> Layer:
    return Layer(np.hstack([layer.weights for layer in layers]), np.hstack([layer.bias for layer in layers]))


def add_overlap(values: Floats, other: Floats) -> None:
    """A skip connection between layers of any widths joins the units that both have."""
    shared = min(values.shape[1], other.shape[1])
    values[:, :shared] += other[:, :shared]


def packed(arrays: Sequence[Floats]) -> tuple[Floats, list[Floats]]:
    """A flat copy of the arrays, on which an optimiser makes few passes, and a view of each one in it."""
    flat = np.concatenate([array.ravel() for array in arrays])
    parts = np.split(flat, np.cumsum([array.size for array in arrays])[:-1])
    return flat, [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]


@dataclass(frozen=True)
class Network:
    layers: Sequence[Layer]
    activation: Activation
    own_activations: Sequence[AnyActivation] = ()  # one for each hidden layer, in place of `activation`
    skips: Collection[int] = ()  # hidden layers that add their input to their output (He and others, 2016)

    @property
    def activations(self) -> Sequence[AnyActivation]:
        return self.own_activations or [self.activation] * (len(self.layers) - 1)

    @property
    def widths(self) -> list[int]:
        return [len(layer.bias) for layer in self.layers[:-1]]

    @property
    def size(self) -> int:
        return sum(layer.weights.size + layer.bias.size for layer in self.layers)

    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for layer in self.layers for array in layer)

    def hidden(self, x: Floats, depth: int) -> Floats:
        """The activations after `depth` layers."""
        for at, activation in enumerate(self.activations[:depth]):
            x, before = self.layers[at].respond(x, activation), x
            if at in self.skips:
                add_overlap(x, before)
        return x

    def outputs(self, x: Floats) -> Floats:
        """(rows, outputs)"""
        *hidden, last = self.layers
        return by_blocks(lambda some: last.drive(self.hidden(some, len(hidden))), x, max(self.widths))

    def arrays(self) -> dict[str, Floats]:
        """The stored form of the layers, which `layers_in` reads."""
        named = (
            (f"{name}{at}", a) for at, layer in enumerate(self.layers) for name, a in layer._asdict().items()
        )
        return {name: np.ascontiguousarray(array) for name, array in named}

    def flattened(self) -> tuple[Floats, Self]:
        """All the weights and then all the biases in one new array, and the network that lives in it."""
        flat, views = packed([*(each.weights for each in self.layers), *(each.bias for each in self.layers)])
        count = len(self.layers)
        return flat, replace(self, layers=list(map(Layer, views[:count], views[count:])))


def layers_in(arrays: Mapping[str, Floats]) -> list[Layer]:
    count = sum(name.startswith("bias") for name in arrays)
    return [Layer(arrays[f"weights{at}"], arrays[f"bias{at}"]) for at in range(count)]
