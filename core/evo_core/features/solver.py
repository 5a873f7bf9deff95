"""Ridge and logistic regression on one sparse matrix, for several folds at once.

The folds are the columns of one dense block, so they share each pass over the matrix. The method is Newton's
with conjugate gradients (Lin, Weng and Keerthi, 2008).
"""

import numpy as np
from scipy.sparse import csc_array, csr_array
from scipy.special import expit, logit

from evo_core.types import Floats

NEWTON_STEPS, CONJUGATE_STEPS = 15, 40
TOLERANCE = 1e-3  # it stops when a step saves less than this share of the objective
_DIAGONAL = 0.01  # how much of the Hessian's diagonal preconditions it (Hsia, Chiang and Lin, 2018)
_INTERCEPT_SCALE, _TINY = 3.0, 1e-30


def losses(scores: Floats, y: Floats, is_logistic: bool) -> Floats:
    """The log loss of each logit, or half the squared error."""
    if is_logistic:
        return np.asarray(np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores))) - y * scores)
    return np.asarray((scores - y) ** 2 / 2)


def solve(
    x: csr_array, y: Floats, weights: Floats, scales: Floats, is_logistic: bool, tolerance: float = TOLERANCE
) -> tuple[Floats, Floats]:
    """The coefficients and intercepts that minimise the weighted loss + |coefficients / scales|² / 2.

    All is float32: `y` is (rows, 1), `weights` (rows, folds) and `scales` (columns, folds or 1).
    """
    folds, transposed = weights.shape[1], x.T
    squares = csr_array((x.data**2, x.indices, x.indptr), shape=x.shape).T
    # The last row of a block of parameters is the intercept's, and all are in units of their scales.
    scales = np.vstack([np.broadcast_to(scales, (x.shape[1], folds)), np.full(folds, _INTERCEPT_SCALE, "f")])

    def forward(block: Floats) -> Floats:
        block = block * scales
        return np.asarray(x @ block[:-1] + block[-1])

    def backward(block: Floats, matrix: csc_array) -> Floats:
        return np.vstack([matrix @ block, np.einsum("ij->j", block)])

    def objective(parameters: Floats, scores: Floats) -> Floats:
        loss = np.einsum("ij,ij->j", weights, losses(scores, y, is_logistic), dtype=float)
        return np.asarray(loss + _dots(parameters, parameters) / 2)

    start = (y[:, 0] @ weights + 0.5 * is_logistic) / (weights.sum(axis=0, dtype=float) + 1)
    start = (logit(start) if is_logistic else start).astype(np.float32)
    parameters, scores = np.zeros_like(scales), np.zeros_like(weights) + start
    value = objective(parameters, scores)
    for _ in range(NEWTON_STEPS):
        means = expit(scores) if is_logistic else scores
        hessians = weights * means * (1 - means) if is_logistic else weights
        residual = -(scales * backward(weights * (means - y), transposed) + parameters)
        diagonal = 1 + _DIAGONAL * scales**2 * backward(hessians, squares)
        step, moved, direction = np.zeros_like(scales), np.zeros_like(scores), residual / diagonal
        size, saved = _dots(residual, direction), np.zeros(folds)
        for count in range(1, CONJUGATE_STEPS + 1):
            change = forward(direction)
            bent = scales * backward(hessians * change, transposed) + direction
            length = size / (_dots(direction, bent) + _TINY)
            step += length * direction
            moved += length * change
            residual -= length * bent
            saved += (gain := length * size / 2)
            if (count * gain <= 0.3 * saved + tolerance * value / 10).all():  # Nash and Sofer, 1990
                break
            previous, size = size, _dots(residual, scaled := residual / diagonal)
            direction = scaled + size / (previous + _TINY) * direction
        for _ in range(10):
            reached = objective(parameters + step, scores + moved)
            if not (is_worse := reached > value * (1 + 1e-6)).any():
                break
            step[:, is_worse] /= 2
            moved[:, is_worse] /= 2
        parameters, scores, value = parameters + step, scores + moved, reached
        if (saved <= tolerance * value).all():
            break
    parameters *= scales
    return parameters[:-1], parameters[-1] + start


def _dots(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", a, b))
