"""Each kind of base estimator as a graph. A function mirrors the method that its docstring names.

Rows come first here: (rows, units), or (candidates, rows, units) while a network tries values of its targets.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from evo_core.families.carving.trainer import CarvedEstimator
from evo_core.families.causal.deep.estimator import Estimator, Trained, TrainedSteps
from evo_core.families.causal.deep.features import Binning, Embedding
from evo_core.families.causal.deep.network import Evidence, TrainedNetwork
from evo_core.families.causal.shallow.completion import PASSES
from evo_core.families.causal.shallow.estimator import (
    DESCENT_STEPS,
    LEAST_SHARE,
    FeatureExpansion,
    ShallowEstimator,
)
from evo_core.nn.activations import AnyActivation
from evo_core.nn.layers import Network
from evo_core.nn.neighbours import NEAREST, NEIGHBOURS, Neighbours
from evo_core.nn.step_units import CODES
from evo_core.onnx_graph import Tensor, concatenate, mean
from evo_core.types import Floats


def deep_answers(estimator: Estimator, units: Tensor, x: Tensor) -> Tensor:
    """`Estimator.predict`, from the encoded units in float64 and the features in float32."""
    encoded, head, first = estimator.features.encoded, estimator.head, estimator.bodies[0]
    scores = mean([_body_scores(body, units, x) for body in estimator.bodies])
    answers = (
        (scores * estimator.calibration).softmax() if encoded.classes else scores + estimator.calibration
    )
    if estimator.neighbours and head.layer is not None and isinstance(first, TrainedNetwork):
        points = _hidden(first.network, _inputs(first, x), head.layer)
        votes, weight = _vote(estimator.neighbours, points, head.power)
        answers = (votes + head.own_weight * answers) / (weight + head.own_weight)
    if encoded.classes:
        return answers
    shift, centre, scale, least, greatest = estimator.scale.target_terms
    values = answers * scale + centre
    if estimator.scale.is_log:
        values = (values.clip(least, greatest).op("Exp") - shift).clip(0)
    standardised: Tensor = (values - encoded.centres[encoded.targets]) / encoded.scales[encoded.targets]
    return standardised


def shallow_answers(estimator: ShallowEstimator, units: Tensor) -> Tensor:
    """`ShallowEstimator.predict`"""
    scores = _shallow_scores(estimator, units)
    if estimator.encoded.classes:
        scores = [(estimator.inverse_temperature * s + estimator.log_prior.T).softmax() for s in scores]
    return mean(scores)


def carved_answers(estimator: CarvedEstimator, x: Tensor) -> Tensor:
    """`CarvedEstimator.predict`"""
    x = x - estimator.basis.centre
    x = x @ estimator.basis.axes[: estimator.components].T if estimator.components else x
    scores = _outputs(estimator.network, x)
    return (
        scores
        if estimator.inverse_temperature is None
        else (estimator.inverse_temperature * scores).softmax()
    )


def guessed_units(panel: ShallowEstimator, units: Tensor) -> Tensor:
    """`guess`. Side by side, the panel's networks are one wide network."""
    networks, plain, filled = panel.networks, slice(len(panel.encoded.owners)), units
    inward = np.hstack(list(networks.weights_of(networks.is_input)))
    outward = np.hstack(list(networks.weights_of(networks.is_output)[:, plain])).T
    bias = (networks.output_bias * networks.is_output)[:, plain].sum(axis=0)
    for _ in range(PASSES):
        drive = _expanded(panel.expansion, filled) @ inward + networks.hidden_bias.ravel()
        filled = units.filled(_activated(drive, panel.activation) @ outward + bias)
    return filled


def _body_scores(body: Trained, units: Tensor, x: Tensor) -> Tensor:
    """`scores_of`"""
    if isinstance(body, ShallowEstimator):
        scores = mean(_shallow_scores(body, units))
        return scores + body.log_prior.T if body.encoded.classes else scores
    if isinstance(body, TrainedSteps):
        return _step_scores(body, x)
    return _infer(body, body.evidence, x) if body.evidence else _outputs(body.network, _inputs(body, x))


