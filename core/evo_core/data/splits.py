"""Which rows learn, validate and test.

Every kind of split gives each row a position in [0, 1), and a part is a range of positions.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from evo_core.types import Floats, Indices, Record


class SplitSettings(Record):
    test: float = Field(0.2, ge=0, le=0.9)  # the share of rows that only the final score sees
    stratify: bool = True  # keep the classes' shares equal across parts
    group: str | None = None  # rows with the same value in this column stay together
    time: str | None = None  # later rows by this column never help to predict earlier ones

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.group is not None and self.time is not None:
            raise ValueError("give split.group or split.time, not both")
        return self


@dataclass(frozen=True)
class Fold:
    train: Indices
    validation: Indices


def positions(keys: Indices, settings: SplitSettings, rng: np.random.Generator) -> Floats:
    """`keys` holds each row's group, its rank in time, or else its class (0 where there is none)."""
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


def hold_out(position: Floats, share: float) -> Fold:
    """With a few large groups the share cannot be met, but each part gets at least one."""
    held = position >= min(1 - share, position.max()) if share else np.zeros(len(position), bool)
    held &= position > position.min()
    return Fold(np.flatnonzero(~held), np.flatnonzero(held))


def folds(position: Floats, count: int, in_time: bool) -> list[Fold]:
    """Cross-validation. In time, each block of the later half is predicted from all rows before it."""
    if in_time:
        block = np.floor((position - 0.5) * 2 * count)
        parts = [Fold(np.flatnonzero(block < k), np.flatnonzero(block == k)) for k in range(count)]
    else:
        block = np.floor(position * count)
        parts = [Fold(np.flatnonzero(block != k), np.flatnonzero(block == k)) for k in range(count)]
    return [part for part in parts if len(part.train) and len(part.validation)]
