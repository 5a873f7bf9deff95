"""A unit is one level of one variable. The units of all variables lie side by side on a last axis."""

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from evo_core.families.interventions.rows import UNKNOWN, Levels
from evo_core.types import Floats, Indices, Mask

TINY = 1e-300


def starts(levels: Levels) -> Indices:  # (variables,) each one's first unit
    return np.cumsum([0, *levels])[:-1]


def owners(levels: Levels) -> Indices:  # (units,) each one's variable
    return np.repeat(np.arange(len(levels)), levels)


def by_variable(values: Floats, levels: Levels) -> list[Floats]:
    return np.split(values, starts(levels)[1:], axis=-1)


def one_hot(x: Indices, levels: Levels, regime: Indices | None = None, regimes: int = 1) -> csr_array:
    """(rows, regimes * units): each regime has units of its own. An unknown cell turns none on."""
    known, width = x != UNKNOWN, sum(levels)
    columns = x + starts(levels) + (0 if regime is None else regime[:, None] * width)
    ends = np.append(0, known.sum(axis=1).cumsum())
    return csr_array((np.ones(ends[-1]), columns[known], ends), shape=(len(x), regimes * width))


def features(regimes: Mask) -> Floats:  # (regimes, 1 + actions)
    return np.hstack([np.ones((len(regimes), 1)), regimes])


def softmax(logits: Floats, levels: Levels) -> tuple[Floats, Floats]:
    """Probabilities within each variable, and their logarithms."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    powers = np.exp(shifted)
    totals = np.add.reduceat(powers, starts(levels), axis=-1) + TINY
    owner = owners(levels)
    return powers / totals[..., owner], shifted - np.log(totals)[..., owner]


def draw(weights: Floats, rng: Generator) -> Indices:
    """A position on the last axis for each row of weights, which need not sum to 1."""
    return choose(weights, rng.random(weights.shape[:-1]))


def choose(weights: Floats, uniform: Floats) -> Indices:
    cumulative = weights.cumsum(axis=-1)
    return np.asarray((cumulative[..., :-1] <= uniform[..., None] * cumulative[..., -1:]).sum(axis=-1))