def _activated(drive: Tensor, activation: AnyActivation) -> Tensor:
    match activation:
        case "relu":
            return drive.op("Relu")
        case "sigmoid":
            return drive.op("Sigmoid")
        case "silu":
            return drive / (1 + (-drive).clip(-np.inf, 700).op("Exp"))
        case "squareplus":
            return drive + (drive * drive + 1).op("Sqrt") - 1


def _hidden(network: Network, x: Tensor, depth: int) -> Tensor:
    """`Network.hidden`"""
    for at, activation in enumerate(network.activations[:depth]):
        weights, bias = network.layers[at]
        x, before = _activated(x @ weights + bias, activation), x
        if at in network.skips:
            inputs, width = weights.shape
            x = x + before.take(np.arange(width) % inputs) * (np.arange(width) < inputs)
    return x


def _outputs(network: Network, x: Tensor) -> Tensor:
    weights, bias = network.layers[-1]
    return _hidden(network, x, len(network.widths)) @ weights + bias


def _shaped(embedding: Embedding, x: Tensor) -> Tensor:
    """`Embedding._shaped`, less each unit's mean."""
    z = (x.take(embedding.sources) - embedding.terms[0]) * embedding.terms[1]
    kinds: tuple[Callable[[Tensor], Tensor], ...] = (
        lambda z: z,
        lambda z: z.clip(0, 1),
        lambda z: z.op("Sin").where(z.isnan(), np.nan),
        lambda z: 1 - z.op("Abs").clip(0, 1),
        lambda z: z.isnan().astype(z.dtype),
    )
    spans = zip(kinds, pairwise([0, *embedding.ends.tolist()]), strict=True)
    parts = [shape(z.slice(start, end)) for shape, (start, end) in spans if start < end]
    embedded: Tensor = concatenate(parts or [z]) - embedding.terms[2]
    return embedded


def _inputs(body: TrainedNetwork, x: Tensor) -> Tensor:
    """`TrainedNetwork.inputs`"""
    embedding = body.embedding
    parts = [_shaped(embedding, x).filled()] if len(embedding.sources) else []
    for feature, entries in zip(embedding.listed, embedding.entries, strict=True):
        parts.append(x.like(body.table).take(x.graph.integers(entries).take(x.take(feature).filled(-1)), 0))
    return concatenate(parts or [x.slice(0, 0)]).astype(float) * body.scales


def _infer(body: TrainedNetwork, evidence: Evidence, x: Tensor) -> Tensor:
    """`TrainedNetwork._infer`"""
    candidates, is_cause = evidence.candidates[:, None], evidence.is_cause
    effects, explained = int((~is_cause).sum()), int(evidence.explained.ends[3])
    per_row = x.slice(0, 1).filled().astype(float) * 0  # adding it repeats a constant for each row
    tried = per_row + candidates
    inputs = [_inputs(body, x) + np.zeros((len(candidates), 1, 1))] if len(body.scales) else []
    outputs = _outputs(body.network, concatenate([*inputs, tried]))
    logits = per_row + evidence.log_prior
    if explained:
        known = _shaped(evidence.explained, x).slice(0, explained).astype(float)
        errors = (outputs.slice(effects, effects + explained) - known).filled()
        surprise = (1 + errors * errors / (4 * evidence.variance)).op("Log").sum()
        logits = logits - 3.5 * surprise.op("Transpose")
    if body.has_classes:
        return logits
    order = np.argsort(np.argsort(~is_cause, kind="stable"))
    answers = concatenate([tried, outputs]).take(order)
    return (logits.softmax().op("Transpose").unsqueeze() * answers).sum(axis=0)


def _vote(head: Neighbours, points: Tensor, power: float) -> tuple[Tensor, Tensor]:
    """`Neighbours.nearest` and `vote`. Ties do not matter, since the farthest neighbour weighs nothing."""
    graph, queries, count = points.graph, (points - head.centre) @ head.axes, min(NEIGHBOURS, len(head.keys))
    keys = graph.constant(head.keys)
    closeness = queries @ keys.op("Transpose") - np.square(head.keys, dtype=float).sum(axis=1) / 2
    _, found = graph.node("TopK", [closeness, graph.integers([count])], 2)
    offsets = keys.take(found, axis=0) - queries.unsqueeze(1)
    weights = ((offsets * offsets).sum() + NEAREST**2).op("Pow", -power / 2)
    weights = weights - weights.slice(count - 1, count)
    votes = (weights.unsqueeze() * graph.constant(head.answers).take(found, axis=0)).sum(axis=1)
    return votes, weights.sum(keepdims=True)


