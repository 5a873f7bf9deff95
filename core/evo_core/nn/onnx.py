"""Layers and the neighbour head as ONNX nodes. A function mirrors the methods that its docstring names."""

import numpy as np

from evo_core.nn.activations import AnyActivation
from evo_core.nn.layers import Network
from evo_core.nn.neighbours import NEAREST, Neighbours
from evo_core.onnx_graph import Tensor


def activated(drive: Tensor, activation: AnyActivation) -> Tensor:
    """`ACTIVATIONS`"""
    match activation:
        case "relu":
            return drive.op("Relu")
        case "sigmoid":
            return drive.op("Sigmoid")
        case "silu":
            return drive / (1 + (-drive).clip(-np.inf, 700).op("Exp"))
        case "squareplus":
            return drive + (drive * drive + 1).op("Sqrt") - 1


def hidden(network: Network, x: Tensor, depth: int) -> Tensor:
    """`Network.hidden`"""
    for at, activation in enumerate(network.activations[:depth]):
        weights, bias = network.layers[at]
        x, before = activated(x @ weights + bias, activation), x
        if at in network.skips:
            inputs, width = weights.shape
            x = x + before.take(np.arange(width) % inputs) * (np.arange(width) < inputs)
    return x


def outputs_of(network: Network, x: Tensor) -> Tensor:
    """`Network.outputs`"""
    weights, bias = network.layers[-1]
    return hidden(network, x, len(network.widths)) @ weights + bias


def vote(head: Neighbours, points: Tensor, power: float, count: int) -> tuple[Tensor, Tensor]:
    """`Neighbours.nearest` and `vote`. Ties do not matter, since the farthest neighbour weighs nothing."""
    graph, queries, count = points.graph, (points - head.centre) @ head.axes, min(count, len(head.keys))
    keys = graph.constant(head.keys)
    closeness = queries @ keys.op("Transpose") - np.square(head.keys, dtype=float).sum(axis=1) / 2
    _, found = graph.node("TopK", [closeness, graph.integers([count])], 2)
    offsets = keys.take(found, axis=0) - queries.unsqueeze(1)
    weights = ((offsets * offsets).sum() + NEAREST**2).op("Pow", -power / 2)
    weights = weights - weights.slice(count - 1, count)
    if len(head.masses):
        weights = weights * graph.constant(head.masses).take(found)
    votes = (weights.unsqueeze() * graph.constant(head.answers).take(found, axis=0)).sum(axis=1)
    return votes, weights.sum(keepdims=True)
