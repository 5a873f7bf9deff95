"""The exact posterior over DAGs: BDeu scores of all families, summed over all orderings of the variables.

A set of variables is a bit mask, and weights are logarithms.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import gammaln

from evo_core.families.interventions.rows import Tally
from evo_core.families.interventions.settings import Genome
from evo_core.types import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class Views:
    """How a variable's table may depend on the regime.

    A view sorts regimes into states, and each state has a table of its own. A set B of actions among the
    parents is a view with 2^|B| states. Graph surgery is a view with one state, which leaves out the regimes
    that act on the variable.
    """

    parents: Mask  # (views, actions) those that tell its states apart
    cuts: Mask  # (views, actions) those whose regimes it leaves out
    offered: Mask  # (variables, views)

    @classmethod
    def of_actions(cls, variables: int, actions: int, most: int) -> Self:
        subsets = [each for size in range(most + 1) for each in combinations(range(actions), size)]
        parents = np.zeros((len(subsets), actions), bool)
        for view, subset in enumerate(subsets):
            parents[view, list(subset)] = True
        return cls(parents, np.zeros_like(parents), np.ones((variables, len(subsets)), bool))

    @classmethod
    def of_surgery(cls, targets: Mask) -> Self:
        """`targets` is (actions, variables)."""
        cuts, view = np.unique(targets.T, axis=0, return_inverse=True)
        return cls(np.zeros_like(cuts), cuts, view.reshape(-1, 1) == np.arange(len(cuts)))

    @cached_property
    def states(self) -> Indices:  # (views,) how many each has, ascending
        return np.asarray(2 ** self.parents.sum(axis=1))

    @cached_property
    def owner(self) -> Indices:  # (all states,) each one's view
        return np.repeat(np.arange(len(self.states)), self.states)

    def membership(self, regimes: Mask) -> Floats:
        """(regimes, all states): 1 where a regime is in a state."""
        place_values = self.parents * 2 ** self.parents.cumsum(axis=1) // 2
        state = regimes @ place_values.T + self.states.cumsum() - self.states
        membership = np.zeros((len(regimes), len(self.owner)))
        np.put_along_axis(membership, state, ~(regimes @ self.cuts.T), axis=1)
        return membership

    def log_choices(self) -> Floats:
        """(views,): of the number of action sets that are as large as its own."""
        return np.log([float(math.comb(self.parents.shape[1], size)) for size in self.parents.sum(axis=1)])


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
    for subset in combinations(range(len(tally.levels)), size):
        alike[math.prod(tally.levels[at] for at in subset)].append(subset)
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
    membership = views.membership(tally.regimes).T.astype(np.float32)
    groups = []  # of states with one prior; a state that no row is in adds nothing
    for states in np.unique(views.states).tolist():
        at = np.flatnonzero(membership.any(axis=1) & (views.states[views.owner] == states))
        if len(at):
            groups.append((states, membership[at], views.owner[at]))
    sets, terms = [], []
    for size in range(largest + 1):
        for counted in _counted(tally, size):
            sums = np.zeros((len(views.states), len(counted.sets)))
            for states, in_state, owner in groups:
                gains = _gains((in_state @ counted.counts).astype(np.intp), ess / (counted.cells * states))
                np.add.at(sums, owner, np.add.reduceat(gains, counted.firsts, axis=1))
            sets.append(counted.sets)
            terms.append(sums.T)
    order = np.argsort(joined := np.concatenate(sets))
    return joined[order], np.concatenate(terms)[order]


def family_weights(tally: Tally, views: Views, genome: Genome) -> tuple[Indices, Floats]:
    """The parent sets, and log(prior * likelihood) of shape (children, parent sets, views).

    A family is a child, its parents among the variables, and a view. Its BDeu score is
    T(parents + child) - T(parents), with T(S) = sum over the cells of S of lgamma(c + N) - lgamma(c) and
    c = ess / cells. So each set of variables is counted once, and not once for every child in it.
    """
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


def members(subset: int) -> list[int]:
    return [bit for bit in range(subset.bit_length()) if subset >> bit & 1]


def layers(variables: int) -> list[Indices]:
    """All sets, by size."""
    sizes = np.bitwise_count(np.arange(2**variables))
    return [np.flatnonzero(sizes == size) for size in range(variables + 1)]


def over_subsets(values: Floats, combine: np.ufunc = np.logaddexp) -> Floats:
    """Along the last axis, each set's value combined with those of all its subsets."""
    result = values.copy()
    for bit in range(values.shape[-1].bit_length() - 1):
        halves = result.reshape(-1, 2, 1 << bit)
        combine(halves[:, 1], halves[:, 0], out=halves[:, 1])
    return result


