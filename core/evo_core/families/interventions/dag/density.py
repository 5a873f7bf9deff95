"""P(x | a) as the average over all DAGs, or from the best one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from numpy.random import Generator

from evo_core.families.interventions.dag.network import Network
from evo_core.families.interventions.dag.posterior import Posterior, views_for
from evo_core.families.interventions.dag.predictive import Predictive, negligible
from evo_core.families.interventions.dag.tables import Evidence, Tables
from evo_core.families.interventions.genome import Genome
from evo_core.families.interventions.layout import Layout
from evo_core.families.interventions.rows import UNKNOWN, Arrays, Rows, Tally, distinct
from evo_core.families.interventions.units import TINY
from evo_core.randomness import stream
from evo_core.types import Floats, Indices, Mask

DRAWS = 200
SAMPLES = 40_000  # shared among the DAGs, where one is too dense to sum over
MOST_EXACT_IN_SEARCH = 12  # variables


@dataclass(frozen=True, eq=False)
class Dags:
    """Complete rows get the exact average. Marginals, samples and partial rows come from the drawn DAGs."""

    evidence: Evidence
    families: Indices  # (families, 3) child, parent set and view; none if there is no exact average
    weights: Floats  # (families,)
    dags: Indices  # (dags, children, 2) parent set and view
    shares: Floats  # (dags,)

    @cached_property
    def _predictive(self) -> Predictive:
        return Predictive(self.evidence, self.families, self.weights)

    def _networks(self, regimes: Mask) -> Iterator[tuple[float, Network]]:
        tables = Tables(self.evidence, regimes)

        @lru_cache(maxsize=64)
        def table(child: int, parents: int, view: int) -> Floats:
            return tables.of(child, parents, np.array([view]), np.ones(1))

        for share, dag in zip(self.shares.tolist(), self.dags.tolist(), strict=True):
            own = [table(child, *family) for child, family in enumerate(dag)]
            yield share, Network(self.evidence.tally.levels, [parents for parents, _ in dag], own)

    def _propagate(self, rows: Rows) -> tuple[Floats, Floats]:
        regimes, regime = distinct(rows.actions)
        chances, marginals = np.zeros(len(rows)), np.zeros((len(rows), sum(self.evidence.tally.levels)))
        rng = stream(0, "weighting")
        for share, network in self._networks(regimes):
            found = network.propagate(rows.x, regime, round(share * SAMPLES), rng)
            chances += share * found[0]
            marginals += share * found[1]
        return chances, marginals

    def log_prob(self, rows: Rows) -> Floats:
        logs, is_partial = np.empty(len(rows)), (rows.x == UNKNOWN).any(axis=1)
        if is_partial.any():
            logs[is_partial] = np.log(self._propagate(rows[is_partial])[0] + TINY)
        if len(whole := rows[~is_partial]) and len(self.families):
            logs[~is_partial] = self._predictive.log_prob(whole)
        elif len(whole):
            regimes, regime = distinct(whole.actions)
            chances = sum(share * net.chance(whole.x, regime) for share, net in self._networks(regimes))
            logs[~is_partial] = np.log(chances + TINY)
        return logs

    def marginals(self, regimes: Mask) -> Floats:
        return self._propagate(Rows(np.full((len(regimes), self.dags.shape[1]), UNKNOWN), regimes))[1]

    def sample(self, regime: Mask, count: int, rng: Generator) -> Indices:
        parts = zip(self._networks(regime[None]), rng.multinomial(count, self.shares), strict=True)
        return rng.permutation(np.vstack([net.sample(part, rng) for (_, net), part in parts if part]))

    def to_arrays(self) -> Arrays:
        own = {"families": self.families, "weights": self.weights, "dags": self.dags, "shares": self.shares}
        return {**own, **self.evidence.tally.to_arrays()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, genome: Genome, layout: Layout) -> Self:
        tally = Tally.from_arrays(layout.levels, arrays)
        evidence = Evidence(tally, views_for(tally, genome, layout.is_target), genome.ess, layout.expected)
        return cls(evidence, arrays["families"], arrays["weights"], arrays["dags"], arrays["shares"])


def fit_dags(tally: Tally, genome: Genome, layout: Layout, seed: int, to_score: bool = False) -> Dags:
    """A fit `to_score` complete rows takes either the exact average or, with many variables, the draws."""
    posterior = Posterior.of(tally, genome, layout.is_target)
    evidence = Evidence(tally, posterior.views, genome.ess, layout.expected)
    families: Indices = np.empty((0, 3), np.intp)
    weights: Floats = np.empty(0)
    if not genome.average:
        return Dags(evidence, families, weights, posterior.best()[None], np.ones(1))
    is_exact = not to_score or len(tally.levels) <= MOST_EXACT_IN_SEARCH
    if is_exact:
        child, place, view = np.nonzero(posterior.log_probabilities() > negligible(tally.levels))
        families = np.column_stack([child, posterior.sets[place], view])
        weights = posterior.weights[child, place, view]
    rng, draws = stream(seed, "dags"), 1 if to_score and is_exact else DRAWS
    dags, counts = np.unique([posterior.draw(rng) for _ in range(draws)], axis=0, return_counts=True)
    return Dags(evidence, families, weights, dags, counts / draws)
