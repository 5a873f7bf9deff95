"""Directions (inputs, groups) that tell each group from the other rows. `x` (rows, inputs) is centred."""

import numpy as np

from evo_core.nn.activations import sigmoid
from evo_core.types import Floats, Mask

LOGISTIC_STEPS = 12


def ridge_directions(x: Floats, gaps: Floats, penalty: float) -> Floats:
    """v = (C + penalty trace(C) / D)^-1 (mu1 - mu0). One factorisation serves all the groups' `gaps`."""
    covariance = (x.T @ x).astype(float) / len(x)
    covariance[np.diag_indices_from(covariance)] += penalty * covariance.trace() / len(covariance)
    return np.linalg.solve(covariance, gaps).astype(x.dtype)


def logistic_planes(
    x: Floats, groups: Mask, penalty: float, steps: int = LOGISTIC_STEPS
) -> tuple[Floats, Floats]:
    """The weights and biases with the least class-balanced log loss + penalty |w|² / 2 on standardised x.

    All groups descend at once by conjugate gradients, each with its own Newton step along its direction.
    """
    deviation = x.std(axis=0)
    deviation[deviation <= 1e-6 * deviation.max()] = np.inf
    design = np.hstack([x / deviation, np.ones((len(x), 1), x.dtype)])
    inside = np.ascontiguousarray(groups.T, x.dtype)  # (rows, groups)
    sizes = inside.sum(axis=0)
    balance = np.where(groups.T, 0.5 / sizes, 0.5 / (len(x) - sizes))
    pull = np.append(np.full(x.shape[1], penalty), 0).astype(x.dtype)[:, None]
    planes, heading, previous = np.zeros((3, design.shape[1], len(groups)), x.dtype)
    drive, error, slope = np.zeros((3, *inside.shape), x.dtype)
    tiny = np.finfo(x.dtype).tiny
    for step in range(steps):
        np.clip(drive, -30, 30, error)
        sigmoid(error, slope)
        error -= inside
        error *= balance
        gradient = design.T @ error + pull * planes
        if step:  # Polak and Ribière's rule
            heading *= (_dots(gradient, gradient - previous) / (_dots(previous, previous) + tiny)).clip(0)
        heading -= gradient
        previous = gradient
        change = np.matmul(design, heading, error)
        slope *= balance
        slope *= change
        curvature = _dots(slope, change) + _dots(pull * heading, heading)
        length = -_dots(gradient, heading) / (curvature + tiny)
        planes += length * heading
        change *= length
        drive += change
    return planes[:-1] / deviation[:, None], planes[-1]


def _dots(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", left, right))
