"""A child's distribution given its parents and the regime: the posterior mean under BDeu's prior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evo_core.families.interventions.dag.orders import members
from evo_core.families.interventions.dag.views import Views
from evo_core.families.interventions.rows import Levels, Tally
from evo_core.families.interventions.units import by_variable, one_hot
from evo_core.types import Floats, Indices, Mask


def cell_of(columns: Indices, variables: list[int], levels: Levels) -> Indices:
    """Each row's place in the table of some variables. `columns` is (variables, ...)."""
    cell = np.zeros(columns.shape[1:], np.intp)
    for variable in variables:
        cell = cell * levels[variable] + columns[variable]
    return cell


class Tables:
    """For the regimes that a caller asks about."""

    def __init__(self, source: "Evidence", regimes: Mask) -> None:
        self.source, self.regimes = source, regimes
        self.membership = source.views.membership(regimes)

    def of(self, child: int, parents: int, views: Indices, shares: Floats) -> Floats:
        """(regimes, parent states, child's levels), averaged over `views` by their `shares`."""
        source, tally = self.source, self.source.tally
        family, levels = [*members(parents), child], tally.levels[child]
        cells = int(np.prod([tally.levels[variable] for variable in family]))
        keys = tally.regime * cells + cell_of(source.columns, family, tally.levels)
        by_regime = np.bincount(keys, tally.counts, len(tally.regimes) * cells).reshape(-1, cells)

        share = np.zeros(len(source.views.states))
        share[views] = shares
        states = np.flatnonzero(share[source.views.owner])
        view = source.views.owner[states]
        counts = source.membership[:, states].T @ by_regime
        counts += source.ess / (cells * source.views.states[view, None])
        totals = counts.reshape(-1, levels) @ np.ones((levels, levels))  # faster than a sum on a short axis
        mixed = (self.membership[:, states] * share[view]) @ (counts / totals.reshape(counts.shape))
        table = mixed.reshape(len(self.regimes), -1, levels)

        if (cuts := source.views.cuts[views[0]]).any():
            acting = self.regimes & cuts
            is_cut = acting.any(axis=1)
            table[is_cut] = (acting[is_cut] @ source.forced[child] / acting[is_cut].sum(1)[:, None])[:, None]
        return np.asarray(table)


@dataclass(frozen=True, eq=False)
class Evidence:
    tally: Tally
    views: Views
    ess: float
    expected: Floats  # (actions, units): what each action's targets are thought to be before any row is seen

    @cached_property
    def columns(self) -> Indices:  # (variables, rows)
        return np.ascontiguousarray(self.tally.x.T)

    @cached_property
    def membership(self) -> Floats:  # (regimes, all states)
        return self.views.membership(self.tally.regimes)

    @cached_property
    def forced(self) -> list[Floats]:
        """For each variable, (actions, levels): its smoothed histogram under each action."""
        tally = self.tally
        weights = tally.regimes[tally.regime] * tally.counts[:, None]
        counts = (one_hot(tally.x, tally.levels).T @ weights).T + self.ess * self.expected
        return by_variable(counts / (weights.sum(axis=0) + self.ess)[:, None], tally.levels)
