"""The acquisition step: it finds promising coordinates with the surrogate, before genomes are made."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from numpy.random import Generator

from evo.search.surrogate import Surrogate
from evo_core.space.interface import Axis
from evo_core.types import Floats, Indices

OFFSPRING = 20  # rows bred for each place in the generation, at each step of the climb
CLIMBS = 2
OUTSIDERS = 0.3  # the share of the first offspring whose parents are any trials, not the best
OPTIMISM = (0.3, 1.0, 2.5)  # standard deviations; by turns, so that a generation both refines and explores
CAUTION = 1.0  # less optimism for a constraint, so that most children are feasible
PENALTY = 30


def tournaments(entrants: int, shape: tuple[int, int], rng: Generator) -> Indices:
    """Return the winners of tournaments of three."""
    winners: Indices = rng.integers(entrants, size=(*shape, 3)).min(axis=2)
    return winners


class Acquisition:
    """Breeds rows of coordinates, and chooses among them by the surrogate's lower confidence bound."""

    def __init__(
        self, axes: Sequence[Axis], rows: Floats, targets: Floats, surrogate: Surrogate, rng: Generator
    ) -> None:
        self._known, self._rng, self._ideal = rows, rng, targets.min(axis=0)
        self._surrogate = surrogate
        self._ordered = np.array([axis.ordered for axis in axes])
        self._free = np.array([len(axis.grid) > 1 if axis.grid else axis.ordered for axis in axes])
        self._grids: dict[tuple[bool, tuple[float, ...]], list[int]] = {}  # the axes that share each
        for at, axis in enumerate(axes):
            if axis.grid:
                self._grids.setdefault((axis.ordered, axis.grid), []).append(at)

    def climb(self, elite: int, count: int) -> tuple[Floats, Indices]:
        """Breed a few rounds of offspring, each from the most promising rows so far.

        Returns:
            Eight new rows for each place, and for each row the two trials that it descends from.
        """
        size, known = OFFSPRING * max(count, 4), len(self._known)
        rows, parents = self._known, np.arange(known).repeat(2).reshape(known, 2)
        met, outlooks = {row.tobytes() for row in rows}, np.empty((0, self._surrogate.residuals.shape[1] + 1))
        pairs, order = tournaments(elite, (2, size), self._rng), np.empty(0, dtype=np.intp)
        pairs[:, : int(OUTSIDERS * size)] = self._rng.integers(known, size=(2, int(OUTSIDERS * size)))
        for _ in range(CLIMBS):
            offspring = self._children(*rows[pairs])
            new = {key: at for at, row in enumerate(offspring) if (key := row.tobytes()) not in met}
            if not new:
                break
            met.update(new)
            offspring, pairs = offspring[list(new.values())], pairs[:, list(new.values())]
            forecast = self._surrogate.forecast(offspring)
            outlooks = np.vstack([outlooks, np.c_[forecast.means, np.sqrt(forecast.variances)]])
            rows, parents = np.vstack([rows, offspring]), np.vstack([parents, parents[pairs.T, 0]])
            order = known + self._ranked(outlooks[:, :-1], outlooks[:, -1])
            pairs = order[tournaments(min(len(order), 2 * count), (2, size), self._rng)]
        return rows[order[: 8 * count]], parents[order[: 8 * count]]

    def choose(self, rows: Floats, count: int, running: Floats) -> list[int]:
        """Return the places of the most promising rows.

        Each counts as observed once it is chosen, so that they spread out. This is GP-BUCB (Desautels,
        Krause and Burdick, 2014).
        """
        if not len(rows):
            return []
        forecast = self._surrogate.forecast(np.vstack([running, rows]))
        covariances, variances = self._surrogate.covariances(forecast), forecast.variances
        chosen, optimism = list(range(len(running))), cycle(self._rng.permutation(OPTIMISM))
        explained = np.zeros((len(running) + min(count, len(rows)), len(variances)))
        for step in range(len(explained)):
            if step == len(chosen):
                bounds = self._bounds(forecast.means, np.sqrt(variances), next(optimism))
                bounds[chosen] = np.inf
                chosen.append(int(bounds.argmin()))
            at = chosen[step]
            shared = covariances[at] - explained[:step, at] @ explained[:step]
            explained[step] = shared / np.sqrt(variances[at] + self._surrogate.noise)
            variances = np.maximum(variances - explained[step] ** 2, 0)
        return [at - len(running) for at in chosen[len(running) :]]

    def _bounds(self, means: Floats, deviations: Floats, optimism: float) -> Floats:
        """Any columns beyond the objectives are constraints. Breaking one outweighs a better loss."""
        losses, constraints = np.hsplit(means, [len(self._ideal)])
        excess = np.maximum(constraints - (optimism - CAUTION) * deviations[:, None], 0).sum(axis=1)
        bounds: Floats = self._blended(losses, deviations, optimism) + PENALTY * excess
        return bounds

    def _blended(self, means: Floats, deviations: Floats, optimism: float) -> Floats:
        """Several objectives are blended with new random weights each time, as in ParEGO (Knowles, 2006)."""
        if means.shape[1] == 1:
            return means[:, 0] - optimism * deviations
        hopes = means - optimism * deviations[:, None] - self._ideal
        weighted = hopes * self._rng.dirichlet(np.ones(means.shape[1]))
        blend: Floats = weighted.max(axis=1) + 0.05 * weighted.sum(axis=1)
        return blend

    def _ranked(self, means: Floats, deviations: Floats) -> Indices:
        """Places, by the best rank that each has under any optimism and any of a few blends."""
        views = OPTIMISM * (1 if len(self._ideal) == 1 else 4)
        ranks = [self._bounds(means, deviations, view).argsort(kind="stable").argsort() for view in views]
        return np.argsort(np.min(ranks, axis=0), kind="stable")

    def _children(self, mothers: Floats, fathers: Floats) -> Floats:
        rng, shape, each = self._rng, mothers.shape, (len(mothers), 1)
        fathers = np.where(np.isnan(fathers) | ~self._free, mothers, fathers)
        children = np.where((rng.random(each) < 0.5) & (rng.random(shape) < 0.5), fathers, mothers)
        # A quarter lie on the line through their parents, which follows a valley that runs across the axes.
        on_line = (rng.random(each) < 0.25) & self._ordered & ~np.isnan(mothers)
        children = np.where(on_line, mothers + rng.uniform(-1, 1, each) * (fathers - mothers), children)
        # From one gene to all of them mutate, by from half the range to a two-thousandth.
        active = ~np.isnan(children) & self._free
        rates = np.maximum(active.sum(axis=1, keepdims=True), 1) ** -np.sqrt(rng.random(each))
        mutated = (rng.random(shape) < rates) & active
        jumps = rng.standard_normal(shape) * 0.5 * 1000 ** -(rng.random(each) ** 2)
        children = np.where(self._ordered, np.clip(children + mutated * jumps, 0, 1), children)
        for (ordered, values), at in self._grids.items():
            grid = np.array(values)
            levels = np.searchsorted((grid[1:] + grid[:-1]) / 2, children[:, at])
            others = rng.integers(len(grid), size=levels.shape)
            if ordered:  # a small jump would round back, so it goes to a neighbour
                neighbours = np.clip(levels + np.sign(jumps[:, at]).astype(int), 0, len(grid) - 1)
                others = np.where(np.abs(jumps[:, at]) < 0.1, neighbours, others)
            snapped = grid[np.where(mutated[:, at], others, levels)]
            children[:, at] = np.where(np.isnan(children[:, at]), np.nan, snapped)
        return children