def _codes(binning: Binning, x: Tensor) -> Tensor:
    """`Binning.of`, by bisection: (rows, inputs)."""
    graph, values, (inputs, most) = x.graph, x.take(binning.sources), binning.edges.shape
    size = 2 ** max(1, most.bit_length())
    edges = x.like(np.pad(binning.edges, ((0, 0), (0, size - most)), constant_values=np.inf).ravel())
    places, step = graph.integers(np.zeros(inputs)), size
    while step := step // 2:
        edge = edges.take(places + (np.arange(inputs) * size + step - 1))
        places = places + step * graph.integers(edge < values)
    places = places.where(values.isnan(), most + 1) + np.arange(inputs) * (most + 2)
    return graph.constant(binning.codes.ravel(), np.int32).take(places)


def _step_scores(body: TrainedSteps, x: Tensor) -> Tensor:
    """`TrainedSteps.scores`: all trees descend together, a level at a time."""
    graph, codes, tests = x.graph, _codes(body.binning, x), body.units.tests
    trees, leaves, outputs = body.units.weights.shape
    # A row of `leaves` for each tree, so that one index finds a node's test and, at the end, its unit.
    nodes = graph.constant(np.arange(trees) * leaves, np.int32) + codes.slice(0, 1) * 0
    flat = np.pad(tests, ((0, 0), (0, 1))).ravel()
    inputs, thresholds = graph.constant(flat // CODES, np.int32), graph.constant(flat % CODES, np.int32)
    for level in range(body.units.depth):
        at = nodes + (2**level - 1)
        passed = codes.op("GatherElements", inputs.op("Gather", at), axis=1) > thresholds.op("Gather", at)
        nodes = nodes + passed.astype(np.int32) * 2**level
    weights = graph.constant(body.units.weights.reshape(-1, outputs))
    total = weights.op("Gather", nodes).sum(axis=1) + body.start
    return total * [0, 1] if body.is_binary else total


def _expanded(expansion: FeatureExpansion, units: Tensor) -> Tensor:
    """`FeatureExpansion.expand`"""
    parts = [units]
    if len(expansion.watched):
        parts.append(units.take(expansion.watched).isnan().astype(float))
    if len(expansion.binned):
        start, slope, centre = expansion.ramps
        parts.append(((units.take(expansion.binned) - start) * slope).clip(0, 1) - centre)
    if len(expansion.tailed):
        start, slope, centre = expansion.tails
        distances = ((units.take(expansion.tailed) - start) * slope).clip(-0.5)
        parts.append((1 + distances).op("Log") / 2 - centre)
    return concatenate(parts).filled()


def _shallow_scores(estimator: ShallowEstimator, features: Tensor) -> list[Tensor]:
    """`ShallowEstimator.scores`, for each network of the stack."""
    encoded, networks, scores = estimator.encoded, estimator.networks, []
    unknown = features.slice(0, 1) * np.full(encoded.is_target.sum(), np.nan)
    units = concatenate([features, unknown])
    expanded = _expanded(estimator.expansion, units)
    for at, weights in enumerate(networks.weights_of(networks.is_input)):
        start, one = expanded @ weights + networks.hidden_bias[at], estimator[at : at + 1]
        if not estimator.infers:
            outputs = _respond(one, start, encoded.targets)
            scores.append(outputs * [-1, 1] if encoded.classes == 2 else outputs)
        else:
            scores.append(_likelihoods(one, start, units) if encoded.classes else _explain(one, start, units))
    return scores


def _respond(one: ShallowEstimator, drive: Tensor, wanted: slice) -> Tensor:
    networks = one.networks
    return _activated(drive, one.activation) @ networks.weights[0, wanted].T + networks.output_bias[0, wanted]


def _likelihoods(one: ShallowEstimator, start: Tensor, units: Tensor) -> Tensor:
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


def _explain(one: ShallowEstimator, start: Tensor, units: Tensor) -> Tensor:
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
    values = _activated(drive, activation)
    return (
        values - values * values if activation == "sigmoid" else (values + 1) / (drive * drive + 1).op("Sqrt")
    )
