"""Training in mini-batches with AdamW (Kingma and Ba, 2015; Loshchilov and Hutter, 2019).

A stack is genomes × replicas. The genomes share each replica's batches, and every product is a stacked
`matmul`: one BLAS call per network, whose bits do not depend on the rest of the stack.
"""

from dataclasses import dataclass, replace

import numpy as np

from evo_core.batches import row_blocks
from evo_core.nn.activations import ACTIVATIONS, Activation
from evo_core.nn.adam import flush, to_step
from evo_core.nn.stack import Networks
from evo_core.types import Floats, Indices, Mask

SHRINK_EVERY = 4  # steps; more often would cost time and change little


@dataclass(frozen=True)
class Wiring:
    """What the networks of a stack have in common. It must follow from each one's genome alone."""

    inputs: Indices  # units that may be inputs; the rest cost no arithmetic
    outputs: Indices
    activation: Activation = "sigmoid"
    class_units: int = 0  # this many of the last outputs code a class, and learn by cross-entropy


def span(used: Mask, is_target: Mask) -> Indices:
    """All the features if any is used, and likewise the targets: coarse, so that many genomes share it."""
    return np.flatnonzero(np.where(is_target, used[is_target].any(), used[~is_target].any()))


@dataclass(frozen=True)
class Batches:
    """The batches of several steps."""

    x: Floats  # (steps, replicas, batch, inputs + 1), the last column all ones
    y: Floats  # (steps, replicas, outputs, batch)
    known: Floats | None  # like y: each output's weight in the error, and 0 where it is missing


def with_ones(rows: Floats, inputs: Indices) -> Floats:
    """The input units of `rows` (..., units), followed by a 1 for the hidden biases."""
    x = rows.take(np.append(inputs, 0), axis=-1)
    x[..., -1] = 1
    return x


