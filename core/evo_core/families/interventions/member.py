"""One genome, fitted: its model, and the pooling that decides which rows and actions the model sees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator

from evo_core.bundle import Bundle
from evo_core.families.interventions.crf.density import Crf
from evo_core.families.interventions.crf.exact import is_summable
from evo_core.families.interventions.crf.training import fit_crf
from evo_core.families.interventions.dag.density import Dags, fit_dags
from evo_core.families.interventions.genome import Genome, Pooling
from evo_core.families.interventions.layout import Layout
from evo_core.families.interventions.mixture import Mixture, fit_mixture
from evo_core.families.interventions.rows import (
    Arrays,
    Density,
    Rows,
    Tally,
    distinct,
    occurring,
    places_among,
)
from evo_core.types import Floats, Indices, Mask

REGIMES_AT_ONCE = 16  # tables are made for each regime asked about
MOST_MEMOS = 8  # tallies of one pooling that may keep what models derive from them


def inputs_of(pooling: Pooling, regimes: Mask) -> Mask:
    """(actions,): those that a model is told of. A conditional one learns nothing of an unseen action."""
    if pooling == "conditional":
        return occurring(regimes)
    return np.full(regimes.shape[1], pooling == "perfect")


class TrainingSet:
    """Rows to learn from. Their tallies are kept, as every genome with the same pooling needs the same."""

    def __init__(self, rows: Rows, layout: Layout, seed: int) -> None:
        self.rows, self.layout, self.seed = rows, layout, seed
        self.regimes, self._regime = distinct(rows.actions)
        self._tallies: dict[Pooling, list[Tally]] = {}

    def tallies(self, pooling: Pooling) -> list[Tally]:
        if pooling not in self._tallies:
            told = Rows(self.rows.x, self.rows.actions[:, inputs_of(pooling, self.regimes)])
            parts = [told]
            if pooling == "independent":
                parts = [told[self._regime == index] for index in range(len(self.regimes))]
            self._tallies[pooling] = [Tally.of(part, self.layout.levels) for part in parts]
        return self._tallies[pooling]

    def fit(self, genome: Genome, to_score: bool = False) -> "Member":
        def density(tally: Tally) -> Density:
            if genome.kind == "dag":
                return fit_dags(tally, genome, self.layout, self.seed, to_score)
            return fit_crf(tally, genome) if genome.kind == "crf" else fit_mixture(tally, genome, self.seed)

        densities = []
        for index, tally in enumerate(self.tallies(genome.pooling)):
            densities.append(density(tally))
            if index >= MOST_MEMOS:
                tally.memo.clear()
        return Member(genome, self.regimes, densities)


@dataclass(frozen=True, eq=False)
class Member:
    genome: Genome
    regimes: Mask  # (regimes, actions) that it learned from
    densities: Sequence[Density]  # one, or under independent pooling one for each regime

    @cached_property
    def _inputs(self) -> Mask:
        return inputs_of(self.genome.pooling, self.regimes)

    def _density_of(self, actions: Mask) -> Indices:
        if self.genome.pooling == "independent":
            return places_among(actions, self.regimes)
        return np.zeros(len(actions), np.intp)

    def covers(self, actions: Mask) -> Mask:
        """Which rows it has a density for. The other methods take only such rows."""
        return self._density_of(actions) >= 0

    @property
    def is_normalised(self) -> bool:
        return not any(isinstance(each, Crf) and not is_summable(each.levels) for each in self.densities)

    def _batches(self, actions: Mask) -> Iterator[tuple[Density, Indices]]:
        which = self._density_of(actions)
        batch = distinct(actions[:, self._inputs])[1] // REGIMES_AT_ONCE
        for index, part in np.unique(np.column_stack([which, batch]), axis=0):
            yield self.densities[index], np.flatnonzero((which == index) & (batch == part))

    def log_prob(self, rows: Rows, or_pseudo: bool = False) -> Floats:
        """With `or_pseudo`, a CRF that cannot be normalised gives its pseudo-likelihood."""
        unique, places = rows.collapsed()
        logs, is_pseudo = np.empty(len(unique)), or_pseudo and not self.is_normalised
        for density, at in self._batches(unique.actions):
            told = Rows(unique.x[at], unique.actions[at][:, self._inputs])
            if is_pseudo and isinstance(density, Crf):
                logs[at] = density.pseudo_log_prob(told)
            else:
                logs[at] = density.log_prob(told)
        return logs[places]

    def marginals(self, regimes: Mask) -> Floats:
        parts, order = [], []
        for density, at in self._batches(regimes):
            told, places = distinct(regimes[at][:, self._inputs])
            parts.append(density.marginals(told)[places])
            order.append(at)
        return np.concatenate(parts)[np.argsort(np.concatenate(order))]

    def sample(self, regime: Mask, count: int, rng: Generator) -> Indices:
        density = self.densities[int(self._density_of(regime[None])[0])]
        return density.sample(regime[self._inputs], count, rng)

    def to_bundle(self) -> Bundle:
        own = Bundle({"genome": self.genome.model_dump(mode="json")}, {"regimes": self.regimes})
        return own.holding("densities", [Bundle({}, density.to_arrays()) for density in self.densities])

    @classmethod
    def from_bundle(cls, bundle: Bundle, layout: Layout) -> Self:
        genome, regimes = Genome.model_validate(bundle.meta["genome"]), bundle.arrays["regimes"]

        def density(arrays: Arrays) -> Density:
            if genome.kind == "dag":
                return Dags.from_arrays(arrays, genome, layout)
            return Crf(layout.levels, **arrays) if genome.kind == "crf" else Mixture(layout.levels, **arrays)

        return cls(genome, regimes, [density(part.arrays) for part in bundle.parts("densities")])
