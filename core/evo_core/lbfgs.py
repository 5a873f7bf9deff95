"""L-BFGS, for the models that are fitted on all their rows at once."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from evo_core.types import Floats

Objective = Callable[[Floats], tuple[float, Floats]]  # from the parameters to the loss and its gradient


def lbfgs(objective: Objective, start: Floats, curvature: Floats | None = None, **options: float) -> Floats:
    """Minimise a smooth function.

    Returns:
        The parameters at which it stopped.
    """
    origin, scale = (0.0, 1.0) if curvature is None else (start, 1 / np.sqrt(curvature))

    def parameters(vector: Floats) -> Floats:
        return np.asarray(origin + vector.reshape(start.shape) * scale)

    def rescaled(vector: Floats) -> tuple[float, Floats]:
        loss, gradient = objective(parameters(vector))
        return loss, (gradient * scale).ravel()

    found = minimize(rescaled, (start - origin).ravel(), jac=True, method="L-BFGS-B", options=options)  # type: ignore[call-overload]
    return parameters(found.x)
