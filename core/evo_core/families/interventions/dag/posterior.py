"""What the rows say about the graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator

from evo_core.families.interventions.dag.orders import Orders, pick
from evo_core.families.interventions.dag.scores import family_weights
from evo_core.families.interventions.dag.unweighted import unweighted_log_evidence
from evo_core.families.interventions.dag.views import Views
from evo_core.families.interventions.genome import Genome
from evo_core.families.interventions.rows import Tally
from evo_core.types import Floats, Indices, Mask


def views_for(tally: Tally, genome: Genome, targets: Mask) -> Views:
    if genome.pooling == "perfect":
        return Views.of_surgery(targets)
    return Views.of_actions(len(tally.levels), tally.regimes.shape[1], genome.max_actions)


def _sum_views(weights: Floats) -> Floats:
    top = np.nan_to_num(weights.max(axis=-1), neginf=0)
    with np.errstate(divide="ignore"):
        return np.asarray(top + np.log(np.exp(weights - top[..., None]).sum(axis=-1)))


@dataclass(frozen=True, eq=False)
class Posterior:
    """A DAG is given as (children, 2): each child's parent set and view."""

    views: Views
    sets: Indices  # (parent sets,)
    weights: Floats  # (children, parent sets, views)

    @classmethod
    def of(cls, tally: Tally, genome: Genome, targets: Mask) -> Self:
        views = views_for(tally, genome, targets)
        return cls(views, *family_weights(tally, views, genome))

    @cached_property
    def orders(self) -> Orders:
        return Orders(self.sets, _sum_views(self.weights))

    def log_probabilities(self) -> Floats:  # (children, parent sets, views)
        return self.weights + self.orders.log_support()[..., None]

    def best(self) -> Indices:
        return self._trace(Orders(self.sets, self.weights.max(axis=2), np.maximum), None)

    def draw(self, rng: Generator) -> Indices:
        return self._trace(self.orders, rng)

    def _trace(self, orders: Orders, rng: Generator | None) -> Indices:
        chosen = enumerate(orders.trace(rng))
        return np.array([(self.sets[at], pick(self.weights[child, at], rng)) for child, at in chosen])

    def edges(self, each_dag_once: bool = False) -> Floats:
        """(variables + actions, variables): the probability of each arrow."""
        in_set = self.sets >> np.arange(len(self.weights))[:, None] & 1 == 1  # (variables, parent sets)
        if each_dag_once:
            found = self._edges_by_banning(in_set)
        else:
            chances = np.exp(self.log_probabilities())
            found = np.vstack([in_set @ chances.sum(axis=2).T, self.views.parents.T @ chances.sum(axis=1).T])
        found[len(in_set) :] += (self.views.offered @ self.views.cuts).T  # known targets
        return np.clip(found, 0, 1)

    def _edges_by_banning(self, in_set: Mask) -> Floats:
        bans = [*in_set[:, :, None], *self.views.parents.T[:, None, :]]
        total = unweighted_log_evidence(self.orders)
        found = np.zeros((len(bans), len(in_set)))
        for source, child in np.ndindex(found.shape):
            if source != child and bans[source].any():
                weights = self.orders.weights.copy()
                weights[child] = _sum_views(np.where(bans[source], -np.inf, self.weights[child]))
                found[source, child] = -np.expm1(unweighted_log_evidence(Orders(self.sets, weights)) - total)
        return found
