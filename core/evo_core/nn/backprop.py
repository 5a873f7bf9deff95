"""The loss of a network and its gradient, with buffers that are allocated once.

The wanted outputs `y` are (rows, outputs): each class's share, for cross-entropy after a softmax, or values,
for half the squared error. An unknown value is NaN, and costs nothing.
"""

from collections.abc import Sequence

import numpy as np

from evo_core.nn.activations import ACTIVATIONS
from evo_core.nn.layers import Network
from evo_core.types import Floats

LEAST_LOGIT = -40.0  # a smaller probability would put denormals, which are slow, into every product


def row_losses(outputs: Floats, y: Floats, has_classes: bool) -> Floats:
    """(rows,)"""
    if not has_classes:
        return np.asarray(np.nansum(np.square(outputs - y, dtype=float), axis=1) / 2)
    logits = outputs.astype(float) - outputs.max(axis=1, keepdims=True)
    return np.asarray(np.log(np.exp(logits).sum(axis=1)) - (logits * y).sum(axis=1))


class Backprop:
    """Works on its own copy of the network, `self.network`, which lives in `self.parameters`."""

    def __init__(self, network: Network, rows: int, has_classes: bool) -> None:
        self.parameters, self.network = network.flattened()
        self._gradient, self._by_layer = network.flattened()
        self._has_classes, dtype = has_classes, self.parameters.dtype
        self._hidden = [np.empty((rows, width), dtype) for width in network.widths]
        self._slopes = [np.empty_like(hidden) for hidden in self._hidden]
        self._ones = np.ones(rows, dtype)
        # The derivative of each row's loss by each layer's pre-activations.
        self.deltas = [np.empty((rows, len(layer.bias)), dtype) for layer in network.layers]

    def gradient(self, x: Floats, y: Floats, masks: Sequence[Floats] = ()) -> Floats:
        """Summed over the rows, and laid out like `parameters`. `masks` multiply the hidden layers."""
        layers, inputs = self.network.layers, [x, *self._hidden]
        activate = ACTIVATIONS[self.network.activation]
        for depth, (hidden, slope) in enumerate(zip(self._hidden, self._slopes, strict=True)):
            np.matmul(inputs[depth], layers[depth].weights, hidden)
            hidden += layers[depth].bias
            activate(hidden, slope)
            if masks:
                hidden *= masks[depth]
                slope *= masks[depth]
        self._output_errors(y)
        for depth in reversed(range(len(layers))):
            delta, (of_weights, of_bias) = self.deltas[depth], self._by_layer.layers[depth]
            np.matmul(inputs[depth].T, delta, of_weights)
            np.matmul(self._ones, delta, of_bias)
            if depth:
                # With one unit the product is an outer one, which `matmul` would not hand to BLAS.
                product = np.matmul if delta.shape[1] > 1 else np.multiply
                product(delta, layers[depth].weights.T, self.deltas[depth - 1])
                self.deltas[depth - 1] *= self._slopes[depth - 1]
        return self._gradient

    def _output_errors(self, y: Floats) -> None:
        last, error = self.network.layers[-1], self.deltas[-1]
        np.matmul(self._hidden[-1], last.weights, error)
        error += last.bias
        if self._has_classes:
            error -= error.max(axis=1, keepdims=True)
            np.maximum(error, LEAST_LOGIT, out=error)
            np.exp(error, error)
            error /= error.sum(axis=1, keepdims=True)
        error -= y
        if not self._has_classes:
            np.putmask(error, np.isnan(y), 0)
