"""Boosted trees as ONNX nodes. A function mirrors the method that its docstring names."""

import numpy as np

from evo_core.learners.trees.binning import Binning
from evo_core.learners.trees.boosting import CODES, Trees
from evo_core.onnx_graph import Tensor


def codes_of(binning: Binning, x: Tensor) -> Tensor:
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


def outputs_of(forest: Trees, codes: Tensor) -> Tensor:
    """`Trees.outputs`: all trees descend together, a level at a time."""
    graph, tests = codes.graph, forest.tests
    trees, leaves, outputs = forest.weights.shape
    # A row of `leaves` for each tree, so that one index finds a node's test and, at the end, its leaf.
    nodes = graph.constant(np.arange(trees) * leaves, np.int32) + codes.slice(0, 1) * 0
    flat = np.pad(tests, ((0, 0), (0, 1))).ravel()
    inputs, thresholds = graph.constant(flat // CODES, np.int32), graph.constant(flat % CODES, np.int32)
    for level in range(forest.depth):
        at = nodes + (2**level - 1)
        passed = codes.op("GatherElements", inputs.op("Gather", at), axis=1) > thresholds.op("Gather", at)
        nodes = nodes + passed.astype(np.int32) * 2**level
    weights = graph.constant(forest.weights.reshape(-1, outputs))
    return weights.op("Gather", nodes).sum(axis=1)
