"""A made-up experiment whose truth is known: a random DAG over eight binary variables, and four actions."""

from dataclasses import dataclass
from itertools import combinations, product
from typing import Self

import numpy as np
import pandas as pd
from numpy.random import Generator

from evo_core.types import Floats, Indices

VARIABLES, MOST_PARENTS, EDGE_CHANCE = 8, 3, 0.4
STATES = np.array(list(product((0, 1), repeat=VARIABLES)))  # (joint states, variables)
CLAMPS = {"a": (0, 1), "b": (1, 0)}  # a variable, and the value that it is given
REDRAWS = {"c": (2, 3), "d": (4, 5)}  # two variables, which get new tables
REGIMES = [regime for size in range(3) for regime in combinations([*CLAMPS, *REDRAWS], size)]


@dataclass(frozen=True)
class World:
    """A joint distribution, and what each action does to it."""

    factors: Floats  # (variables, joint states): the chance of each variable's value, given its parents'
    replaced: dict[str, dict[int, Floats]]  # the factors that each action puts in their place

    @classmethod
    def draw(cls, rng: Generator) -> Self:
        """A random world."""
        order, parents = rng.permutation(VARIABLES), {}
        for place, child in enumerate(order.tolist()):
            parents[child] = rng.permutation(order[:place][rng.random(place) < EDGE_CHANCE])[:MOST_PARENTS]

        def factor(child: int) -> Floats:
            table = rng.dirichlet([0.5, 0.5], 2 ** len(parents[child]))
            cell = STATES[:, parents[child]] @ 2 ** np.arange(len(parents[child]))
            return np.asarray(table[cell, STATES[:, child]])

        replaced = {name: {at: 1.0 * (STATES[:, at] == value)} for name, (at, value) in CLAMPS.items()}
        replaced |= {name: {at: factor(at) for at in targets} for name, targets in REDRAWS.items()}
        return cls(np.array([factor(child) for child in range(VARIABLES)]), replaced)

    def distribution(self, regime: tuple[str, ...]) -> Floats:  # (joint states,)
        """The chance of each joint state."""
        factors = dict(enumerate(self.factors))
        for action in regime:
            factors |= self.replaced[action]
        return np.asarray(np.prod(list(factors.values()), axis=0))


def state_frame(states: Indices, regime: tuple[str, ...]) -> pd.DataFrame:
    """Joint states as rows of a table."""
    frame = pd.DataFrame(states, columns=[f"x{number + 1}" for number in range(VARIABLES)])
    return frame.assign(condition="+".join(regime) or "none")


def experiment(rows: int, rng: Generator) -> pd.DataFrame:
    """Equally many rows under no action, each action and each pair."""
    world, sizes = World.draw(rng), map(len, np.array_split(np.arange(rows), len(REGIMES)))
    parts = [
        state_frame(rng.choice(STATES, size, p=world.distribution(regime)), regime)
        for regime, size in zip(REGIMES, sizes, strict=True)
    ]
    return pd.concat(parts, ignore_index=True)
