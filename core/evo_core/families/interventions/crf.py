"""The pairwise conditional random field.

    p(x | a) = exp(sum_i (V_i f)[x_i] + sum_{i<j} (W_ij f)[x_i, x_j]) / Z(a),  where f = (1, a)

Where its states can be summed, it is exact and fitted by likelihood. Beyond that it is fitted by
pseudo-likelihood and answers by Gibbs sampling.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement, islice, pairwise, product

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from evo_core.errors import UserError
from evo_core.families.interventions.rows import (
    TINY,
    UNKNOWN,
    Arrays,
    Levels,
    Rows,
    Tally,
    distinct,
    draw,
    features,
    one_hot,
    owners,
    softmax_by_variable,
    starts,
)
from evo_core.families.interventions.settings import Genome
from evo_core.lbfgs import lbfgs
from evo_core.randomness import stream
from evo_core.types import Floats, Indices, Mask

MOST_CELLS = 2**21
BATCH_CELLS = 2**17  # of the factors that are held at once
PAIRS = ((0, 1), (0, 2), (1, 2))


def is_summable(levels: Levels) -> bool:
    return math.prod(levels) <= MOST_CELLS


class Blocks:
    """Exact sums over all joint states, without ever building the joint table.

    With the variables cut into three blocks, p(a, b, c) = F[a, b] G[a, c] H[b, c] / Z. The table of two
    blocks is then one matrix product, as in P[a, b] = F * (G H'), and every pair's marginal lies in one.

    A `field` is (fields, units, units), upper triangular: a state's energy is x' field x for one-hot x.
    """

    def __init__(self, levels: Levels) -> None:
        def parts(cuts: tuple[int, ...]) -> list[Levels]:
            return [levels[low:high] for low, high in pairwise((0, *cuts, len(levels)))]

        def factor_cells(cuts: tuple[int, ...]) -> int:
            return sum(math.prod(parts(cuts)[a] + parts(cuts)[b]) for a, b in PAIRS)

        cuts = min(combinations_with_replacement(range(len(levels) + 1), 2), key=factor_cells)
        blocks = parts(cuts)
        self.batch = max(1, BATCH_CELLS // factor_cells(cuts))
        self.states = [np.array(list(product(*map(range, block))), np.intp) for block in blocks]
        self.hot = [one_hot(x, block).toarray() for x, block in zip(self.states, blocks, strict=True)]
        self.units = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(sum, blocks)]))]

    def _factors(self, field: Floats) -> tuple[list[Floats], Floats]:
        """F, G and H, each scaled to at most 1, and the logarithm of what was taken out."""
        hot, units = self.hot, self.units
        own = [((hot[a] @ field[:, units[a], units[a]]) * hot[a]).sum(axis=2) for a in range(3)]
        factors = [hot[a] @ field[:, units[a], units[b]] @ hot[b].T for a, b in PAIRS]
        factors[0] += own[1][:, None, :]
        factors[1] += own[0][:, :, None]
        factors[2] += own[2][:, None, :]
        shift = np.zeros(len(field))
        for factor in factors:
            top = factor.max(axis=(1, 2))
            factor -= top[:, None, None]
            np.exp(factor, out=factor)
            shift += top
        return factors, shift

    def moments(self, field: Floats) -> tuple[Floats, Floats]:
        """log Z, (fields,), and the upper triangle of E[x x'], (fields, units, units)."""
        log_z, moments = np.empty(len(field)), np.zeros(field.shape)
        hot, units = self.hot, self.units
        for start in range(0, len(field), self.batch):
            at = slice(start, start + self.batch)
            (f, g, h), shift = self._factors(field[at])
            tables = f * (g @ h.mT), g * (f @ h), h * (f.mT @ g)
            singles = tables[0].sum(axis=2), tables[0].sum(axis=1), tables[1].sum(axis=1)
            for (a, b), table in zip(PAIRS, tables, strict=True):
                moments[at, units[a], units[b]] = hot[a].T @ table @ hot[b]
            for a, single in enumerate(singles):
                moments[at, units[a], units[a]] = (hot[a].T * single[:, None, :]) @ hot[a]
            total = singles[0].sum(axis=1) + TINY
            moments[at] /= total[:, None, None]
            log_z[at] = shift + np.log(total)
        return log_z, moments

    def log_total(self, field: Floats, allowed: Floats) -> float:
        """log Z of one field, (units, units), over the states whose units are all `allowed`, (units,)."""
        (f, g, h), shift = self._factors(field[None])
        a, b, c = (hot @ (1 - allowed[units]) == 0 for hot, units in zip(self.hot, self.units, strict=True))
        total = (f[0][a][:, b] * (g[0][a][:, c] @ h[0][b][:, c].T)).sum()
        return float(shift[0] + np.log(total + TINY))

    def sample(self, field: Floats, count: int, rng: Generator) -> Indices:
        f, g, h = (factor[0] for factor in self._factors(field[None])[0])
        table = f * (g @ h.T)
        a, b = np.divmod(rng.choice(table.size, count, p=(table / table.sum()).ravel()), table.shape[1])
        parts = np.array_split(np.arange(count), 1 + count * g.shape[1] // 2**22)
        c = np.concatenate([draw(g[a[part]] * h[b[part]], rng) for part in parts])
        return np.hstack([states[at] for states, at in zip(self.states, (a, b, c), strict=True)])


@lru_cache(maxsize=4)
def blocks_of(levels: Levels) -> Blocks:
    return Blocks(levels)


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
            chances = softmax(hot @ couplings[:, units] + field.diagonal()[units], axis=1)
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
        logs = softmax_by_variable(self.conditional_logits(hot, features(rows.actions)), self.levels)[1]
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
            hot, missing = one_hot(rows.x[at], self.levels).toarray(), rows.x[at] == UNKNOWN
            energies = ((hot @ field) * hot).sum(axis=1)
            for row in np.flatnonzero(missing.any(axis=1)):
                energies[row] = blocks.log_total(field, hot[row] + missing[row, owners(self.levels)])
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
        chances, logs = softmax_by_variable(logits, self.tally.levels)
        pull = self.penalty * weights
        loss = pull @ weights / 2 - counts @ (self.hot * logs).sum(axis=1)
        return float(loss), self._statistics((chances - self.hot) * counts[:, None], 1.0) + pull


def fit_crf(tally: Tally, genome: Genome) -> Crf:
    fit = Fit(tally, genome)
    objective = fit.likelihood if is_summable(tally.levels) else fit.pseudo_likelihood
    hessians = fit.observed + fit.penalty + 1  # without it, the weights of rare levels converge slowly
    start = np.zeros(len(hessians))
    return fit.unpack(lbfgs(objective, start, hessians, maxiter=MOST_STEPS, ftol=TOLERANCE, gtol=1e-8))
