"""A mixture of multinomial logistic regressors, fitted by EM.

p(x | a) = sum_k softmax(G f)[k] prod_i softmax(W_ki f)[x_i],  where f = (1, a)
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.random import Generator
from scipy.special import log_softmax

from evo_core.families.interventions.rows import (
    Arrays,
    Levels,
    Rows,
    Tally,
    by_variable,
    distinct,
    draw,
    features,
    one_hot,
    softmax_by_variable,
)
from evo_core.families.interventions.settings import Genome
from evo_core.lbfgs import Objective, lbfgs
from evo_core.randomness import stream
from evo_core.types import Floats, Indices, Mask

STARTS, TRIAL_ROUNDS, MOST_ROUNDS = 3, 6, 60
M_STEPS = 3
TOLERANCE = 3e-4  # nats per row that a round must gain


@dataclass(frozen=True, eq=False)
class Mixture:
    levels: Levels
    weights: Floats  # (features, components, units + 1); the last column is the gate

    def _logs(self, regimes: Mask) -> tuple[Floats, Floats]:
        """Of the shares, (regimes, components), and of the levels, (regimes, components, units)."""
        logits = np.tensordot(features(regimes), self.weights, 1)
        return log_softmax(logits[..., -1], axis=1), softmax_by_variable(logits[..., :-1], self.levels)[1]

    def log_prob(self, rows: Rows) -> Floats:
        regimes, regime = distinct(rows.actions)
        shares, tables = self._logs(regimes)
        design = one_hot(rows.x, self.levels, regime, len(regimes))
        return _normalise(design @ np.hstack(tuple(tables)).T + shares[regime])[1]

    def marginals(self, regimes: Mask) -> Floats:
        shares, tables = self._logs(regimes)
        return np.asarray(np.exp(shares[..., None] + tables).sum(axis=1))

    def sample(self, regime: Mask, count: int, rng: Generator) -> Indices:
        shares, tables = (np.exp(logs[0]) for logs in self._logs(regime[None]))
        component = rng.choice(len(shares), count, p=shares / shares.sum())
        return np.column_stack([draw(table[component], rng) for table in by_variable(tables, self.levels)])

    def to_arrays(self) -> Arrays:
        return {"weights": self.weights}


def _normalise(terms: Floats) -> tuple[Floats, Floats]:
    """From each row's log terms to their shares and their log sum."""
    top = terms.max(axis=1, keepdims=True)
    powers = np.exp(terms - top)
    totals = powers.sum(axis=1, keepdims=True)
    return powers / totals, (top + np.log(totals))[:, 0]


class Em:
    def __init__(self, tally: Tally, genome: Genome) -> None:
        self.tally, self.components = tally, genome.components
        self.features = features(tally.regimes)
        self.design = one_hot(tally.x, tally.levels, tally.regime, len(tally.regimes))
        self.shape = (self.features.shape[1], genome.components, sum(tally.levels) + 1)
        self.penalty = np.full(self.shape, genome.action_l2)
        self.penalty[0] = self.penalty[..., -1] = genome.l2
        self.is_free = np.ones(self.shape)
        self.is_free[1:, :, -1] = genome.gated

    def start(self, rng: Generator) -> Floats:
        """Each component starts near a randomly drawn row."""
        tally, weights = self.tally, np.zeros(self.shape)
        seeds = rng.choice(len(tally.x), self.components, p=tally.counts / tally.counts.sum())
        weights[0, :, :-1] = one_hot(tally.x[seeds], tally.levels).toarray()
        weights[0, :, :-1] += rng.normal(0, 0.3, weights[0, :, :-1].shape)
        return weights

    def expect(self, weights: Floats) -> tuple[float, Floats]:
        """The penalised loss, and expected counts of shape (regimes, components, units + 1)."""
        tally = self.tally
        shares, tables = Mixture(tally.levels, weights)._logs(tally.regimes)
        responsibilities, logs = _normalise(self.design @ np.hstack(tuple(tables)).T + shares[tally.regime])
        counts = self.design.T @ (responsibilities * tally.counts[:, None])
        counts = counts.reshape(len(tally.regimes), -1, self.components).swapaxes(1, 2)
        sizes = counts[..., : tally.levels[0]].sum(axis=2, keepdims=True)
        loss = (self.penalty * weights**2).sum() / 2 - tally.counts @ logs
        return float(loss), np.concatenate([counts, sizes], axis=2)

    def _totals(self, counts: Floats) -> Floats:
        """The rows that each count is a part of."""
        totals = np.repeat(counts[..., -1:], counts.shape[2], axis=2)
        totals[..., -1] = self.tally.sizes[:, None]
        return totals

    def objective(self, counts: Floats) -> Objective:
        """What the M step lowers."""
        totals = self._totals(counts)

        def evaluate(weights: Floats) -> tuple[float, Floats]:
            logits = np.tensordot(self.features, weights, 1)
            chances, logs = np.empty_like(logits), np.empty_like(logits)
            chances[..., :-1], logs[..., :-1] = softmax_by_variable(logits[..., :-1], self.tally.levels)
            chances[..., -1], logs[..., -1] = softmax_by_variable(logits[..., -1], (self.components,))
            pull = self.penalty * weights
            gradient = np.tensordot(self.features.T, totals * chances - counts, 1) + pull
            return float(np.vdot(pull, weights) / 2 - np.vdot(counts, logs)), gradient * self.is_free

        return evaluate

    def rounds(self, weights: Floats) -> Iterator[tuple[float, Floats]]:
        """The penalised loss and the weights, until they converge."""
        before = np.inf
        while True:
            loss, counts = self.expect(weights)
            yield loss, weights
            if before - loss < TOLERANCE * self.tally.counts.sum():
                return
            hessians = np.tensordot(self.features.T, counts, 1) + self.penalty + 0.1
            before = loss
            weights = lbfgs(self.objective(counts), weights, hessians, maxiter=M_STEPS, ftol=0, gtol=1e-8)


def fit_mixture(tally: Tally, genome: Genome, seed: int) -> Mixture:
    """Only the start that leads after a few rounds is taken to its end."""
    em = Em(tally, genome)

    def run(weights: Floats, rounds: int) -> tuple[float, Floats]:
        return min(islice(em.rounds(weights), rounds + 1), key=lambda reached: reached[0])

    trials = [run(em.start(stream(seed, "mixture", start)), TRIAL_ROUNDS) for start in range(STARTS)]
    _, weights = min(trials, key=lambda reached: reached[0])
    return Mixture(tally.levels, run(weights, MOST_ROUNDS)[1])
