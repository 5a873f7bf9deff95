"""The loss of a network and its gradient, with buffers that are allocated once.

The wanted outputs `y` are (rows, outputs): each class's share, for cross-entropy after a softmax, or values,
for half the squared error. An unknown one is NaN, and costs nothing.
"""

from collections.abc import Sequence

import numpy as np

from evo_core.nn.activations import ACTIVATIONS
from evo_core.nn.layers import Network, add_overlap
from evo_core.types import Floats

LEAST_LOGIT = -40.0  # a smaller probability would put denormals, which are slow, into every product


def row_losses(outputs: Floats, y: Floats, has_classes: bool) -> Floats:
    """(rows,)"""
    if not has_classes:
        return np.asarray(np.nansum(np.square(outputs - y, dtype=float), axis=1) / 2)
    logits = outputs.astype(float) - outputs.max(axis=1, keepdims=True)
    return np.asarray(np.log(np.exp(logits).sum(axis=1)) - (logits * y).sum(axis=1))


def to_probabilities(logits: Floats) -> None:
    """A softmax over (rows, classes), in place."""
    by_class = logits.T.copy() if logits.shape[1] < 16 else logits.T  # NumPy is slow along a short last axis
    by_class -= by_class.max(axis=0)
    np.maximum(by_class, LEAST_LOGIT, out=by_class)
    np.exp(by_class, by_class)
    np.divide(by_class, by_class.sum(axis=0), logits.T)


class Backprop:
    """Works on its own copy of the network, `self.network`, which lives in `self.parameters`.

    With classes, the last `value_outputs` outputs are values all the same.
    """

    def __init__(self, network: Network, rows: int, has_classes: bool, value_outputs: int = 0) -> None:
        self.parameters, self.network = network.flattened()
        self._gradient, by_layer = network.flattened()
        self.gradients = by_layer.layers  # views of what `gradient` returns
        self._classes = (len(network.layers[-1].bias) - value_outputs) * has_classes
        dtype = self.parameters.dtype
        self._activate = [ACTIVATIONS[name] for name in network.activations]
        self._hidden = [np.empty((rows, width), dtype) for width in network.widths]
        self._slopes = [np.empty_like(hidden) for hidden in self._hidden]
        self._skipped = {depth: np.empty_like(self._hidden[depth]) for depth in network.skips}
        self._ones = np.ones(rows, dtype)
        # The derivative of each row's loss by each layer's pre-activations.
        self.deltas = [np.empty((rows, len(layer.bias)), dtype) for layer in network.layers]

    def gradient(
        self, x: Floats, y: Floats, masks: Sequence[Floats | None] = (), weights: Floats | None = None
    ) -> Floats:
        """Summed over the rows, and laid out like `parameters`.

        `masks` multiply the hidden layers, and `weights`, which broadcast to `y`, the losses.
        """
        inputs = [x, *self._hidden]
        self._forward(inputs, masks)
        self._output_errors(y)
        if weights is not None:
            self.deltas[-1] *= weights
        self._backward(inputs)
        return self._gradient

    def _forward(self, inputs: Sequence[Floats], masks: Sequence[Floats | None]) -> None:
        for depth, (hidden, slope) in enumerate(zip(self._hidden, self._slopes, strict=True)):
            layer = self.network.layers[depth]
            np.matmul(inputs[depth], layer.weights, hidden)
            hidden += layer.bias
            self._activate[depth](hidden, slope)
            if masks and (mask := masks[depth]) is not None:
                hidden *= mask
                slope *= mask
            if depth in self._skipped:
                add_overlap(hidden, inputs[depth])

    def _output_errors(self, y: Floats) -> None:
        last, error = self.network.layers[-1], self.deltas[-1]
        np.matmul(self._hidden[-1], last.weights, error)
        error += last.bias
        if self._classes:
            to_probabilities(error[:, : self._classes])
        error -= y
        np.putmask(error, np.isnan(y), 0)

    def _backward(self, inputs: Sequence[Floats]) -> None:
        for depth in reversed(range(len(inputs))):
            delta, (of_weights, of_bias) = self.deltas[depth], self.gradients[depth]
            np.matmul(inputs[depth].T, delta, of_weights)
            np.matmul(self._ones, delta, of_bias)
            if not depth:
                return
            below = self.deltas[depth - 1]
            # With one unit the product is an outer one, which `matmul` would not hand to BLAS.
            product = np.matmul if delta.shape[1] > 1 else np.multiply
            product(delta, self.network.layers[depth].weights.T, below)
            if depth in self._skipped:
                add_overlap(below, self._skipped[depth])
            if depth - 1 in self._skipped:
                np.copyto(self._skipped[depth - 1], below)
            below *= self._slopes[depth - 1]
