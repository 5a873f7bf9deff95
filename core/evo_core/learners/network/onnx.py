"""A deep network as ONNX nodes. A function mirrors the method that its docstring names."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from evo_core.learners.network.embedding import Embedding
from evo_core.nn.onnx import outputs_of
from evo_core.onnx_graph import Tensor, concatenate

if TYPE_CHECKING:
    from evo_core.learners.network.predictor import DeepNetwork, Evidence


def inputs(model: DeepNetwork, x: Tensor) -> Tensor:
    """`DeepNetwork.inputs`"""
    embedding = model.embedding
    parts = [_shaped(embedding, x).filled()] if len(embedding.sources) else []
    for feature, entries in zip(embedding.listed, embedding.entries, strict=True):
        parts.append(x.like(model.table).take(x.graph.integers(entries).take(x.take(feature).filled(-1)), 0))
    return concatenate(parts or [x.slice(0, 0)]).astype(float) * model.scales


def infer(model: DeepNetwork, evidence: Evidence, x: Tensor) -> Tensor:
    """`DeepNetwork._infer`, with all candidates at once: (candidates, rows, units)."""
    candidates, is_cause = evidence.candidates[:, None], evidence.is_cause
    effects, explained = int((~is_cause).sum()), int(evidence.explained.ends[3])
    per_row = x.slice(0, 1).filled().astype(float) * 0  # adding it repeats a constant for each row
    tried = per_row + candidates
    parts = [inputs(model, x) + np.zeros((len(candidates), 1, 1))] if len(model.scales) else []
    outputs = outputs_of(model.network, concatenate([*parts, tried]))
    logits = per_row + evidence.log_prior
    if explained:
        known = _shaped(evidence.explained, x).slice(0, explained).astype(float)
        errors = (outputs.slice(effects, effects + explained) - known).filled()
        surprise = (1 + errors * errors / (4 * evidence.variance)).op("Log").sum()
        logits = logits - 3.5 * surprise.op("Transpose")
    if model.has_classes:
        return logits
    order = np.argsort(np.argsort(~is_cause, kind="stable"))
    answers = concatenate([tried, outputs]).take(order)
    return (logits.softmax().op("Transpose").unsqueeze() * answers).sum(axis=0)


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
