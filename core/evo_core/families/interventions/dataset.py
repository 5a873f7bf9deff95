"""The encoded table that the driver and every worker share, and its split into a test set and folds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from evo_core.bundle import Bundle
from evo_core.data.splits import Fold, SplitSettings, hold_out, positions
from evo_core.errors import UserError
from evo_core.families.interventions.layout import Layout
from evo_core.families.interventions.rows import Rows, distinct
from evo_core.families.interventions.settings import InterventionsSettings, InterventionsSplit
from evo_core.randomness import stream
from evo_core.serialisation import pack, unpack
from evo_core.types import Indices, Mask

MOST_VALIDATION_ROWS = 10_000
NO_FOLD = -1


@dataclass(frozen=True)
class Study:
    settings: InterventionsSettings  # within this table's limits
    seed: int
    layout: Layout
    rows: Rows  # the test rows are not among them
    fold: Indices  # (rows,) the fold that validates on each, or NO_FOLD
    final_fold: Indices  # (rows,) drawn anew, since the finalists were chosen for doing well on `fold`

    def folds(self, final: bool = False) -> list[Fold]:
        """Those that score genomes in the search, or the `final` ones that weigh the ensemble."""
        fold = self.final_fold if final else self.fold
        rng, numbers = stream(self.seed, "validation rows"), np.unique(fold[fold != NO_FOLD])
        most = MOST_VALIDATION_ROWS // len(numbers)
        return [
            Fold(np.flatnonzero(~held), np.sort(rng.permutation(np.flatnonzero(held))[:most]))
            for held in fold == numbers[:, None]
        ]

    def to_bundle(self) -> Bundle:
        own = pack(self, without=["rows"])
        return Bundle(own.meta, {**self.rows.to_arrays(), **own.arrays})

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        return unpack(cls, bundle, rows=Rows.from_arrays(bundle.arrays))


SINGLE_FOLD_PARTS = 5


def tested_rows(
    actions: Mask, split: InterventionsSplit, regime_of: Callable[[str, str], Mask], rng: Generator
) -> Mask:
    """(rows,): the test set. `regime_of` reads a regime's name, as `Vocabulary.regime` does."""
    regimes, regime = distinct(actions)
    named = np.zeros(len(regimes), bool)
    for name in split.regimes:
        if not (is_it := (regimes == regime_of(name, "split.regimes")).all(axis=1)).any():
            raise UserError(f"No row has the regime {name!r} (split.regimes).")
        named |= is_it
    if not split.test:
        return np.zeros(len(actions), bool)
    if split.holds_out_regimes:
        is_held = named if split.regimes else _random_regimes(regimes, regime, split.test, rng)
        return is_held.take(regime)
    if split.by == "alternating":
        return np.asarray(np.diff(np.floor(np.arange(len(actions) + 1) * split.test)) > 0)
    held = hold_out(positions(regime, SplitSettings(), rng), split.test).validation
    return np.isin(np.arange(len(actions)), held)


def _is_spare(regimes: Mask, held: Mask, index: int) -> bool:
    """Whether the regime's actions would all still be seen, if it went with those that are `held` out."""
    others = ~held & (np.arange(len(regimes)) != index)
    return bool(others.any() and (regimes[others].any(axis=0) >= regimes[index]).all())


def _random_regimes(regimes: Mask, regime: Indices, share: float, rng: Generator) -> Mask:
    """(regimes,): new combinations of seen actions if there are any, and else new actions. Two are left."""
    sizes, order = np.bincount(regime), rng.permutation(np.flatnonzero(regimes.any(axis=1)))
    order = order[np.argsort(regimes[order].sum(axis=1) == 1, kind="stable")]  # combinations first
    held = np.zeros(len(regimes), bool)
    has_spares = any(_is_spare(regimes, held, index) for index in order)
    for index in order:
        is_enough = held.any() and sizes[held].sum() + sizes[index] / 2 > share * len(regime)
        if not is_enough and (~held).sum() > 2 and (not has_spares or _is_spare(regimes, held, index)):
            held[index] = True
    return held


def row_folds(actions: Mask, count: int, rng: Generator) -> Indices:
    """Every fold has its share of each regime."""
    position = positions(distinct(actions)[1], SplitSettings(), rng)
    rank = np.argsort(np.argsort(position, kind="stable"))
    return _numbered(rank * (parts := _parts(count)) // max(parts, len(rank)), count)


def regime_folds(actions: Mask, tested: Mask, count: int, rng: Generator) -> Indices:
    """Folds of whole regimes that are as new as the `tested` rows' are: new combinations, or new actions."""
    regimes, regime = distinct(actions)
    order, fold = rng.permutation(len(regimes)), np.full(len(regimes), NO_FOLD)
    if (actions.any(axis=0) >= tested.any(axis=0)).all():
        turn = 0
        for index in order:
            if _is_spare(regimes, fold == turn, index):
                fold[index], turn = turn, (turn + 1) % _parts(count)
    # No action at all is a combination too, but alone it says little, unless the test asks for combinations.
    if not (regimes[fold != NO_FOLD].any() or (len(tested) and (fold != NO_FOLD).any())):
        fold[order] = np.arange(len(regimes)) % _parts(count)
    return _numbered(fold[regime], count)


def _parts(count: int) -> int:
    return SINGLE_FOLD_PARTS if count == 1 else count


def _numbered(part: Indices, count: int) -> Indices:
    """A single fold takes the first of its parts."""
    return np.where(part < count, part, NO_FOLD)
