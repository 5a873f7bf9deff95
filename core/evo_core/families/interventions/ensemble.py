"""A mixture of the finalists' distributions. Who takes part depends on how new the regime is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from evo_core.families.interventions.genome import Genome
from evo_core.families.interventions.layout import Layout
from evo_core.families.interventions.member import Member
from evo_core.families.interventions.rows import Rows, places_among
from evo_core.types import Floats, Indices, Mask

TRIED, NEW_COMBINATION, DECLARED_ACTION = range(3)
EM_ROUNDS = 200
LEAST_WEIGHT = 0.02  # below it, a member costs more time than it is worth


def candidates(ranked: Sequence[Genome], most: int) -> Mask:
    """(3, genomes): the best few that can answer for a regime of each novelty."""
    poolings = np.array([genome.pooling for genome in ranked])
    able = np.array([np.ones(len(ranked), bool), poolings != "independent", poolings == "perfect"])
    return np.asarray(able & (able.cumsum(axis=1) <= most))


def stack(held_out: Floats) -> Floats:
    """The weights under which rows with these log-probabilities, (members, rows), are likeliest. By EM."""
    chances, weights = np.exp(held_out - held_out.max(axis=0)), np.full(len(held_out), 1 / len(held_out))
    for _ in range(EM_ROUNDS):
        weights = weights * (chances / (weights[:, None] * chances).sum(axis=0)).mean(axis=1)
    weights[weights < LEAST_WEIGHT] = 0
    return np.asarray(weights / weights.sum())


@dataclass(frozen=True, eq=False)
class Ensemble:
    layout: Layout
    members: Sequence[Member]  # the best genome's first
    weights: Floats  # (3, members) for each novelty; all zero where no member can answer

    @classmethod
    def of(cls, layout: Layout, members: Sequence[Member], held_out: Floats, most: int) -> Self:
        weights = np.zeros((3, len(members)))
        for novelty, offered in enumerate(candidates([member.genome for member in members], most)):
            if offered.any():
                weights[novelty, offered] = stack(held_out[offered])
        kept = [0, *(np.flatnonzero(weights[:, 1:].any(axis=0)) + 1)]
        return cls(layout, [members[at] for at in kept], weights[:, kept])

    def best(self) -> Self:
        return type(self)(self.layout, self.members[:1], candidates([self.members[0].genome], 1) * 1.0)

    @property
    def tried(self) -> Mask:  # (regimes, actions)
        return self.members[0].regimes

    @property
    def declared(self) -> Mask:
        """(actions,): those that no row had, but whose effect follows from the values that they set."""
        is_declared = np.array([action.is_declared for action in self.layout.actions])
        return np.asarray(is_declared & ~self.tried.any(axis=0) & self.weights[DECLARED_ACTION].any())

    @property
    def known(self) -> Mask:  # (actions,)
        return np.asarray(self.tried.any(axis=0) | self.declared)

    def covers(self, actions: Mask) -> Mask:
        """Which rows some member answers for. The other methods take only such rows."""
        return np.asarray(self._shares(actions).any(axis=1))

    def _shares(self, actions: Mask) -> Floats:  # (rows, members)
        novelty = np.where(places_among(actions, self.tried) < 0, NEW_COMBINATION, TRIED)
        novelty[actions[:, self.declared].any(axis=1)] = DECLARED_ACTION
        return np.asarray(self.weights[novelty])

    def log_prob(self, rows: Rows, or_pseudo: bool = False) -> Floats:
        logs = np.full(len(rows), -np.inf)
        for member, share in zip(self.members, self._shares(rows.actions).T, strict=True):
            if (at := share > 0).any():
                logs[at] = np.logaddexp(logs[at], np.log(share[at]) + member.log_prob(rows[at], or_pseudo))
        return logs

    def marginals(self, regimes: Mask) -> Floats:  # (regimes, units)
        marginals = np.zeros((len(regimes), sum(self.layout.levels)))
        for member, share in zip(self.members, self._shares(regimes).T, strict=True):
            if (at := share > 0).any():
                marginals[at] += share[at, None] * member.marginals(regimes[at])
        return marginals

    def sample(self, regime: Mask, count: int, rng: Generator) -> Indices:  # (count, variables)
        parts = zip(self.members, rng.multinomial(count, self._shares(regime[None])[0]), strict=True)
        return rng.permutation(np.vstack([each.sample(regime, part, rng) for each, part in parts if part]))
