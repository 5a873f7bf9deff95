"""The BDeu score of every family: a child, its parents among the variables, and a view of the regimes.

The score is T(parents + child) - T(parents), with T(S) = sum over the cells of S of lgamma(c + N) - lgamma(c)
and c = ess / cells. So each set of variables is counted once, and not once for every child in it.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from evo_core.families.interventions.dag.views import Views
from evo_core.families.interventions.genome import Genome
from evo_core.families.interventions.rows import Tally
from evo_core.types import Floats, Indices

BATCH = 2**17  # numbers handled at once; it fits a core's cache
MOST_REMEMBERED = 2**23  # counts, for the sets of one size


@dataclass(frozen=True, eq=False)
class Counted:
    """The occupied cells of some sets with equally many cells."""

    sets: Indices  # (sets,)
    cells: int
    firsts: Indices  # (sets,) where each one's cells begin
    counts: NDArray[np.float32]  # (regimes, occupied cells); exact, as a table has fewer than 2^24 rows


def _count(tally: Tally, size: int) -> Iterator[Counted]:
    alike = defaultdict(list)
    for members in combinations(range(len(tally.levels)), size):
        alike[math.prod(tally.levels[member] for member in members)].append(members)
    regimes, x = len(tally.regimes), tally.x.T.astype(float)
    for cells, sets in alike.items():
        step = max(1, BATCH // max(len(tally.x), cells * regimes))
        weights = np.tile(tally.counts, min(step, len(sets)))
        for start in range(0, len(sets), step):
            chosen = np.array(sets[start : start + step], np.intp)
            levels, strides = np.array(tally.levels)[chosen], np.zeros((len(chosen), len(x)))
            np.put_along_axis(strides, chosen, levels.cumprod(axis=1) // levels, axis=1)
            offsets, width = np.arange(len(chosen)) * cells, len(chosen) * cells
            keys = (strides @ x).astype(np.intp)
            keys += offsets[:, None]
            keys += tally.regime * width
            counts = np.bincount(keys.ravel(), weights[: keys.size], regimes * width).reshape(regimes, width)
            occupied = np.flatnonzero(counts.any(axis=0))
            firsts = np.searchsorted(occupied, offsets)
            yield Counted((1 << chosen).sum(axis=1), cells, firsts, counts[:, occupied].astype(np.float32))


def _counted(tally: Tally, size: int) -> Iterable[Counted]:
    """Counts depend on no gene, so all genomes share them."""
    cells = min(len(tally.x), math.prod(sorted(tally.levels, reverse=True)[:size]))
    if math.comb(len(tally.levels), size) * cells * len(tally.regimes) > MOST_REMEMBERED:
        return _count(tally, size)
    if (key := ("counts", size)) not in tally.memo:
        tally.memo[key] = list(_count(tally, size))
    return list(tally.memo[key])


def _gains(counts: Indices, prior: float) -> Floats:
    """lgamma(prior + N) - lgamma(prior), looked up where counts repeat."""
    if (most := int(counts.max())) < counts.size:
        return np.asarray((gammaln(prior + np.arange(most + 1)) - gammaln(prior)).take(counts))
    return np.asarray(gammaln(prior + counts) - gammaln(prior))


def _set_terms(tally: Tally, views: Views, largest: int, ess: float) -> tuple[Indices, Floats]:
    """The sets of up to `largest` variables, ascending, and their T of shape (sets, views)."""
    member = views.membership(tally.regimes).T.astype(np.float32)
    groups = []  # of states with one prior; a state that no row is in adds nothing
    for states in np.unique(views.states).tolist():
        at = np.flatnonzero(member.any(axis=1) & (views.states[views.owner] == states))
        if len(at):
            groups.append((states, member[at], views.owner[at]))
    sets, terms = [], []
    for size in range(largest + 1):
        for counted in _counted(tally, size):
            sums = np.zeros((len(views.states), len(counted.sets)))
            for states, members, owner in groups:
                gains = _gains((members @ counted.counts).astype(np.intp), ess / (counted.cells * states))
                np.add.at(sums, owner, np.add.reduceat(gains, counted.firsts, axis=1))
            sets.append(counted.sets)
            terms.append(sums.T)
    order = np.argsort(joined := np.concatenate(sets))
    return joined[order], np.concatenate(terms)[order]


def family_weights(tally: Tally, views: Views, genome: Genome) -> tuple[Indices, Floats]:
    """The parent sets, and log(prior * likelihood) of shape (children, parent sets, views)."""
    variables = len(tally.levels)
    most = min(genome.max_parents, variables - 1)
    sets, terms = _set_terms(tally, views, most + 1, genome.ess)
    is_small = np.bitwise_count(sets) <= most
    parents, below = sets[is_small], terms[is_small]
    if genome.prior == "balanced":
        choices = np.log([float(math.comb(variables - 1, size)) for size in range(most + 1)])
        below = below + choices[np.bitwise_count(parents), None] + views.log_choices()
    bits = 1 << np.arange(variables)[:, None]
    weights = terms[np.searchsorted(sets, parents | bits)] - below
    is_possible = (parents & bits == 0)[:, :, None] & views.offered[:, None, :]
    return parents, np.where(is_possible, weights, -np.inf)
