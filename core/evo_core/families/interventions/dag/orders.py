"""The recursion of Koivisto and Sood: sums and maxima over all orderings of the variables, and their DAGs.

A_i(S) = sum of w_i(U) over the subsets U of S
L(S) = sum over i in S of L(S - i) A_i(S - i)        S is a beginning of the ordering
R(S) = sum over i not in S of A_i(S) R(S + i)        the rest of it
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from evo_core.types import Floats, Indices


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
