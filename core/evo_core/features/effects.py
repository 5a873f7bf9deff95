"""Crossed random effects: one linear model over the values of many keys, with a variance for each key."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from evo_core.data.texts import Texts
from evo_core.features.fitted import Fitted
from evo_core.features.formulas import Effects
from evo_core.features.keys import Hasher
from evo_core.features.scores import Problem
from evo_core.features.slots import Levels, Slots
from evo_core.features.solver import solve
from evo_core.features.source import Sample, Source
from evo_core.onnx_graph import Tensor
from evo_core.randomness import stream
from evo_core.types import Floats, Indices

ROUNDS = 3  # of the estimation of variances
_FIRST_VARIANCE = {True: 8.0, False: 0.5}  # of all effects together: of a logit, or a standardised number
_OUTPUTS = 3  # on which they are estimated
_BLOCK_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class EffectsScore(Fitted):
    """The sum of the effects in a row's slots."""

    hasher: Hasher
    slots: Slots
    table: Floats  # (slots, outputs)
    intercepts: Floats

    @classmethod
    def fit(cls, formula: Effects, source: Source, sample: Sample) -> tuple[Self, Floats]:
        hasher, problem = Hasher.of(formula.keys, source), Problem.of(source, sample)
        shape = (len(sample.rows), len(formula.keys))
        found, is_seen, placements, size = np.empty(shape, np.int32), np.zeros(shape, bool), [], 0
        for number, key in enumerate(formula.keys):
            levels = Levels.of(Hasher.of([key], source)(source.values, sample.rows)[:, 0])
            placements.append(placement := levels.place(slice(None)))
            found[:, number], size = size + placement.slots[levels.codes], size + placement.size
            for fold in sample.folds:
                counts = np.bincount(levels.codes[fold.train], minlength=len(levels.hashes))
                is_seen[fold.validation, number] = counts[levels.codes[fold.validation]] > 0
        slots, order = Slots.of(placements)
        bounds = np.arange(0, found.size + 1, shape[1], dtype=np.int32 if found.size < 2**31 else np.int64)
        ones: Floats = np.ones(found.size, np.float32)
        x: csr_array = csr_array((ones, found.ravel(), bounds), shape=(shape[0], size))
        held = csr_array((is_seen.ravel().astype(np.float32), x.indices, x.indptr), shape=x.shape)
        scales, noise = _variances(x, slots.starts, problem, stream(source.seed, "probe"))
        member = problem.member(x, lambda _: (scales / noise)[:, None], held)
        factors, intercepts, scores = problem.stack([member])
        table = (member.coefficients[order] * factors).astype(np.float32)
        return cls(str(formula), hasher, slots, table, intercepts), scores

    @property
    def width(self) -> int:
        return len(self.intercepts)

    def transform(self, values: Floats, texts: Texts) -> Floats:
        scores, step = (
            np.empty((len(values), self.width), np.float32),
            1 + _BLOCK_CELLS // len(self.slots.starts),
        )
        for start in range(0, len(values), step):
            slots, _ = self.slots.find(self.hasher(values[start : start + step]))
            scores[start : start + step] = self.table[slots].sum(axis=1, dtype=float) + self.intercepts
        return scores

    def onnx(self, values: Tensor) -> Tensor:
        slots, _ = self.slots.onnx(self.hasher.onnx(values))
        effects = values.graph.constant(self.table).take(slots, axis=0)
        return (effects.sum(axis=1) + self.intercepts).astype(np.float32)


def _variances(
    x: csr_array, starts: Indices, problem: Problem, rng: np.random.Generator
) -> tuple[Floats, float]:
    """The prior deviation of each slot's effect, and that of the noise, by MacKay's (1992) updates.

    A key's variance becomes its squared effects over its effective number of parameters. That is a trace, for
    which one random probe is enough (Hutchinson, 1989).
    """
    sizes, weights = np.diff(starts, append=x.shape[1]), problem.weights[:, -1:]
    variances, noise = np.full(len(starts), _FIRST_VARIANCE[problem.has_classes] / len(starts)), 1.0
    commonest = np.argsort(-(weights[:, 0] @ problem.y), kind="stable")[:_OUTPUTS]

    def scales() -> Floats:
        each = np.repeat(np.sqrt(variances), sizes).astype(np.float32)
        each[starts] = 0
        return each

    for _ in range(ROUNDS):
        squares, parameters, errors, prior = (
            np.zeros(len(starts)),
            np.zeros(len(starts)),
            0.0,
            scales()[:, None],
        )
        for y in problem.y.T[commonest, :, None]:
            effects, intercept = solve(x, y, weights / noise, prior, problem.has_classes)
            scores = x @ effects + intercept
            errors += float((weights * (scores - y) ** 2).sum())
            hessians = weights * (expit(scores) * expit(-scores) + 1e-4 if problem.has_classes else 1 / noise)
            probe = rng.choice(np.array([-1, 1], np.float32), y.shape) / np.sqrt(hessians)
            answer, _ = solve(x, probe, hessians, prior, False)
            squares += np.add.reduceat(effects[:, 0] ** 2, starts)
            parameters += np.add.reduceat((answer * (x.T @ (hessians * probe)))[:, 0], starts)
        variances = (squares + variances) / (np.maximum(parameters, 0) + 1)
        if not problem.has_classes:
            noise = max(1e-3, errors / max(1.0, len(weights) * len(commonest) - float(parameters.sum())))
    return scales(), noise**0.5
