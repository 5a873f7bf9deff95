"""P(x | a) as the Bayesian average over all DAGs, or from the best one.

As in `dag_posterior`, a set of variables is a bit mask, and weights are logarithms.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from evo_core.families.interventions.dag_posterior import Orders, Posterior, layers, members, views_for
from evo_core.families.interventions.dag_tables import Evidence, Parameters, Tables, cell_of
from evo_core.families.interventions.layout import Layout
from evo_core.families.interventions.rows import (
    TINY,
    UNKNOWN,
    Arrays,
    Levels,
    Rows,
    Tally,
    choose,
    distinct,
    draw,
)
from evo_core.families.interventions.settings import Genome
from evo_core.randomness import stream
from evo_core.types import Floats, Indices, Mask

WIDEST = 2**16  # cells of the frontier, beyond which sampling takes over
PROPAGATION_BATCH = 2**22


@dataclass(frozen=True, eq=False)
class Network:
    """One DAG with its tables: marginals, the probability of partial rows, and samples."""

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
        step = max(1, PROPAGATION_BATCH // (max(self.levels) * (width if uniform is None else samples)))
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


MOST_CHANCES = 2**24  # held at once
AVERAGING_BATCH, LEAST_ROWS = 2**19, 8


def negligible(levels: Levels) -> float:
    """The log posterior below which a part cannot move even a rare row's probability in its tenth digit."""
    return -40 - float(np.log(levels).sum())


def _squeeze(sets: Indices, bits: list[int]) -> Indices:
    """The sets, renumbered as subsets of `bits`."""
    return sum(((sets >> bit & 1) << place for place, bit in enumerate(bits)), np.zeros_like(sets))


@dataclass(frozen=True, eq=False)
class _Child:
    """From a chance for each parent set to the mean chance among the subsets of any set."""

    bits: list[int]  # the variables that are in any of its parent sets
    places: Indices  # (parent sets,) among the subsets of `bits`
    upper_shares: list[Floats]  # for each bit, the share of the sets that have it

    @classmethod
    def of(cls, sets: Indices, weights: Floats) -> "_Child":
        bits = members(int(np.bitwise_or.reduce(sets)))
        places, shares = _squeeze(sets, bits), []
        logs = np.full(2 ** len(bits), -np.inf)
        logs[places] = weights
        for bit in range(len(bits)):
            halves = logs.reshape(-1, 2, 1 << bit, 1)
            both = np.logaddexp(halves[:, 0], halves[:, 1])
            shares.append(np.exp(halves[:, 1] - np.nan_to_num(both, neginf=0)))
            halves[:, 1] = both
        return cls(bits, places, shares)

    def means(self, chances: Floats) -> Floats:
        """(parent sets, rows) to (subsets of the bits, rows)."""
        means = np.zeros((2 ** len(self.bits), chances.shape[1]))
        means[self.places] = chances
        for bit, share in enumerate(self.upper_shares):
            halves = means.reshape(-1, 2, 1 << bit, chances.shape[1])
            halves[:, 1] *= share
            halves[:, 1] += (1 - share) * halves[:, 0]
        return means


