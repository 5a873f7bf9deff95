"""Shallow networks as ONNX nodes. A function mirrors the method that its docstring names.

Rows come first here: (rows, units), or (classes, rows, units) while a network tries each class.
"""

import numpy as np

from evo_core.learners.shallow.imputer import PASSES
from evo_core.learners.shallow.predictor import DESCENT_STEPS, LEAST_SHARE, FeatureExpansion, ShallowNetworks
from evo_core.learners.tensors import with_indicators
from evo_core.nn.activations import AnyActivation
from evo_core.nn.onnx import activated
from evo_core.onnx_graph import Tensor, concatenate, mean
from evo_core.types import Floats


def scores_of(model: ShallowNetworks, units: Tensor) -> Tensor:
    """`ShallowNetworks.scores`"""
    encoded, networks, scores = model.encoded, model.networks, []
    expanded = _expanded(model.expansion, units)
    for at, weights in enumerate(networks.weights_of(networks.is_input)):
        start, one = expanded @ weights + networks.hidden_bias[at], model[at : at + 1]
        if not model.infers:
            outputs = _respond(one, start, encoded.targets)
            scores.append(outputs * [-1, 1] if encoded.classes == 2 else outputs)
        else:
            scores.append(_likelihoods(one, start, units) if encoded.classes else _explain(one, start, units))
    return mean(scores) + model.log_prior.T if encoded.classes else mean(scores)


def guessed_units(imputer: ShallowNetworks, units: Tensor) -> Tensor:
    """`Imputer.guess`. Side by side, the imputer's networks are one wide network."""
    networks, plain, filled = imputer.networks, slice(len(imputer.encoded.owners)), units
    inward = np.hstack(list(networks.weights_of(networks.is_input)))
    outward = np.hstack(list(networks.weights_of(networks.is_output)[:, plain])).T
    bias = (networks.output_bias * networks.is_output)[:, plain].sum(axis=0)
    for _ in range(PASSES):
        drive = _expanded(imputer.expansion, filled) @ inward + networks.hidden_bias.ravel()
        filled = units.filled(activated(drive, imputer.activation) @ outward + bias)
    return filled


def _expanded(expansion: FeatureExpansion, units: Tensor) -> Tensor:
    """`FeatureExpansion.expand`"""
    parts = [with_indicators(units, expansion.watched)]
    if len(expansion.binned):
        start, slope, centre = expansion.ramps
        parts.append(((units.take(expansion.binned) - start) * slope).clip(0, 1) - centre)
    if len(expansion.tailed):
        start, slope, centre = expansion.tails
        distances = ((units.take(expansion.tailed) - start) * slope).clip(-0.5)
        parts.append((1 + distances).op("Log") / 2 - centre)
    return concatenate(parts).filled()


def _respond(one: ShallowNetworks, drive: Tensor, wanted: slice) -> Tensor:
    networks = one.networks
    return activated(drive, one.activation) @ networks.weights[0, wanted].T + networks.output_bias[0, wanted]


def _likelihoods(one: ShallowNetworks, start: Tensor, units: Tensor) -> Tensor:
    """`log_likelihood` of each class as the input: (rows, classes)."""
    encoded, plain = one.encoded, slice(len(one.encoded.owners))
    pushes: Floats = encoded.class_codes @ one.networks.weights[0, encoded.targets]
    outputs, noise = _respond(one, start + pushes[:, None], plain), one.variance[0, :, None]
    errors = outputs - units
    of_numbers = -3.5 * (1 + errors * errors / noise / 4).op("Log") - 0.5 * np.log(noise)

    holds = units * encoded.scales + encoded.centres > 0.5
    shares = (outputs * encoded.scales + encoded.centres).clip(LEAST_SHARE, 1 - LEAST_SHARE)
    stands_alone = np.bincount(encoded.owners)[encoded.owners] == 1
    of_categories = ((1 - shares).op("Log") * stands_alone).where(holds, shares.op("Log"))

    terms = of_numbers.where(units.graph.constant(encoded.is_category, bool), of_categories)
    return (terms.where(units.isnan(), 0) * one.networks.is_output[0, plain]).sum().op("Transpose")


def _explain(one: ShallowNetworks, start: Tensor, units: Tensor) -> Tensor:
    """`explain`, unrolled, and then the targets: (rows, targets)."""
    networks, targets, plain = one.networks, one.encoded.targets, slice(len(one.encoded.owners))
    is_free, w_targets = networks.is_input[0, targets], networks.weights[0, targets]
    precision = units.isnan().op("Not").astype(float) / one.variance[0, 0] * networks.is_output[0, plain]
    cells = units.filled()
    moved = last = cells.slice(targets.start, targets.stop)  # zeros
    stride = moved + 0.5 * is_free
    for _ in range(DESCENT_STEPS):
        drive = start + moved @ w_targets
        pull = (precision * (cells - _respond(one, drive, plain))) @ networks.weights[0, plain]
        heading = ((_slope(drive, one.activation) * pull) @ w_targets.T - moved).op("Sign")
        stride = stride.where(heading * last < 0, stride / 2)
        moved, last = moved + stride * heading, heading
    return _respond(one, start + moved @ w_targets, targets).where(units.graph.constant(is_free, bool), moved)


def _slope(drive: Tensor, activation: AnyActivation) -> Tensor:
    if activation == "relu":
        return (drive > 0).astype(float)
    values = activated(drive, activation)
    return (
        values - values * values if activation == "sigmoid" else (values + 1) / (drive * drive + 1).op("Sqrt")
    )
