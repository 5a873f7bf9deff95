"""A trained deep causal network, and how it answers.

Its input units are the embedded features with the input role, then the targets on the input side. Its output
units are the targets on the output side, then the features with the output role.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import softmax

from evo_core import plots
from evo_core.batches import by_blocks
from evo_core.bundle import Bundle
from evo_core.errors import counted
from evo_core.learners.interface import Predictor
from evo_core.learners.network import onnx
from evo_core.learners.network.embedding import Embedding
from evo_core.learners.rows import FeatureRows
from evo_core.learners.tensors import TensorRows
from evo_core.nn.layers import Layer, Network, layers_in
from evo_core.nn.onnx import hidden, outputs_of
from evo_core.onnx_graph import Tensor
from evo_core.serialisation import pack, unpack
from evo_core.types import Floats, Mask


@dataclass(frozen=True)
class Evidence:
    """How a network with targets among its inputs infers them: it tries each candidate, and weighs it by how
    well the outputs then explain the known features."""

    explained: Embedding  # the feature outputs
    is_cause: Mask
    candidates: Floats  # (candidates, input targets)
    log_prior: Floats  # (candidates,)
    variance: Floats  # (feature outputs,)


@dataclass(frozen=True)
class DeepNetwork(Predictor):
    embedding: Embedding
    table: Floats  # (entries, category width)
    scales: Floats  # (input units,) without those of the targets
    network: Network
    has_classes: bool
    evidence: Evidence | None = None

    def inputs(self, x: Floats) -> Floats:
        """(rows, features) -> (rows, input units), as float64.

        There BLAS's rounding, which depends on a row's position, is too small to matter.
        """
        units = self.embedding.fixed(x)
        if len(self.embedding.listed):
            units = np.concatenate(
                [units, self.table[self.embedding.looked_up(x)].reshape(len(x), -1)], axis=1
            )
        return np.multiply(units, self.scales, dtype=float)

    def scores(self, rows: FeatureRows) -> Floats:
        answer = self._infer if self.evidence else lambda x: self._exact.outputs(self.inputs(x))
        return self._by_blocks(answer, rows)

    def hidden(self, rows: FeatureRows, depth: int) -> Floats:
        return self._by_blocks(lambda x: self._exact.hidden(self.inputs(x), depth), rows)

    def onnx(self, rows: TensorRows) -> Tensor:
        if self.evidence:
            return onnx.infer(self, self.evidence, rows.x)
        return outputs_of(self.network, onnx.inputs(self, rows.x))

    def onnx_hidden(self, rows: TensorRows, depth: int) -> Tensor:
        return hidden(self.network, onnx.inputs(self, rows.x), depth)

    def layers(self) -> Sequence[plots.Layer]:
        network, units = self.network, len(self.scales)
        layers = [plots.Layer("embedding", units, [counted(units, "unit")])]
        for at, (width, activation) in enumerate(zip(network.widths, network.activations, strict=True)):
            skips = at in network.skips
            details = [counted(width, f"{activation} unit"), *["skip connection"] * skips]
            layers.append(plots.Layer(f"hidden {at + 1}", width, details, bypass=at + 1 if skips else None))
        return layers

    def _by_blocks(self, work: Callable[[Floats], Floats], rows: FeatureRows) -> Floats:
        return by_blocks(work, rows.x, max(len(self.scales), *self.network.widths), 40_000)

    @cached_property
    def _exact(self) -> Network:
        layers = [Layer(weights.astype(float), bias.astype(float)) for weights, bias in self.network.layers]
        return replace(self.network, layers=layers)

    def _infer(self, x: Floats) -> Floats:
        assert self.evidence is not None
        explained, is_cause, candidates, log_prior, variance = vars(self.evidence).values()
        inputs, known, effects = self.inputs(x), explained.as_outputs(x), int((~is_cause).sum())
        logits, answers = (
            np.empty((len(x), len(candidates))),
            np.empty((len(x), len(candidates), len(is_cause))),
        )
        for at, candidate in enumerate(candidates):
            outputs = self._exact.outputs(np.hstack([inputs, np.tile(candidate, (len(x), 1))]))
            # Student's t, not a Gaussian: one outlying cell must not outvote all the others.
            surprise = np.log1p(np.square(outputs[:, effects:] - known) / (4 * variance))
            logits[:, at] = log_prior[at] - 3.5 * np.nansum(surprise, axis=1)
            answers[:, at, is_cause], answers[:, at, ~is_cause] = candidate, outputs[:, :effects]
        logits -= logits.max(axis=1, keepdims=True)
        if self.has_classes:
            return logits
        return np.asarray(np.einsum("rc,rco->ro", softmax(logits, axis=1), answers))

    def to_bundle(self) -> Bundle:
        network = self.network
        meta = {"activations": list(network.activations), "skips": sorted(network.skips)}
        own = pack(self, without=["network", "evidence"])
        evidence = [pack(self.evidence)] if self.evidence else []
        return Bundle({**own.meta, **meta}, {**own.arrays, **network.arrays()}).holding("evidence", evidence)

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        evidence = next((unpack(Evidence, part) for part in bundle.parts("evidence")), None)
        network = Network(layers_in(bundle.arrays), "relu", bundle.meta["activations"], bundle.meta["skips"])
        return unpack(cls, bundle, network=network, evidence=evidence)
