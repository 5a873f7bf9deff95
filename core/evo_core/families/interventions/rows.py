"""Encoded rows, as every model takes them.

A regime is one combination of actions. A unit is one level of one variable, and the units of all variables
lie side by side on a last axis.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.sparse import csr_array

from evo_core.types import Floats, Indices, Mask

UNKNOWN = -1  # in place of a level
Arrays = Mapping[str, NDArray[Any]]
Levels = tuple[int, ...]  # how many each variable has


def distinct(rows: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    """The distinct rows of small whole numbers or flags, and each row's place among them."""
    packed = np.zeros((len(rows), rows.shape[1] + 1), np.int8)  # the spare byte allows rows of no width
    packed[:, 1:] = rows
    # As strings of bytes, rows sort many times faster than with `axis=0`.
    _, first, places = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    return rows[first], places


def places_among(regimes: Mask, known: Mask) -> Indices:
    """Where each of `regimes` stands in `known`, or -1."""
    both, places = distinct(np.concatenate([known, regimes]))
    lookup = np.full(len(both), -1)
    lookup[places[: len(known)]] = np.arange(len(known))
    return lookup[places[len(known) :]]


def occurring(regimes: Mask) -> Mask:
    """(actions,): those that are on in any of the regimes."""
    return np.asarray(regimes.any(axis=0))


def in_order(regimes: Mask) -> Indices:
    """As people list them: no action, a, b, a+b."""
    return np.lexsort((*~regimes.T[::-1], regimes.sum(axis=1)))


@dataclass(frozen=True, eq=False)
class Rows:
    x: Indices  # (rows, variables) levels
    actions: Mask  # (rows, actions)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, which: Indices | Mask | slice) -> "Rows":
        return Rows(self.x[which], self.actions[which])

    def collapsed(self) -> tuple["Rows", Indices]:
        """The distinct rows, sorted by regime, and each row's place among them."""
        joined, places = distinct(np.hstack([self.actions, self.x.astype(np.int8)]))
        width = self.actions.shape[1]
        return Rows(joined[:, width:].astype(np.intp), joined[:, :width].astype(bool)), places

    def to_arrays(self) -> Arrays:
        return {"x": self.x.astype(np.int8), "actions": self.actions}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["x"].astype(np.intp), arrays["actions"])


@dataclass(frozen=True, eq=False)
class Tally:
    """Complete rows to learn from, each once with its count."""

    levels: Levels
    x: Indices  # (rows, variables)
    counts: Floats  # (rows,)
    regime: Indices  # (rows,) ascending
    regimes: Mask  # (regimes, actions)
    memo: dict[object, Any] = field(default_factory=dict)  # what models have derived from these rows alone

    @classmethod
    def of(cls, rows: Rows, levels: Levels) -> Self:
        unique, places = rows.collapsed()
        regimes, regime = distinct(unique.actions)
        return cls(levels, unique.x, np.bincount(places).astype(float), regime, regimes)

    @cached_property
    def sizes(self) -> Floats:  # (regimes,)
        return np.bincount(self.regime, self.counts).astype(float)

    def to_arrays(self) -> Arrays:
        return {
            "x": self.x.astype(np.int8),
            "counts": self.counts,
            "regime": self.regime,
            "regimes": self.regimes,
        }

    @classmethod
    def from_arrays(cls, levels: Levels, arrays: Arrays) -> Self:
        return cls(levels, arrays["x"].astype(np.intp), arrays["counts"], arrays["regime"], arrays["regimes"])


class Density(Protocol):
    """A fitted P(x | actions)."""

    def log_prob(self, rows: Rows) -> Floats:
        """(rows,), with unknown cells summed out."""

    def marginals(self, regimes: Mask) -> Floats:
        """(regimes, units): each variable's distribution."""

    def sample(self, regime: Mask, count: int, rng: Generator) -> Indices:
        """(count, variables)"""

    def to_arrays(self) -> Arrays: ...


TINY = 1e-300


def starts(levels: Levels) -> Indices:  # (variables,) each one's first unit
    return np.cumsum([0, *levels])[:-1]


def owners(levels: Levels) -> Indices:  # (units,) each one's variable
    return np.repeat(np.arange(len(levels)), levels)


def by_variable(values: Floats, levels: Levels) -> list[Floats]:
    return np.split(values, starts(levels)[1:], axis=-1)


def one_hot(x: Indices, levels: Levels, regime: Indices | None = None, regimes: int = 1) -> csr_array:
    """(rows, regimes * units): each regime has units of its own. An unknown cell turns none on."""
    known, width = x != UNKNOWN, sum(levels)
    columns = x + starts(levels) + (0 if regime is None else regime[:, None] * width)
    ends = np.append(0, known.sum(axis=1).cumsum())
    return csr_array((np.ones(ends[-1]), columns[known], ends), shape=(len(x), regimes * width))


def features(regimes: Mask) -> Floats:  # (regimes, 1 + actions)
    return np.hstack([np.ones((len(regimes), 1)), regimes])


def softmax_by_variable(logits: Floats, levels: Levels) -> tuple[Floats, Floats]:
    """Probabilities within each variable, and their logarithms."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    powers = np.exp(shifted)
    totals = np.add.reduceat(powers, starts(levels), axis=-1) + TINY
    owner = owners(levels)
    return powers / totals[..., owner], shifted - np.log(totals)[..., owner]


def draw(weights: Floats, rng: Generator) -> Indices:
    """A position on the last axis for each row of weights, which need not sum to 1."""
    return choose(weights, rng.random(weights.shape[:-1]))


def choose(weights: Floats, uniform: Floats) -> Indices:
    cumulative = weights.cumsum(axis=-1)
    return np.asarray((cumulative[..., :-1] <= uniform[..., None] * cumulative[..., -1:]).sum(axis=-1))


def baseline_log_prob(learned: Rows, asked: Rows, levels: Levels) -> Floats:
    """The baseline: each measurement's frequencies, with a pseudo-count of one row, ignoring all else."""
    counts = one_hot(learned.x, levels).sum(axis=0) + 1 / np.repeat(levels, levels)
    return np.asarray(one_hot(asked.x, levels) @ np.log(counts / (len(learned) + 1)))