class Adam:
    """A stack in training. `rates`, `decays` and `sparsities` hold a value per network."""

    def __init__(
        self,
        networks: Networks,
        wiring: Wiring,
        rates: Floats,
        decays: Floats,
        sparsities: Floats | None = None,
    ) -> None:
        self._networks, self.wiring, self._steps = networks, wiring, 0
        self._parameters = self._flatten(networks)  # (networks, parameters)
        ones = np.ones_like(networks.weights)
        weights_only = replace(
            networks, weights=ones, hidden_bias=0 * ones[:, 0], output_bias=0 * ones[..., 0]
        )
        with_biases = replace(weights_only, hidden_bias=ones[:, 0], output_bias=networks.is_output * 1.0)
        dtype = self._parameters.dtype
        # A masked weight starts at zero and has a rate of zero.
        self._rates = (self._flatten(with_biases) * rates[:, None]).astype(dtype)
        self._decays = (self._flatten(weights_only) * decays[:, None]).astype(dtype) if decays.any() else None
        self._shrinkage = None if sparsities is None else (rates * sparsities).astype(dtype)
        self._first, self._second = np.zeros_like(self._parameters), np.zeros_like(self._parameters)

    def keep(self, which: Mask) -> None:
        """Drop the other networks, which have finished."""
        self._networks, self._parameters = self._networks[which], self._parameters[which]
        self._rates, self._first, self._second = self._rates[which], self._first[which], self._second[which]
        self._decays = None if self._decays is None else self._decays[which]
        self._shrinkage = None if self._shrinkage is None else self._shrinkage[which]

    def learn(self, batches: Batches, schedule: Floats) -> None:
        """Take a step for each share of the learning rate in `schedule`, on the batches in turn."""
        _, replicas, size, _ = batches.x.shape
        dtype, wiring = self._parameters.dtype, self.wiring
        gradient, scratch = np.empty_like(self._parameters), np.empty_like(self._parameters)
        w_ih, w_ho = self._layers(self._parameters, replicas)
        gradient_ih, gradient_ho = self._layers(gradient, replicas)
        stack, width = w_ih.shape[:2], w_ih.shape[-1]
        # The hidden layer has one more unit, reset to 1 at each step, which carries the output biases.
        h, slope, delta = np.empty((3, *stack, width, size), dtype)
        error = np.empty((*stack, w_ho.shape[2], size), dtype)
        is_output = self._networks.is_output[:, wiring.outputs].reshape(*stack, -1, 1)
        own_outputs = None if is_output.all() else np.repeat(is_output, size, axis=-1).astype(dtype)
        activate, classes = ACTIVATIONS[wiring.activation], error[:, :, error.shape[2] - wiring.class_units :]
        # With one output the product is an outer one, which `matmul` would not hand to BLAS.
        backward = np.matmul if len(wiring.outputs) > 1 else np.multiply

        for step, (share, x, y) in enumerate(zip(schedule.tolist(), batches.x, batches.y, strict=False)):
            np.matmul(w_ih.mT, x.mT, h)
            activate(h, slope)
            h[:, :, -1], slope[:, :, -1] = 1, 0
            np.matmul(w_ho, h, error)
            if wiring.class_units:
                expected_codes(classes)
            error -= y
            if own_outputs is not None:
                error *= own_outputs
            if batches.known is not None:
                error *= batches.known[step]
            np.matmul(error, h.mT, gradient_ho)
            backward(w_ho.mT, error, delta)
            delta *= slope
            np.matmul(x.mT, delta.mT, gradient_ih)
            self._update(gradient, scratch, share, size)
        flush(self._first, self._second)

    def _update(self, gradient: Floats, scratch: Floats, share: float, size: int) -> None:
        self._steps += 1
        to_step(gradient, self._first, self._second, self._steps, share, size)
        if self._decays is not None:
            np.multiply(self._parameters, self._decays, scratch)
            scratch *= share
            gradient += scratch
        gradient *= self._rates
        self._parameters -= gradient
        if self._shrinkage is not None and self._steps % SHRINK_EVERY == 0:
            self._shrink_inputs(self._shrinkage * (share * SHRINK_EVERY))

    def _shrink_inputs(self, amounts: Floats) -> None:
        """The group lasso's proximal step (Yuan and Lin, 2006): a useless input's weights vanish together."""
        weights = self._layers(self._parameters, 1)[0][:, 0, :-1]  # (networks, inputs, hidden + 1)
        sizes = np.sqrt(np.square(weights).sum(axis=2, keepdims=True) / (weights.shape[2] - 1))
        weights *= np.maximum(0, 1 - amounts[:, None, None] / (sizes + 1e-12))

    def networks(self) -> Networks:
        """The stack with its present weights."""
        old, wiring = self._networks, self.wiring
        w_ih, w_ho = (layer[:, 0] for layer in self._layers(self._parameters, 1))
        weights, output_bias = np.zeros_like(old.weights), np.zeros_like(old.output_bias)
        weights[:, wiring.inputs] = w_ih[:, :-1, :-1]
        weights[:, wiring.outputs] += w_ho[:, :, :-1]
        output_bias[:, wiring.outputs] = w_ho[:, :, -1]
        return replace(old, weights=weights, hidden_bias=w_ih[:, -1, :-1].copy(), output_bias=output_bias)

    def _flatten(self, networks: Networks) -> Floats:
        inputs, outputs = self.wiring.inputs, self.wiring.outputs
        count, _, width = networks.weights.shape
        flat = np.zeros((count, (len(inputs) + 1 + len(outputs)) * (width + 1)), networks.weights.dtype)
        w_ih, w_ho = (layer[:, 0] for layer in self._layers(flat, 1))
        w_ih[:, :-1, :-1] = networks.weights_of(networks.is_input)[:, inputs]
        w_ih[:, -1, :-1] = networks.hidden_bias
        w_ho[:, :, :-1] = networks.weights_of(networks.is_output)[:, outputs]
        w_ho[:, :, -1] = networks.output_bias[:, outputs]
        return flat

    def _layers(self, flat: Floats, replicas: int) -> tuple[Floats, Floats]:
        """Views: (genomes, replicas, inputs + 1, hidden + 1) and (genomes, replicas, outputs, hidden + 1)."""
        both = flat.reshape(len(flat) // replicas, replicas, -1, self._networks.weights.shape[2] + 1)
        return both[:, :, : len(self.wiring.inputs) + 1], both[:, :, len(self.wiring.inputs) + 1 :]


def expected_codes(logits: Floats) -> None:
    """Turn logits (..., class units, rows) into the mean of their ±1 codes, 2p - 1, in place.

    That minus the true code is twice the gradient of the cross-entropy.
    """
    if logits.shape[-2] == 1:
        np.tanh(logits, logits)
        return
    logits -= logits.max(axis=-2, keepdims=True)
    np.exp(logits, logits)
    logits *= 2 / logits.sum(axis=-2, keepdims=True)
    logits -= 1


def plain_adam(networks: Networks, is_target: Mask, rates: Floats) -> Adam:
    """For the paper's networks: sigmoid units, squared error and no decay."""
    wiring = Wiring(span(networks.is_input[0], is_target), span(networks.is_output[0], is_target))
    return Adam(networks, wiring, rates, np.zeros_like(rates))


def train_in_batches(adam: Adam, rows: Floats, order: Indices, size: int, mean: Floats) -> Networks:
    """Present `rows[order]` at a constant rate. An unknown cell takes `mean`."""
    batches = np.resize(order, (-(-len(order) // size), 1, size))
    for block in row_blocks(len(batches), size * len(mean)):
        cells = rows[batches[block]]
        cells = np.where(np.isnan(cells), mean, cells)
        wanted = np.ascontiguousarray(cells[..., adam.wiring.outputs].mT)
        adam.learn(Batches(with_ones(cells, adam.wiring.inputs), wanted, None), np.ones(len(cells)))
    return adam.networks()
