"""A DAG's conditional probability tables: counted from the training rows, or stored without them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from evo_core.families.interventions.dag_posterior import Views, members
from evo_core.families.interventions.rows import Arrays, Levels, Tally, by_variable, one_hot
from evo_core.types import Floats, Indices, Mask


def cell_of(columns: Indices, variables: list[int], levels: Levels) -> Indices:
    """Each row's place in the table of some variables. `columns` is (variables, ...)."""
    cell = np.zeros(columns.shape[1:], np.intp)
    for variable in variables:
        cell = cell * levels[variable] + columns[variable]
    return cell


class Tables:
    """P(child | parents, regime) for some regimes: the posterior mean under BDeu's prior."""

    def __init__(self, source: "Evidence | Parameters", regimes: Mask) -> None:
        self.source, self.regimes = source, regimes
        self.membership = source.views.membership(regimes)

    def of(self, child: int, parents: int, views: Indices, shares: Floats) -> Floats:
        """(regimes, parent states, child's levels), averaged over `views` by their `shares`."""
        source = self.source
        share = np.zeros(len(source.views.states))
        share[views] = shares
        states = np.flatnonzero(share[source.views.owner])
        weights = self.membership[:, states] * share[source.views.owner[states]]
        mixed = weights @ source.conditionals(child, parents, states)
        table = mixed.reshape(len(self.regimes), -1, source.levels[child])

        if (cuts := source.views.cuts[views[0]]).any():
            acting = self.regimes & cuts
            is_cut, forced = acting.any(axis=1), by_variable(source.forced, source.levels)[child]
            table[is_cut] = (acting[is_cut] @ forced / acting[is_cut].sum(1)[:, None])[:, None]
        return np.asarray(table)


@dataclass(frozen=True, eq=False)
class Evidence:
    """The training counts and the prior, from which every table follows."""

    tally: Tally
    views: Views
    ess: float
    expected: Floats  # (actions, units): what each action's targets are thought to be before any row is seen

    @property
    def levels(self) -> Levels:
        return self.tally.levels

    @cached_property
    def columns(self) -> Indices:  # (variables, rows)
        return np.ascontiguousarray(self.tally.x.T)

    @cached_property
    def membership(self) -> Floats:  # (regimes, all states)
        return self.views.membership(self.tally.regimes)

    @cached_property
    def forced(self) -> Floats:
        """(actions, units): each variable's smoothed histogram under each action."""
        tally = self.tally
        weights = tally.regimes[tally.regime] * tally.counts[:, None]
        counts = (one_hot(tally.x, tally.levels).T @ weights).T + self.ess * self.expected
        return np.asarray(counts / (weights.sum(axis=0) + self.ess)[:, None])

    def conditionals(self, child: int, parents: int, states: Indices) -> Floats:
        """(states, parent states * child's levels): P(child | parents) in some of the views' states."""
        tally, family, levels = self.tally, [*members(parents), child], self.levels[child]
        cells = math.prod(tally.levels[variable] for variable in family)
        keys = tally.regime * cells + cell_of(self.columns, family, tally.levels)
        by_regime = np.bincount(keys, tally.counts, len(tally.regimes) * cells).reshape(-1, cells)
        counts = self.membership[:, states].T @ by_regime
        counts += self.ess / (cells * self.views.states[self.views.owner[states], None])
        totals = counts.reshape(-1, levels) @ np.ones((levels, levels))  # faster than a sum on a short axis
        return np.asarray(counts / totals.reshape(counts.shape))

    def to_arrays(self) -> Arrays:
        return self.tally.to_arrays()


@dataclass(frozen=True, eq=False)
class Parameters:
    """The tables of a few DAGs, in place of the evidence."""

    levels: Levels
    views: Views
    forced: Floats
    tables: Mapping[tuple[int, int, int], Floats]  # by child, parent set and view

    @classmethod
    def of(cls, evidence: Evidence, dags: Indices) -> Self:
        owner = evidence.views.owner
        tables = {
            (child, parents, view): evidence.conditionals(child, parents, np.flatnonzero(owner == view))
            for child, parents, view in _families(dags)
        }
        is_cut = evidence.views.cuts.any()  # only graph surgery reads `forced`
        forced = evidence.forced if is_cut else np.empty((evidence.tally.regimes.shape[1], 0))
        return cls(evidence.levels, evidence.views, forced, tables)

    def conditionals(self, child: int, parents: int, states: Indices) -> Floats:
        """As the evidence's, for all the states of one view."""
        return self.tables[child, parents, int(self.views.owner[states[0]])]

    def to_arrays(self) -> Arrays:
        return {"forced": self.forced, "tables": np.concatenate([t.ravel() for t in self.tables.values()])}

    @classmethod
    def from_arrays(cls, levels: Levels, views: Views, arrays: Arrays) -> Self:
        tables, start = {}, 0
        for child, parents, view in _families(arrays["dags"]):
            shape = views.states[view], math.prod(levels[each] for each in (*members(parents), child))
            tables[child, parents, view] = arrays["tables"][
                start : (start := start + math.prod(shape))
            ].reshape(shape)
        return cls(levels, views, arrays["forced"], tables)


def _families(dags: Indices) -> list[tuple[int, int, int]]:
    return sorted(
        {(child, parents, view) for dag in dags.tolist() for child, (parents, view) in enumerate(dag)}
    )
