"""The group lasso on each hidden unit's outgoing weights (Yuan and Lin, 2006), and removing idle units."""

from dataclasses import replace

import numpy as np

from evo_core.nn.backprop import Backprop, row_losses
from evo_core.nn.layers import Layer, Network
from evo_core.types import Floats

HALVINGS = 30


def shrink(outgoing: Floats, amounts: Floats | float) -> None:
    """The proximal step, in place: each row gets shorter by its amount, or becomes exactly zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", outgoing, outgoing))
    outgoing *= (np.maximum(lengths - amounts, 0) / np.maximum(lengths, 1e-30))[:, None]


def settle(network: Network, x: Floats, y: Floats, has_classes: bool, sparsity: float, steps: int) -> Network:
    """Proximal gradient steps on all rows at once. None raises mean loss + sparsity sum_j |outgoing_j|.

    The noise of small batches keeps an idle unit's weights just off zero. These steps put them there.
    """
    backprop = Backprop(network, len(x), has_classes)
    parameters, network = backprop.parameters, backprop.network

    def loss() -> float:
        return float(row_losses(network.outputs(x), y, has_classes).mean())

    current, length = loss(), 1.0
    for _ in range(steps):
        gradient, before = backprop.gradient(x, y) / len(x), parameters.copy()
        for _ in range(HALVINGS):
            np.subtract(before, length * gradient, parameters)
            for layer in network.layers[1:]:
                shrink(layer.weights, length * sparsity)
            move = (parameters - before).astype(float)
            if (reached := loss()) <= current + move @ gradient + move @ move / (2 * length):
                break
            length /= 2
        else:
            parameters[:] = before
            break
        current = reached
    return network


def prune(network: Network) -> Network:
    """Without the units whose outgoing weights are all zero, but with one in each layer at least."""
    layers = list(network.layers)
    for depth in reversed(range(len(network.widths))):  # from the top, which may idle units below
        above = layers[depth + 1]
        kept = np.asarray(above.weights.any(axis=1))
        kept[0] |= not kept.any()
        layers[depth], layers[depth + 1] = layers[depth].only(kept), Layer(above.weights[kept], above.bias)
    return replace(network, layers=layers)
