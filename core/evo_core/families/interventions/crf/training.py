"""Fitting a CRF: by likelihood where its states can be summed, and by pseudo-likelihood beyond."""

import math

import numpy as np

from evo_core.families.interventions.crf.density import Crf
from evo_core.families.interventions.crf.exact import blocks_of, is_summable
from evo_core.families.interventions.descent import descend
from evo_core.families.interventions.genome import Genome
from evo_core.families.interventions.rows import Tally
from evo_core.families.interventions.units import features, one_hot, owners, softmax, starts
from evo_core.types import Floats, Mask

MOST_STEPS, TOLERANCE = 200, 1e-6


def strongest_pairs(tally: Tally, hot: Floats, share: float) -> Mask:
    """(variables, variables) above the diagonal: the pairs of most partial correlation within regimes."""
    first, second = np.triu_indices(len(tally.levels), 1)
    ranked = np.arange(len(first))
    if share < 1:
        bounds = np.searchsorted(tally.regime, np.arange(len(tally.regimes)))
        means = np.add.reduceat(hot * tally.counts[:, None], bounds) / tally.sizes[:, None]
        centred = hot - means[tally.regime]
        covariance = (centred.T * tally.counts) @ centred / tally.counts.sum()
        precision = np.linalg.inv(covariance + 0.01 * np.eye(len(covariance)))
        at = starts(tally.levels)
        strength = np.add.reduceat(np.add.reduceat(precision**2, at), at, axis=1)
        ranked = np.argsort(-strength[first, second], kind="stable")[: math.ceil(share * len(first))]
    kept = np.zeros((len(tally.levels),) * 2, bool)
    kept[first[ranked], second[ranked]] = True
    return kept


class Fit:
    """The penalised loss as a function of one vector: the node weights, then those of the kept edges."""

    def __init__(self, tally: Tally, genome: Genome) -> None:
        self.tally, self.features = tally, features(tally.regimes)
        self.hot = one_hot(tally.x, tally.levels).toarray()  # (rows, units)
        self.inputs = self.features[tally.regime]  # (rows, features)
        owner, inputs = owners(tally.levels), self.features.shape[1]
        self.is_edge = strongest_pairs(tally, self.hot, genome.edge_share)[np.ix_(owner, owner)]
        self.layers = inputs if genome.action_edges else 1
        self.observed = self._statistics(self.hot * tally.counts[:, None], 0.5)
        nodes = np.full((inputs, len(owner)), genome.action_l2)
        # What an action does to an edge is held back both as an action's weight and as an edge's.
        edges = np.full((self.layers, *self.is_edge.shape), genome.edge_l2 + genome.action_l2)
        nodes[0], edges[0] = genome.l2, genome.edge_l2
        self.penalty = self._pack(nodes, edges)

    def _pack(self, nodes: Floats, edges: Floats) -> Floats:
        return np.concatenate([nodes.ravel(), edges[:, self.is_edge].ravel()])

    def unpack(self, weights: Floats) -> Crf:
        cut = self.features.shape[1] * len(self.is_edge)
        edges = np.zeros((self.layers, *self.is_edge.shape))
        edges[:, self.is_edge] = weights[cut:].reshape(self.layers, -1)
        return Crf(self.tally.levels, weights[:cut].reshape(-1, len(self.is_edge)), edges)

    def _statistics(self, values: Floats, each_way: float) -> Floats:
        """For each weight, the sum of `values`, (rows, units), over the rows in which it takes part."""
        pairs = np.array([self.hot[on].T @ values[on] for on in self.inputs.T[: self.layers] > 0])
        return self._pack(self.inputs.T @ values, each_way * (pairs + pairs.mT))

    def likelihood(self, weights: Floats) -> tuple[float, Floats]:
        tally = self.tally
        log_z, moments = blocks_of(tally.levels).moments(self.unpack(weights).fields(tally.regimes))
        rows = self.features.T * tally.sizes  # (features, regimes)
        nodes, edges = (
            rows @ moments.diagonal(axis1=1, axis2=2),
            np.tensordot(rows[: self.layers], moments, 1),
        )
        pull = self.penalty * weights
        loss = tally.sizes @ log_z + (pull / 2 - self.observed) @ weights
        return float(loss), self._pack(nodes, edges) - self.observed + pull

    def pseudo_likelihood(self, weights: Floats) -> tuple[float, Floats]:
        counts, logits = self.tally.counts, self.unpack(weights).conditional_logits(self.hot, self.inputs)
        chances, logs = softmax(logits, self.tally.levels)
        pull = self.penalty * weights
        loss = pull @ weights / 2 - counts @ (self.hot * logs).sum(axis=1)
        return float(loss), self._statistics((chances - self.hot) * counts[:, None], 1.0) + pull


def fit_crf(tally: Tally, genome: Genome) -> Crf:
    fit = Fit(tally, genome)
    objective = fit.likelihood if is_summable(tally.levels) else fit.pseudo_likelihood
    curvature = fit.observed + fit.penalty + 1
    return fit.unpack(descend(objective, np.zeros(len(curvature)), curvature, MOST_STEPS, TOLERANCE))
