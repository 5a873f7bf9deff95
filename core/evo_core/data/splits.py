"""Which rows train, validate and test.

Every kind of split gives each row a position in [0, 1), and a part is a range of positions.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from evo_core.types import Floats, Indices, Record

# A key holds a row's class, time or group in its low bits. Above them is its set of copies, if any, or its
# group where the low bits have its time.
COPY_SHIFT = 32
_LOW = (1 << COPY_SHIFT) - 1


class SplitSettings(Record):
    """The `split:` section of a config."""

    test: float = Field(
        default=0.2, ge=0, le=0.9, description="The share of rows that only the final score sees."
    )
    test_source: str | None = Field(
        default=None, description="A file that holds the test rows. `test` then has no effect."
    )
    stratify: bool = Field(default=True, description="Keep the classes' shares equal across parts.")
    group: str | None = Field(default=None, description="Rows with one value in this column stay together.")
    time: str | None = Field(
        default=None, description="Later rows by this column never help to predict earlier ones."
    )
    copies: Literal["auto", "together", "ignore"] = Field(
        default="auto",
        description="Whether equal rows stay on one side of every split. `auto` keeps them together where "
        "there are more than chance explains.",
    )


@dataclass(frozen=True)
class Fold:
    """The rows to train on, and those to score on."""

    train: Indices
    validation: Indices


def positions(keys: Indices, settings: SplitSettings, rng: np.random.Generator) -> Floats:
    """Each row's position in [0, 1), (rows,). Rows of one group, time or set of copies share theirs.

    Example:
        >>> position = positions(np.array([0, 0, 1, 1]), SplitSettings(group="g"), np.random.default_rng(0))
        >>> hold_out(position, 0.5).validation
        array([2, 3])
    """
    if settings.time is not None:
        keys = keys & _LOW
    if len(keys) and keys.max() >> COPY_SHIFT:
        return _positions_of_copies(keys, settings.stratify, rng)
    counts = np.bincount(keys)
    if settings.time is not None or settings.group is not None:
        order = np.arange(len(counts)) if settings.time is not None else rng.permutation(len(counts))
        middles = np.empty(len(counts))
        middles[order] = np.cumsum(counts[order]) - counts[order] / 2
        return np.asarray(middles[keys] / len(keys))
    if not settings.stratify:
        return np.asarray((rng.permutation(len(keys)) + 0.5) / len(keys))
    order = np.lexsort((rng.random(len(keys)), keys))
    rank_in_class = np.argsort(order) - (np.cumsum(counts) - counts)[keys]
    offsets = rng.random(len(counts)) * (counts > 1)  # the only row of a class is one to learn from
    return np.asarray((rank_in_class + offsets[keys]) / counts[keys])


def _positions_of_copies(keys: Indices, stratify: bool, rng: np.random.Generator) -> Floats:
    """Within each class, the sets of copies lie end to end in a random order."""
    sets, owners, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    classes = (sets & _LOW) * stratify
    order = np.lexsort((rng.random(len(sets)), classes))
    totals = np.bincount(classes, sizes)
    before = np.empty(len(sets))
    before[order] = np.cumsum(sizes[order]) - sizes[order]
    before -= (np.cumsum(totals) - totals)[classes]
    offsets = rng.random(len(totals)) * (np.bincount(classes) > 1)
    return np.asarray(((before + offsets[classes] * sizes) / totals[classes])[owners])


def times_in(keys: Indices, settings: SplitSettings) -> Indices | None:
    """Each row's rank in time, (rows,), if the split goes by time."""
    return None if settings.time is None else keys & _LOW


def groups_in(keys: Indices, settings: SplitSettings) -> Indices | None:
    """A number for each row, (rows,), that rows share which must stay together; None if none must."""
    if settings.group is not None and settings.time is None:
        return keys
    return keys >> COPY_SHIFT if len(keys) and keys.max() >> COPY_SHIFT else None


def apart(fold: Fold, keys: Indices, settings: SplitSettings) -> Fold:
    """A fold in time, without the rows that would put a group on both sides of it.

    The groups that lie latest validate, until they have the fold's share of the rows. They lose their earlier
    rows, and the other groups their later ones.
    """
    if settings.group is None or settings.time is None or not (len(fold.train) and len(fold.validation)):
        return fold
    groups = keys >> COPY_SHIFT
    early, late = (
        np.bincount(groups[rows], minlength=groups.max() + 1) for rows in (fold.train, fold.validation)
    )
    sizes = early + late
    order = np.lexsort((np.random.default_rng(0).random(len(sizes)), -late / np.maximum(sizes, 1)))
    is_held = np.zeros(len(sizes), bool)
    is_held[order[np.cumsum(sizes[order]) - sizes[order] < len(fold.validation)]] = True
    is_held &= late > 0
    return Fold(fold.train[~is_held[groups[fold.train]]], fold.validation[is_held[groups[fold.validation]]])


def hold_out(position: Floats, share: float) -> Fold:
    """One split. With a few large groups the share cannot be met, but each part gets at least one."""
    held = position >= min(1 - share, position.max()) if share else np.zeros(len(position), bool)
    held &= position > position.min()
    return Fold(np.flatnonzero(~held), np.flatnonzero(held))


def folds(position: Floats, count: int, in_time: bool) -> list[Fold]:
    """The folds of a cross-validation, without any that has an empty part."""
    if in_time:
        block = np.floor((position - 0.5) * 2 * count)
        parts = [Fold(np.flatnonzero(block < k), np.flatnonzero(block == k)) for k in range(count)]
    else:
        block = np.floor(position * count)
        parts = [Fold(np.flatnonzero(block != k), np.flatnonzero(block == k)) for k in range(count)]
    return [part for part in parts if len(part.train) and len(part.validation)]
