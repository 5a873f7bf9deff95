"""Sampling from a field with too many states to sum."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.random import Generator

from evo_core.families.interventions.rows import Levels
from evo_core.families.interventions.units import draw, starts
from evo_core.types import Floats, Indices

BURN_IN, KEPT_SWEEPS, CHAINS = 100, 100, 256


def symmetric(field: Floats) -> Floats:
    """The couplings of an upper triangular field in both directions, without its diagonal."""
    upper = np.triu(field, 1)
    return upper + upper.mT


def _sweeps(field: Floats, levels: Levels, chains: int, rng: Generator) -> Iterator[tuple[Indices, Floats]]:
    """After each sweep: the states, (chains, variables), and the mean conditional of each unit."""
    couplings, identity = symmetric(field), np.eye(max(levels))
    x, hot = np.zeros((chains, len(levels)), np.intp), np.zeros((chains, len(field)))
    while True:
        means = np.empty(len(field))
        for variable, (first, count) in enumerate(zip(starts(levels), levels, strict=True)):
            units = slice(first, first + count)
            logits = hot @ couplings[:, units] + field.diagonal()[units]
            chances = np.exp(logits - logits.max(axis=1, keepdims=True))
            chances /= chances.sum(axis=1, keepdims=True)
            x[:, variable] = draw(chances, rng)
            hot[:, units] = identity[x[:, variable], :count]
            means[units] = chances.mean(axis=0)
        yield x, means


def gibbs_sample(field: Floats, levels: Levels, count: int, rng: Generator) -> Indices:
    """Each row ends a chain of its own, so the rows are independent."""
    return next(islice(_sweeps(field, levels, count, rng), BURN_IN, None))[0]


def gibbs_marginals(field: Floats, levels: Levels, rng: Generator) -> Floats:
    kept = islice(_sweeps(field, levels, CHAINS, rng), BURN_IN, BURN_IN + KEPT_SWEEPS)
    return np.asarray(np.mean([means for _, means in kept], axis=0))
