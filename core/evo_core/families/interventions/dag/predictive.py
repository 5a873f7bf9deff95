"""The exact average of p(row | DAG) over the posterior: Z' / Z, where Z' has each weight times its chance.

The two recursions run as one, on ratios. Each step is then a weighted mean of probabilities, which needs no
logarithm and cannot overflow, however far apart the weights lie.
"""

from dataclasses import dataclass

import numpy as np

from evo_core.families.interventions.dag.orders import Orders, layers, members
from evo_core.families.interventions.dag.tables import Evidence, Tables, cell_of
from evo_core.families.interventions.rows import Levels, Rows, distinct
from evo_core.families.interventions.units import TINY
from evo_core.types import Floats, Indices

MOST_CHANCES = 2**24  # held at once
BATCH, LEAST_ROWS = 2**19, 8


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
    def __init__(self, evidence: Evidence, families: Indices, weights: Floats) -> None:
        """`families` is (families, 3), sorted: a child, a parent set and a view. They have log `weights`."""
        self.evidence, variables = evidence, len(evidence.tally.levels)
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
        steps, least = [], orders.log_evidence + negligible(self.evidence.tally.levels)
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
                cell = cell_of(columns, members(parents), self.evidence.tally.levels)
                found[at] = tables.of(child, parents, views, shares)[regime, cell, columns[child]]
            chances.append(found)
        step = max(LEAST_ROWS, BATCH // sum(2 ** len(child.bits) for child in self.children))
        parts = [self._average([c[:, at : at + step] for c in chances]) for at in range(0, len(rows), step)]
        return np.asarray(np.log(np.concatenate(parts) + TINY))

    def _average(self, chances: list[Floats]) -> Floats:
        means = [child.means(each) for child, each in zip(self.children, chances, strict=True)]
        ratios = np.zeros((2 ** len(means), chances[0].shape[1]))  # L' / L
        ratios[0] = 1
        for child, before, places, share in self.steps:
            ratios[before | 1 << child] += share * ratios[before] * means[child][places]
        return np.array(ratios[-1])
