"""The learner `linear`: ridge or logistic regression on the one-hot features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import log_softmax

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import with_indicators
from evo_core.lbfgs import lbfgs
from evo_core.learners import tensors
from evo_core.learners.genes import Ladder, preparation_seconds
from evo_core.learners.interface import Course, Learner, Predictor, Shape
from evo_core.learners.layout import Layout
from evo_core.learners.rows import FeatureRows, TrainingSet
from evo_core.learners.tensors import TensorRows
from evo_core.onnx_graph import Tensor
from evo_core.serialisation import unpack
from evo_core.types import Floats, Indices, Record

ITERATIONS = 60  # of L-BFGS


class Linear(Record):
    penalty: float  # L2, against the loss summed over the rows


@dataclass(frozen=True)
class LinearModel(Predictor):
    used: Indices  # units
    watched: Indices  # those among them that have an indicator of missing values
    weights: Floats  # (used + watched + 1, outputs); the last row is the intercept

    def scores(self, rows: FeatureRows) -> Floats:
        x = with_indicators(rows.units[:, self.used], self.watched)
        return np.asarray(x @ self.weights[:-1] + self.weights[-1])

    def onnx(self, rows: TensorRows) -> Tensor:
        x = tensors.with_indicators(rows.units.take(self.used), self.watched)
        scores: Tensor = x @ self.weights[:-1] + self.weights[-1]
        return scores


class LinearLearner(Learner[Linear]):
    genes, resumes, is_random, constant = Linear, True, False, Linear(penalty=1e12)

    def ranges(self) -> Mapping[str, Any]:
        return {"penalty": Ladder(0.125, 1024)}

    def starts(self) -> Sequence[Mapping[str, Any]]:
        return [{"penalty": 8}, {"penalty": 64}, {"penalty": 1}]

    def share(self) -> float:
        return 0.3

    def seconds(self, genes: Linear, shape: Shape) -> float:
        each = 1e-4 + shape.rows * (shape.units * (0.4 + 0.1 * shape.outputs) + 25 * shape.outputs) * 1e-9
        return preparation_seconds(shape.rows, len(shape.levels)) + ITERATIONS * each

    def prediction_seconds(self, genes: Linear, shape: Shape) -> float:
        return 8e-9 * shape.units

    def fit(self, genes: Linear, data: TrainingSet, course: Course, rng: Generator) -> LinearModel:
        used, start = data.input_units, course.start
        units = data.units[:, used]
        has_gaps = np.isnan(units).any(axis=0) & data.layout.encoded.is_first[used]
        watched = start.watched if start else np.flatnonzero(has_gaps)
        x = np.pad(with_indicators(units, watched), [(0, 0), (0, 1)], constant_values=1)
        row_weights = np.ones(len(x), np.float32) if data.weights is None else data.weights
        penalties = np.append(np.full(x.shape[1] - 1, genes.penalty), 0)[:, None]

        def objective(weights: Floats) -> tuple[float, Floats]:
            scores = weights.T.astype(np.float32) @ x.T  # (outputs, rows)
            if data.classes:
                scores = log_softmax(scores, axis=0)
                errors, losses = np.exp(scores) - data.y.T, -scores * data.y.T
            else:
                errors = scores - data.y.T
                losses = np.square(errors) / 2
            loss = (losses * row_weights).sum(dtype=float) + (penalties * np.square(weights)).sum() / 2
            return loss, ((errors * row_weights) @ x).T + penalties * weights

        initial = start.weights if start else np.zeros((x.shape[1], data.y.shape[1]))
        curvature = (row_weights @ np.square(x))[:, None] / (4 if data.classes else 1) + penalties
        return LinearModel(
            used, watched, lbfgs(objective, initial, curvature, maxiter=course.steps(ITERATIONS))
        )

    @classmethod
    def load(cls, bundle: Bundle, layout: Layout) -> LinearModel:
        return unpack(LinearModel, bundle)

    @classmethod
    def words(cls, genes: Linear) -> str:
        return "a constant" if genes == cls.constant else "a linear model"