class Predictive:
    """The exact posterior mean of p(row | DAG): Z' / Z, where Z' has each weight times its chance.

    The two recursions run as one, on ratios. Each step is then a weighted mean of probabilities, which needs
    no logarithm and cannot overflow, however far apart the weights lie.
    """

    def __init__(self, evidence: Evidence | Parameters, families: Indices, weights: Floats) -> None:
        """`families` is (families, 3), sorted: a child, a parent set and a view. They have log `weights`."""
        self.evidence, variables = evidence, len(evidence.levels)
        sets = np.unique(families[:, 1])
        summed = np.full((variables, len(sets)), -np.inf)
        self.choices: list[list[tuple[int, Indices, Floats]]] = [[] for _ in range(variables)]
        changes = np.flatnonzero(np.diff(families[:, :2], axis=0).any(axis=1)) + 1
        for group, logs in zip(np.split(families, changes), np.split(weights, changes), strict=True):
            child, parents, _ = group[0].tolist()
            total = summed[child, np.searchsorted(sets, parents)] = np.logaddexp.reduce(logs)
            self.choices[child].append((parents, group[:, 2], np.exp(logs - total)))
        self.children = [_Child.of(sets[np.isfinite(row)], row[np.isfinite(row)]) for row in summed]
        self.steps = self._plan(Orders(sets, summed))

    def _plan(self, orders: Orders) -> list[tuple[int, Indices, Indices, Floats]]:
        """By size: a child, the sets that it may follow, their places in its means, and its share of L."""
        steps, least = [], orders.log_evidence + negligible(self.evidence.levels)
        for layer in layers(len(self.children))[:-1]:
            for index, child in enumerate(self.children):
                before = layer[layer >> index & 1 == 0]
                terms = orders.left[before] + orders.allowed[index, before]
                matters = terms + orders.right[before | 1 << index] > least
                if len(before := before[matters]):
                    share = np.exp(terms[matters] - orders.left[before | 1 << index])
                    steps.append((index, before, _squeeze(before, child.bits), share[:, None]))
        return steps

    def log_prob(self, rows: Rows) -> Floats:
        step = max(LEAST_ROWS, MOST_CHANCES // sum(map(len, self.choices)))
        return np.concatenate([self._log_prob(rows[at : at + step]) for at in range(0, len(rows), step)])

    def _log_prob(self, rows: Rows) -> Floats:
        regimes, regime = distinct(rows.actions)
        tables, columns = Tables(self.evidence, regimes), np.ascontiguousarray(rows.x.T)
        chances = []
        for child, choices in enumerate(self.choices):
            found = np.empty((len(choices), len(rows)))
            for at, (parents, views, shares) in enumerate(choices):
                cell = cell_of(columns, members(parents), self.evidence.levels)
                found[at] = tables.of(child, parents, views, shares)[regime, cell, columns[child]]
            chances.append(found)
        step = max(LEAST_ROWS, AVERAGING_BATCH // sum(2 ** len(child.bits) for child in self.children))
        parts = [self._average([c[:, at : at + step] for c in chances]) for at in range(0, len(rows), step)]
        return np.asarray(np.log(np.concatenate(parts) + TINY))

    def _average(self, chances: list[Floats]) -> Floats:
        means = [child.means(each) for child, each in zip(self.children, chances, strict=True)]
        ratios = np.zeros((2 ** len(means), chances[0].shape[1]))  # L' / L
        ratios[0] = 1
        for child, before, places, share in self.steps:
            ratios[before | 1 << child] += share * ratios[before] * means[child][places]
        return np.array(ratios[-1])


DRAWS = 200
SAMPLES = 40_000  # shared among the DAGs, where one is too dense to sum over
MOST_EXACT_IN_SEARCH = 12  # variables


@dataclass(frozen=True, eq=False)
class Dags:
    """Complete rows get the exact average. Marginals, samples and partial rows come from the drawn DAGs."""

    evidence: Evidence | Parameters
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
            yield share, Network(self.evidence.levels, [parents for parents, _ in dag], own)

    def _propagate(self, rows: Rows) -> tuple[Floats, Floats]:
        regimes, regime = distinct(rows.actions)
        chances, marginals = np.zeros(len(rows)), np.zeros((len(rows), sum(self.evidence.levels)))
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

    def without_rows(self) -> Self:
        """The drawn DAGs with their tables. The exact average would need every training row."""
        if isinstance(self.evidence, Parameters):
            return self
        parameters = Parameters.of(self.evidence, self.dags)
        return replace(self, evidence=parameters, families=self.families[:0], weights=self.weights[:0])

    def to_arrays(self) -> Arrays:
        own = {"families": self.families, "weights": self.weights, "dags": self.dags, "shares": self.shares}
        return {**own, **self.evidence.to_arrays()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, genome: Genome, layout: Layout) -> Self:
        levels, has_rows = layout.levels, "x" in arrays
        actions = arrays["regimes"].shape[1] if has_rows else len(arrays["forced"])
        views = views_for(genome, len(levels), actions, layout.is_target)
        evidence = (
            Evidence(Tally.from_arrays(levels, arrays), views, genome.ess, layout.expected)
            if has_rows
            else Parameters.from_arrays(levels, views, arrays)
        )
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
