"""CMA-ES (Hansen and Ostermeier, 2001) on one genome's continuous genes, through the `cmaes` library.

Restarts double the population (Auger and Hansen, 2005). Steps that it did not draw itself, such as those of
a lag or a repair, are shortened to a plausible length before it learns from them (Hansen, 2011).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.random import Generator

from evo_core.types import Floats

if TYPE_CHECKING:
    from cmaes import CMA

Rank = tuple[float, ...]  # lower is better; the last number is the loss
PRECISION = 1e-12  # of a gene's range, and of the loss
NARROWEST, WIDEST = 0.002, 0.2  # first step sizes, as shares of the ranges
LARGEST = 384  # population


@dataclass(frozen=True, eq=False)
class Distribution:
    """A normal distribution over some axes, and what it needs to adapt.

    Args:
        row: Coordinates on all axes: the mean on the free ones, and what is held on the others.
        free: The axes that vary.
        sigma: The step size.
        covariance: Its shape, (free, free).
        paths: The evolution paths of the step size and of the covariance, (2, free).
        size: How many results an update waits for.
        updates: How many it has had.
        best: The best rank so far.
        idle: Updates since that was found.
        waiting: Results that it has yet to learn from: the free coordinates, and the rank.
    """

    row: Floats
    free: list[int]
    sigma: float
    covariance: Floats
    paths: Floats
    size: int
    updates: int = 0
    best: Rank = (math.inf,)
    idle: int = 0
    waiting: Sequence[tuple[list[float], Rank]] = ()

    @classmethod
    def around(cls, row: Floats, free: list[int], sigma: float, size: int = 0) -> Self:
        """Return a round distribution."""
        usual = 4 + int(3 * math.log(len(free)))
        return cls(row, free, sigma, np.eye(len(free)), np.zeros((2, len(free))), max(size, usual))

    def rows(self, count: int, rng: Generator) -> Floats:
        """Return random coordinates on all axes."""
        optimiser, rows = self._optimiser(self.size), np.tile(self.row, (count, 1))
        optimiser.reseed_rng(int(rng.integers(2**32)))
        rows[:, self.free] = np.clip([optimiser.ask() for _ in range(count)], 0, 1)
        return rows

    def holds(self, row: Floats) -> bool:
        """Return whether some coordinates differ from its own on the free axes alone."""
        held, own = np.delete(row, self.free), np.delete(self.row, self.free)
        return np.array_equal(held, own, equal_nan=True) and not np.isnan(row[self.free]).any()

    def following(self, row: Floats) -> "Distribution":
        """Return the distribution moved to a better point, unless that is within its reach already."""
        if (distance := self._lengths(row[None, self.free] - self.row[self.free])[0]) <= 1:
            return self
        sigma = self.sigma * max(1, float(distance) / 4)
        return replace(self, row=row, sigma=sigma, paths=0 * self.paths, idle=0, waiting=())

    def restarted(self, rng: Generator) -> "Distribution":
        """Return a wide distribution around a random point, which waits for twice as many results."""
        row = self.row.copy()
        row[self.free] = rng.uniform(0.1, 0.9, len(self.free))
        return self.around(row, self.free, WIDEST, min(2 * max(self.size, 12), LARGEST))

    def told(self, rows: Floats, ranks: Sequence[Rank]) -> "Distribution":
        """Return the distribution that has these results too."""
        waiting = [*self.waiting, *zip(rows[:, self.free].tolist(), ranks, strict=True)]
        if len(waiting) < self.size:
            return replace(self, waiting=waiting)
        waiting.sort(key=lambda result: result[1])
        mean, best, worst = self.row[self.free], waiting[0][1], waiting[-1][1]
        steps = np.array([point for point, _ in waiting]) - mean
        steps /= np.maximum(self._lengths(steps), 1)[:, None]
        optimiser, row = self._optimiser(len(waiting)), self.row.copy()
        optimiser.tell([(mean + step, place) for place, step in enumerate(steps)])
        row[self.free] = optimiser.mean
        is_flat = best[:-1] == worst[:-1] and math.isclose(best[-1], worst[-1], rel_tol=PRECISION)
        return replace(
            self,
            row=row,
            sigma=min(float(optimiser._sigma), 1 / math.sqrt(optimiser._C.diagonal().max())),
            covariance=(optimiser._C + optimiser._C.T) / 2,
            paths=np.array([optimiser._p_sigma, optimiser._pc]),
            updates=self.updates + 1,
            best=min(best, self.best),
            idle=0 if best < self.best and not is_flat else self.idle + (10 if is_flat else 1),
            waiting=(),
        )

    @property
    def is_spent(self) -> bool:
        """Whether it has converged, degenerated or stopped finding better points."""
        least, most = np.linalg.eigvalsh(self.covariance)[[0, -1]]
        is_tiny = self.sigma * math.sqrt(most) < PRECISION or least < 1e-14 * most
        return is_tiny or self.idle > 20 + 30 * len(self.free) / self.size

    def dump(self) -> dict[str, Any]:
        """Return it as JSON values."""
        return {name: v.tolist() if isinstance(v, np.ndarray) else v for name, v in vars(self).items()}

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Self:
        """Return what `dump` wrote."""
        arrays: dict[str, Any] = {name: np.array(stored[name]) for name in ("row", "covariance", "paths")}
        waiting = [(point, tuple(rank)) for point, rank in stored["waiting"]]
        fields: dict[str, Any] = {**stored, **arrays, "best": tuple(stored["best"]), "waiting": waiting}
        return cls(**fields)

    def _lengths(self, steps: Floats) -> Floats:
        """Mahalanobis lengths, where 1 is the most that a draw plausibly has."""
        size = len(self.free)
        squares = (steps * np.linalg.solve(self.covariance, steps.T).T).sum(axis=1)
        lengths: Floats = np.sqrt(np.abs(squares)) / self.sigma / (math.sqrt(size) + 2 * size / (size + 2))
        return lengths

    def _optimiser(self, size: int) -> "CMA":
        from cmaes import CMA

        optimiser = CMA(self.row[self.free], self.sigma, seed=0, population_size=size, cov=self.covariance)
        # The library takes these only from a pickle.
        optimiser._p_sigma, optimiser._pc, optimiser._g = *self.paths, self.updates
        return optimiser
