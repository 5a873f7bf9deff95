"""Adam's arithmetic (Kingma and Ba, 2015), in place, for parameters of any layout."""

import numpy as np

from evo_core.types import Floats

BETA_1, BETA_2, EPSILON = 0.9, 0.99, 1e-8


def schedule(steps: int) -> Floats:
    """Each step's share of the learning rate: a short warm-up, then down to zero."""
    progress = (np.arange(steps) + 0.5) / steps
    return np.asarray(np.minimum(progress / 0.05, (1 - progress) / 0.95))


def to_step(gradient: Floats, first: Floats, second: Floats, count: int, rate: float, rows: int) -> None:
    """Take a gradient summed over `rows` into the moments, and overwrite it with step number `count`.

    The moments are kept as plain discounted sums; their constant factors go into two scalars.
    """
    first_scale = (1 - BETA_1) / (1 - BETA_1**count)
    root_scale = root_factor(count)
    first *= BETA_1
    first += gradient
    second *= BETA_2
    second += np.square(gradient, gradient)
    np.sqrt(second, gradient)
    gradient += EPSILON * rows / root_scale
    np.divide(first, gradient, gradient)
    gradient *= rate * first_scale / root_scale


def root_factor(count: int) -> float:
    """Turns the root of the second moment into the gradient's root mean square."""
    return float(((1 - BETA_2) / (1 - BETA_2**count)) ** 0.5)


def flush(*arrays: Floats) -> None:
    """Call this now and then: a dead unit's numbers would turn denormal, which is slow."""
    for array in arrays:
        array[np.abs(array) < 1e-25] = 0
