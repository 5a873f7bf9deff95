"""Pre-training one layer without labels, as an auto-encoder or an RBM."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from evo_core.learners.carving.batches import Draws, batch_rows, uniform
from evo_core.nn.activations import ACTIVATIONS, Activation
from evo_core.nn.backprop import Backprop
from evo_core.nn.layers import Layer, Network, packed
from evo_core.nn.optimiser import Optimiser, Schedule
from evo_core.types import Floats

CORRUPTION = 0.25  # the share of an auto-encoder's inputs that are zeroed (Vincent et al., 2008)
LEAST_MEAN = 0.01
SAMPLED_ROWS = 5000


def is_bounded(x: Floats) -> bool:
    """Inputs from 0 to 1 are taken as probabilities, and others as Gaussian."""
    return bool(x.min() >= 0 and x.max() <= 1)


@dataclass(frozen=True)
class Machine:
    """A layer whose weights also lead back to its inputs: an RBM, or a tied auto-encoder.

    As an RBM of binary units, its energy is E(v, h) = -back_bias.v - bias.h - v weights h.
    """

    weights: Floats  # (inputs, units)
    bias: Floats  # (units,)
    back_bias: Floats  # (inputs,)
    bounded: bool

    @classmethod
    def around(cls, layer: Layer, x: Floats, activation: Activation) -> Self:
        """The back bias makes the mean activations lead to the mean input."""
        mean, bounded = x.mean(axis=0), is_bounded(x)
        if bounded:
            mean = mean.clip(LEAST_MEAN, 1 - LEAST_MEAN)
            mean = np.log(mean / (1 - mean))
        hidden = layer.respond(x[:: -(-len(x) // SAMPLED_ROWS)], activation).mean(axis=0)
        return cls(layer.weights, layer.bias, mean - layer.weights @ hidden, bounded)

    def up(self, visible: Floats) -> Floats:
        """p(h = 1 | v)"""
        return Layer(self.weights, self.bias).respond(visible, "sigmoid")

    def down(self, hidden: Floats) -> Floats:
        """The mean of v given h."""
        back = Layer(self.weights.T, self.back_bias)
        return back.respond(hidden, "sigmoid") if self.bounded else back.drive(hidden)

    def divergence(self, v0: Floats, hidden_draws: Floats, visible_draws: Floats, into: Self) -> None:
        """CD-1's stand-in for the gradient (Hinton, 2002), summed over rows. The draws are uniform."""
        p0 = self.up(v0)
        v1 = self.down((hidden_draws < p0).astype(v0.dtype))
        if self.bounded:  # a Gaussian unit keeps its mean, as is usual
            np.less(visible_draws, v1, v1)
        p1 = self.up(v1)
        np.matmul(np.vstack([v1, v0]).T, np.vstack([p1, -p0]), into.weights)
        into.bias[:], into.back_bias[:] = (p1 - p0).sum(axis=0), (v1 - v0).sum(axis=0)

    def reconstruction(self, given: Floats, wanted: Floats, activation: Activation, into: Self) -> None:
        """The gradient of the cross-entropy between `wanted` and what comes back of `given`."""
        hidden = Layer(self.weights, self.bias).drive(given)
        slope = np.empty_like(hidden)
        ACTIVATIONS[activation](hidden, slope)
        error = self.down(hidden)
        error -= wanted
        slope *= error @ self.weights
        np.matmul(np.vstack([given, error]).T, np.vstack([slope, hidden]), into.weights)
        into.bias[:], into.back_bias[:] = slope.sum(axis=0), error.sum(axis=0)

    def flattened(self) -> tuple[Floats, Self]:
        """All parameters in one new array, and the machine that lives in it."""
        flat, (weights, bias, back_bias) = packed([self.weights, self.bias, self.back_bias])
        return flat, type(self)(weights, bias, back_bias, self.bounded)


def train_rbm(layer: Layer, x: Floats, schedule: Schedule, size: int, rng: Generator) -> Machine:
    """Train `layer` as an RBM on its inputs `x` (rows, inputs), in batches of `size`."""
    parameters, machine = Machine.around(layer, x, "sigmoid").flattened()
    gradient, into = machine.flattened()
    optimiser = Optimiser(parameters, layer.weights.size, schedule, size)
    (inputs, units), draws = layer.weights.shape, Draws(uniform(size * max(layer.weights.shape), rng), rng)
    for rows in batch_rows(len(x), size, schedule.steps, rng):
        machine.divergence(x.take(rows, axis=0), draws.take(size, units), draws.take(size, inputs), into)
        optimiser.step(gradient)
    return machine


def train_autoencoder(
    layer: Layer, x: Floats, activation: Activation, schedule: Schedule, size: int, rng: Generator
) -> Layer:
    """Bounded inputs get a tied decoder, and others a linear one that starts from ridge regression."""
    kept = Draws((uniform(size * x.shape[1], rng) >= CORRUPTION).astype(x.dtype), rng)
    batches = (x.take(rows, axis=0) for rows in batch_rows(len(x), size, schedule.steps, rng))
    if is_bounded(x):
        parameters, machine = Machine.around(layer, x, activation).flattened()
        gradient, into = machine.flattened()
        optimiser = Optimiser(parameters, layer.weights.size, schedule, size)
        for batch in batches:
            machine.reconstruction(batch * kept.take(*batch.shape), batch, activation, into)
            optimiser.step(gradient)
        return Layer(machine.weights, machine.bias)
    sample = x[:: -(-len(x) // SAMPLED_ROWS)]
    decoder = ridge_readout(layer.respond(sample, activation), sample)
    backprop = Backprop(Network([layer, decoder], activation), size, has_classes=False)
    optimiser = Optimiser(backprop.parameters, 2 * layer.weights.size, schedule, size)
    for batch in batches:
        optimiser.step(backprop.gradient(batch * kept.take(*batch.shape), batch))
    return backprop.network.layers[0]


def ridge_readout(hidden: Floats, wanted: Floats) -> Layer:
    """The linear layer that best leads from `hidden` to `wanted`, with a mild penalty."""
    centre = hidden.mean(axis=0)
    centred = hidden - centre
    scatter = (centred.T @ centred).astype(float)
    scatter[np.diag_indices_from(scatter)] += 0.1 * scatter.trace() / len(scatter) + 1e-6
    weights = np.linalg.solve(scatter, centred.T @ wanted).astype(hidden.dtype)
    return Layer(weights, wanted.mean(axis=0)).moved(centre)
