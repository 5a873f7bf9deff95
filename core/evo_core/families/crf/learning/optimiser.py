"""Raising the penalised likelihood by L-BFGS, either straight on its gradient or inside EM."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from evo_core.families.crf.learning.objective import Expectation, Likelihood, Parameters
from evo_core.families.crf.settings import Learning
from evo_core.types import Floats

STEPS_IN_M = 10
# Biases and tables are held near their start, or a class that is never on would send them to infinity.
OFFSET_PENALTY = 0.1
CURVATURE = 0.005  # a typical p (1 - p) of a node, for scaling the steps


class Ascent:
    """The parameters as one vector, scaled so that J curves about equally in every direction."""

    def __init__(self, likelihood: Likelihood, origin: Parameters, l2: float, shared: bool) -> None:
        self.likelihood, self.origin = likelihood, origin
        levels, features, classes = origin.weights.shape
        squares, nodes = np.zeros((levels, features, 1)), np.zeros((levels, 1))
        for batch in likelihood.batches:
            for level, rows in enumerate(batch.features):
                squares[level, :, 0] += batch.weight * np.einsum("nf,nf->f", rows, rows)
                nodes[level] += batch.weight * len(rows)
        if shared:
            squares = squares.sum(axis=0, keepdims=True)
        learned = np.ones_like(origin.log_tables) * [[0, 1], [1, 1]]
        self._penalties = (l2, OFFSET_PENALTY, OFFSET_PENALTY)
        self._scales = (
            np.repeat((l2 + CURVATURE * squares) ** -0.5, classes, axis=2),
            np.repeat((OFFSET_PENALTY + CURVATURE * nodes) ** -0.5, classes, axis=1),
            learned * (OFFSET_PENALTY + CURVATURE * classes * nodes[1:, :, None]) ** -0.5,
        )

    def run(self, start: Parameters, steps: int, learning: Learning) -> Parameters:
        vector = self.pack(start)
        if learning == "gradient":
            return self.unpack(self._climb(vector, steps, None))
        for done in range(0, steps, STEPS_IN_M):
            held = self.likelihood.expectations(self.unpack(vector))
            vector = self._climb(vector, min(STEPS_IN_M, steps - done), held)
        return self.unpack(vector)

    def pack(self, parameters: Parameters) -> Floats:
        parts = [
            np.divide((part - origin)[: len(scale)], scale, out=np.zeros_like(scale), where=scale > 0)
            for part, origin, scale in zip(parameters, self.origin, self._scales, strict=True)
        ]
        return np.concatenate([part.ravel() for part in parts])

    def unpack(self, vector: Floats) -> Parameters:
        return Parameters(
            *(origin + move for origin, move in zip(self.origin, self._moves(vector), strict=True))
        )

    def loss(self, vector: Floats, held: Sequence[Expectation] | None = None) -> tuple[float, Floats]:
        """Minus the penalised J, and its gradient."""
        value, gradient = self.likelihood(self.unpack(vector), held)
        slopes = []
        for move, slope, penalty, scale in zip(
            self._moves(vector), gradient, self._penalties, self._scales, strict=True
        ):
            value -= penalty / 2 * float(np.square(move).sum())
            summed = slope.sum(axis=0, keepdims=True) if len(move) < len(slope) else slope  # shared weights
            slopes.append(((penalty * move - summed) * scale).ravel())
        return -value, np.concatenate(slopes)

    def _moves(self, vector: Floats) -> list[Floats]:
        parts = np.split(vector, np.cumsum([scale.size for scale in self._scales[:-1]]))
        return [part.reshape(scale.shape) * scale for part, scale in zip(parts, self._scales, strict=True)]

    def _climb(self, vector: Floats, steps: int, held: Sequence[Expectation] | None) -> Floats:
        found = minimize(
            self.loss,
            vector,
            args=(held,),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": steps, "maxfun": 2 * steps, "ftol": 1e-5},
        )
        return np.asarray(found.x)
