"""One DAG with its tables: marginals, the probability of partial rows, and samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from evo_core.families.interventions.dag.orders import members
from evo_core.families.interventions.dag.tables import cell_of
from evo_core.families.interventions.rows import UNKNOWN, Levels
from evo_core.families.interventions.units import choose, draw
from evo_core.types import Floats, Indices

WIDEST = 2**16  # cells of the frontier, beyond which sampling takes over
BATCH = 2**22


@dataclass(frozen=True, eq=False)
class Network:
    levels: Levels
    parents: Sequence[int]  # each variable's, as a set
    tables: Sequence[Floats]  # each variable's, (regimes, parent states, levels)

    @cached_property
    def _frontiers(self) -> list[tuple[int, list[int]]]:
        """Variables after their parents, each with those so far that a later one still needs."""
        steps, done = list[tuple[int, list[int]]](), 0

        def needed(placed: int) -> list[int]:
            waiting = [parents for child, parents in enumerate(self.parents) if not placed >> child & 1]
            return [each for each in members(placed) if any(parents >> each & 1 for parents in waiting)]

        for _ in self.parents:
            ready = [v for v, parents in enumerate(self.parents) if not (done >> v & 1 or parents & ~done)]
            frontier, child = min(((needed(done | 1 << v), v) for v in ready), key=lambda s: len(s[0]))
            done |= 1 << child
            steps.append((child, frontier))
        return steps

    def chance(self, x: Indices, regime: Indices) -> Floats:
        """(rows,) for complete rows."""
        chances = np.ones(len(x))
        for child, table in enumerate(self.tables):
            chances *= table[regime, cell_of(x.T, members(self.parents[child]), self.levels), x[:, child]]
        return chances

    def propagate(self, x: Indices, regime: Indices, samples: int, rng: Generator) -> tuple[Floats, Floats]:
        """The chance of each row's known cells, (rows,), and an empty row's marginals, (rows, units)."""
        width = max(math.prod(self.levels[v] for v in frontier) for _, frontier in self._frontiers)
        uniform = rng.random((len(self.levels), samples)) if width > WIDEST else None
        step = max(1, BATCH // (max(self.levels) * (width if uniform is None else samples)))
        batches = ((x[at : at + step], regime[at : at + step]) for at in range(0, len(x), step))
        parts = [self._sum(*each) if uniform is None else self._weigh(*each, uniform) for each in batches]
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def _table_given(self, child: int, x: Indices, table: Floats) -> Floats:
        """(rows, anything, levels) with zeros at the levels that a row rules out."""
        known = x[:, child, None, None]
        return np.asarray(table * ((known == UNKNOWN) | (known == np.arange(self.levels[child]))))

    def _sum(self, x: Indices, regime: Indices) -> tuple[Floats, Floats]:
        """Exactly, carrying the joint table of the frontier along."""
        row = len(self.levels)  # einsum's name for that axis
        joint: Any = np.ones(len(x))  # NumPy's types do not know einsum's form with lists
        held, marginals = list[int](), {}
        for child, frontier in self._frontiers:
            family = [*members(self.parents[child]), child]
            table = self._table_given(child, x, self.tables[child][regime])
            table = table.reshape(len(x), *(self.levels[variable] for variable in family))
            of_parents = np.einsum(joint, [row, *held], [row, *family[:-1]])
            marginals[child] = np.einsum(of_parents, [row, *family[:-1]], table, [row, *family], [row, child])
            joint, held = np.einsum(joint, [row, *held], table, [row, *family], [row, *frontier]), frontier
        return joint, np.hstack([marginals[child] for child in range(row)])

    def _weigh(self, x: Indices, regime: Indices, uniform: Floats) -> tuple[Floats, Floats]:
        """By likelihood weighting. All rows share the `uniform` numbers, (variables, samples)."""
        drawn = np.zeros((len(self.levels), len(x), uniform.shape[1]), np.intp)
        weights, marginals = np.ones(drawn.shape[1:]), {}
        for child, _ in self._frontiers:
            cell = cell_of(drawn, members(self.parents[child]), self.levels)
            chances = self._table_given(child, x, self.tables[child][regime[:, None], cell])
            weights *= chances.sum(axis=2)
            drawn[child], marginals[child] = choose(chances, uniform[child]), chances.mean(axis=1)
        return weights.mean(axis=1), np.hstack([marginals[child] for child in range(len(self.levels))])

    def sample(self, count: int, rng: Generator) -> Indices:
        """(count, variables) in the first regime."""
        drawn = np.zeros((len(self.levels), count), np.intp)
        for child, _ in self._frontiers:
            cell = cell_of(drawn, members(self.parents[child]), self.levels)
            drawn[child] = draw(self.tables[child][0, cell], rng)
        return drawn.T
