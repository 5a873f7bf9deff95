"""Inference under the default preset, which treats a network's outputs as a noise model of the known cells.

Arrays of cells are (units, rows), or (networks, units, rows). Unknown outputs simply drop out.
"""

import numpy as np

from evo_core.data.encoded_schema import EncodedSchema
from evo_core.families.causal.networks import Networks
from evo_core.nn.activations import ACTIVATIONS, Activation
from evo_core.types import Floats, Mask

LEAST_SHARE = 0.02  # no category is taken to be rarer than this
DESCENT_STEPS = 20


def drive(networks: Networks, inputs: Floats) -> Floats:
    """The hidden layer's pre-activations (networks, hidden, rows), from expanded rows (rows, units)."""
    weights = networks.weights_of(networks.is_input)
    return np.asarray(weights.mT @ inputs.T + networks.hidden_bias[:, :, None])


def respond(
    networks: Networks, activation: Activation, drive: Floats, wanted: slice
) -> tuple[Floats, Floats]:
    """The `wanted` outputs, and the hidden units' slopes. It overwrites `drive`."""
    slope = np.empty_like(drive)
    ACTIVATIONS[activation](drive, slope)
    return networks.weights[:, wanted] @ drive + networks.output_bias[:, wanted, None], slope


def log_likelihood(
    units: EncodedSchema, outputs: Floats, cells: Floats, counted: Mask, variance: Floats
) -> Floats:
    """(networks, rows), up to a constant: Gaussian for a number, and the predicted share for a category."""
    count = len(cells)
    is_category = units.is_category[:count]
    total = np.zeros((len(outputs), cells.shape[1]), outputs.dtype)
    if (numbers := np.flatnonzero(~is_category)).size:
        noise = variance[:, numbers, None]
        surprise = np.square(outputs[:, numbers] - cells[numbers]) / noise
        # Student's t, not a plain Gaussian: one outlying cell must not outvote all the others.
        terms = -3.5 * np.log1p(surprise / 4) - 0.5 * np.log(noise)
        total += np.where(counted[:, numbers], terms, 0).sum(axis=1)
    if (categories := np.flatnonzero(is_category)).size:
        scale, centre = (a[categories, None].astype(outputs.dtype) for a in (units.scales, units.centres))
        holds = cells[categories] * scale + centre > 0.5
        stands_alone = np.bincount(units.owners)[units.owners[categories], None] == 1
        shares = np.clip(outputs[:, categories] * scale + centre, LEAST_SHARE, 1 - LEAST_SHARE)
        terms = np.log(np.where(holds, shares, 1 - shares))
        total += np.where(counted[:, categories] & (holds | stands_alone), terms, 0).sum(axis=1)
    return total


def explain(
    networks: Networks, activation: Activation, start: Floats, free: Mask, cells: Floats, precision: Floats
) -> tuple[Floats, Floats]:
    """Forward-backward inference: the free inputs that best explain the known outputs, and the final drive.

    It minimises sum(precision (cells - outputs)²) + sum(inputs²). The second term, a standard normal prior,
    keeps inputs from running off. Each cell sets its own step size (Rprop: Riedmiller and Braun, 1993).
    """
    plain = slice(len(cells))
    movable = np.flatnonzero(free.any(axis=(0, 2)))
    w_free, w_out, free = networks.weights[:, movable], networks.weights[:, plain], free[:, movable]
    cells = np.nan_to_num(cells)
    moved, last = np.zeros((2, *free.shape), start.dtype)
    stride = 0.5 * free.astype(start.dtype)
    for _ in range(DESCENT_STEPS):
        outputs, slope = respond(networks, activation, start + w_free.mT @ moved, plain)
        slope *= w_out.mT @ (precision * (cells - outputs))
        heading = np.sign(w_free @ slope - moved)
        stride *= np.where(heading * last < 0, 0.5, 1).astype(start.dtype)
        moved += stride * heading
        last = heading
    inputs = np.zeros((len(moved), *cells.shape), start.dtype)
    inputs[:, movable] = moved
    return inputs, start + w_free.mT @ moved