@dataclass(frozen=True, eq=False)
class Orders:
    """The recursion of Koivisto and Sood: sums and maxima over all orderings, and their DAGs.

    A_i(S) = sum of w_i(U) over the subsets U of S
    L(S) = sum over i in S of L(S - i) A_i(S - i)        S is a beginning of the ordering
    R(S) = sum over i not in S of A_i(S) R(S + i)        the rest of it
    """

    sets: Indices  # (parent sets,)
    weights: Floats  # (children, parent sets); minus infinity where a child is in the set
    combine: np.ufunc = np.logaddexp  # or the maximum, for the best DAG

    @cached_property
    def _bits(self) -> Indices:  # (children, 1)
        return 1 << np.arange(len(self.weights))[:, None]

    @cached_property
    def allowed(self) -> Floats:  # A, (children, all sets)
        dense = np.full((len(self.weights), 2 ** len(self.weights)), -np.inf)
        dense[:, self.sets] = self.weights
        return over_subsets(dense, self.combine)

    @cached_property
    def left(self) -> Floats:  # L, (all sets,)
        left = np.full(self.allowed.shape[1], -np.inf)
        left[0] = 0
        for layer in layers(len(self.weights))[1:]:
            before = layer ^ self._bits  # for a child outside the set, a larger one, whose L is still 0
            left[layer] = self.combine.reduce(left[before] + np.take_along_axis(self.allowed, before, 1))
        return left

    @cached_property
    def right(self) -> Floats:  # R, (all sets,)
        right = np.full(self.allowed.shape[1], -np.inf)
        right[-1] = 0
        for layer in layers(len(self.weights))[-2::-1]:
            right[layer] = self.combine.reduce(self.allowed[:, layer] + right[layer ^ self._bits])
        return right

    @property
    def log_evidence(self) -> float:
        return float(self.left[-1])

    def log_support(self) -> Floats:
        """(children, parent sets): added to a family's weight, it gives the family's log posterior."""
        everything = np.arange(len(self.left))
        around = np.where(everything & self._bits, -np.inf, self.left + self.right[everything | self._bits])
        return over_subsets(around[:, ::-1])[:, ::-1][:, self.sets] - self.log_evidence

    def trace(self, rng: Generator | None = None) -> Indices:
        """(children,) places in `sets`: a DAG from the posterior, or without `rng` the best one."""
        chosen, rest = np.empty(len(self.weights), np.intp), len(self.left) - 1
        while rest:
            last = np.array(members(rest))
            before = rest ^ (1 << last)
            child = int(last[pick(self.left[before] + self.allowed[last, before], rng)])
            rest ^= 1 << child
            within = np.flatnonzero(self.sets & ~rest == 0)
            chosen[child] = within[pick(self.weights[child, within], rng)]
        return chosen


def pick(logs: Floats, rng: Generator | None) -> int:
    """The largest, or with Gumbel noise added, one drawn in proportion."""
    return int(np.argmax(logs if rng is None else logs + rng.gumbel(size=len(logs))))


MOST_UNWEIGHTED_VARIABLES = 13


def unweighted_log_evidence(orders: Orders) -> float:
    """The sum of Tian and He, which counts each DAG once and not once for each ordering that it fits.

    H(S) = sum over the nonempty subsets T of S of (-1)^(|T| + 1) H(S - T) prod_{i in T} A_i(S - T)
    """
    variables, left = len(orders.weights), orders.left
    # H(S) and each of its terms is at most L(S), and H(S) >= L(S) / |S|!, so their ratio is safe in floats.
    ratios = np.zeros(len(left))
    ratios[0] = 1
    for layer in layers(variables)[:-1]:
        outside = np.nonzero(layer[:, None] >> np.arange(variables) & 1 == 0)[1].reshape(len(layer), -1)
        sets, logs, signs = layer[None], left[layer][None], np.array([-1.0])  # (subsets T, sets S - T)
        for sink in outside.T:
            sets = np.concatenate([sets, sets | 1 << sink])
            logs = np.concatenate([logs, logs + orders.allowed[sink, layer]])
            signs = np.concatenate([signs, -signs])
        terms = signs[1:, None] * ratios[layer] * np.exp(logs[1:] - left[sets[1:]])
        ratios += np.bincount(sets[1:].ravel(), terms.ravel(), len(ratios))
    return float(left[-1] + np.log(ratios[-1]))


def views_for(genome: Genome, variables: int, actions: int, targets: Mask) -> Views:
    if genome.pooling == "perfect":
        return Views.of_surgery(targets)
    return Views.of_actions(variables, actions, genome.max_actions)


def _sum_views(weights: Floats) -> Floats:
    """SciPy's `logsumexp` takes several times as long on so short an axis."""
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
        views = views_for(genome, len(tally.levels), tally.regimes.shape[1], targets)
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
