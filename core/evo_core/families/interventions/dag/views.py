"""How a variable's table may depend on the regime.

A view sorts regimes into states, and each state has a table of its own. A set B of actions among the parents
is a view with 2^|B| states. Graph surgery is a view with one state, which leaves out the regimes that act on
the variable.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from evo_core.types import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class Views:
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
        member = np.zeros((len(regimes), len(self.owner)))
        np.put_along_axis(member, state, ~(regimes @ self.cuts.T), axis=1)
        return member

    def log_choices(self) -> Floats:
        """(views,): of the number of action sets that are as large as its own."""
        return np.log([float(math.comb(self.parents.shape[1], size)) for size in self.parents.sum(axis=1)])
