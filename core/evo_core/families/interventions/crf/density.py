"""p(x | a) = exp(sum_i (V_i f)[x_i] + sum_{i<j} (W_ij f)[x_i, x_j]) / Z(a),  where f = (1, a)"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from evo_core.errors import UserError
from evo_core.families.interventions.crf.exact import MOST_CELLS, blocks_of, is_summable
from evo_core.families.interventions.crf.gibbs import gibbs_marginals, gibbs_sample, symmetric
from evo_core.families.interventions.rows import UNKNOWN, Arrays, Levels, Rows, distinct
from evo_core.families.interventions.units import features, one_hot, owners, softmax
from evo_core.randomness import stream
from evo_core.types import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class Crf:
    levels: Levels
    nodes: Floats  # (features, units)
    edges: Floats  # (features or 1, units, units), above the diagonal

    def fields(self, regimes: Mask) -> Floats:
        """(regimes, units, units). A unit is 0 or 1, so its own weight can lie on the diagonal."""
        inputs, units = features(regimes), np.arange(self.nodes.shape[1])
        fields = np.tensordot(inputs[:, : len(self.edges)], self.edges, 1)
        fields[:, units, units] = inputs @ self.nodes
        return fields

    def conditional_logits(self, hot: Floats, inputs: Floats) -> Floats:
        """(rows, units): of each variable's levels, given the rest of its row."""
        logits = inputs @ self.nodes
        for is_on, couplings in zip(inputs.T > 0, symmetric(self.edges), strict=False):
            logits[is_on] += hot[is_on] @ couplings
        return logits

    def pseudo_log_prob(self, rows: Rows) -> Floats:
        hot = one_hot(rows.x, self.levels).toarray()
        logs = softmax(self.conditional_logits(hot, features(rows.actions)), self.levels)[1]
        return np.asarray((hot * logs).sum(axis=1))

    def log_prob(self, rows: Rows) -> Floats:
        if not is_summable(self.levels):
            raise UserError(
                f"This CRF has more than {MOST_CELLS:,} joint states, so its probabilities cannot be "
                "normalised. It can predict and sample; for log-probabilities use model.kind=mixture."
            )
        blocks, logs = blocks_of(self.levels), np.empty(len(rows))
        regimes, regime = distinct(rows.actions)
        for index in range(len(regimes)):
            at, field = np.flatnonzero(regime == index), self.fields(regimes[[index]])[0]
            hot, holes = one_hot(rows.x[at], self.levels).toarray(), rows.x[at] == UNKNOWN
            energies = ((hot @ field) * hot).sum(axis=1)
            for row in np.flatnonzero(holes.any(axis=1)):
                energies[row] = blocks.log_total(field, hot[row] + holes[row, owners(self.levels)])
            logs[at] = energies - blocks.log_total(field, np.ones(len(field)))
        return logs

    def marginals(self, regimes: Mask) -> Floats:
        if is_summable(self.levels):
            return blocks_of(self.levels).moments(self.fields(regimes))[1].diagonal(axis1=1, axis2=2)
        # Every regime gets the same random numbers, so that an answer does not depend on its neighbours.
        fields = (self.fields(regime[None])[0] for regime in regimes)
        return np.array([gibbs_marginals(field, self.levels, stream(0, "gibbs")) for field in fields])

    def sample(self, regime: Mask, count: int, rng: Generator) -> Indices:
        field = self.fields(regime[None])[0]
        if is_summable(self.levels):
            return blocks_of(self.levels).sample(field, count, rng)
        return gibbs_sample(field, self.levels, count, rng)

    def to_arrays(self) -> Arrays:
        return {"nodes": self.nodes, "edges": self.edges}
