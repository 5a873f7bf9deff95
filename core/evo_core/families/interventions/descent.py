"""L-BFGS on rescaled parameters."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from evo_core.types import Floats

Objective = Callable[[Floats], tuple[float, Floats]]  # the loss and its gradient


def descend(objective: Objective, start: Floats, curvature: Floats, steps: int, tolerance: float) -> Floats:
    """`curvature` guesses the Hessian's diagonal. Without it, the weights of rare levels would crawl."""
    scale = 1 / np.sqrt(curvature)

    def rescaled(moved: Floats) -> tuple[float, Floats]:
        loss, gradient = objective(start + moved.reshape(start.shape) * scale)
        return loss, (gradient * scale).ravel()

    found = minimize(
        rescaled,
        np.zeros(start.size),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": steps, "ftol": tolerance, "gtol": 1e-8},
    )
    return np.asarray(start + found.x.reshape(start.shape) * scale)
