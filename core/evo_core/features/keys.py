"""From a row's cells to the hash of each of its keys, by arithmetic that ONNX can repeat exactly."""

import math
import zlib
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from evo_core.data.privacy import LEAST_ROWS
from evo_core.features.formulas import DatePart, Part
from evo_core.features.source import Source
from evo_core.onnx_graph import Tensor, concatenate
from evo_core.types import Floats, Indices, Record

Hashes = NDArray[np.int64]

PRIME = 2**31 - 1  # two hashes multiply within 64 bits
_MISSING, _LARGEST = -987_654_321.0, 2.0**62
_SAMPLED_ROWS, _FEW_ROWS = 50_000, 4


class Coding(Record):
    """How one column's cells become whole numbers, its levels."""

    column: int
    how: Literal["category", "steps", "bins"] | DatePart
    multiplier: int
    step: float = 1.0
    edges: tuple[float, ...] = ()

    def hashes(self, cells: Floats) -> Hashes:
        if self.how == "category":
            levels = np.maximum(cells, -1)
        elif self.how == "bins":
            levels = np.searchsorted(self.edges, cells).astype(float)
        else:
            levels = self._levels(np.clip(cells, -_LARGEST * self.step, _LARGEST * self.step), _floor_divide)
        return np.where(np.isnan(cells), _MISSING, levels).astype(np.int64) % PRIME * self.multiplier % PRIME

    def hash(self, cell: float) -> int:
        """`hashes` of one cell, which Python works out ten times as fast."""
        if math.isnan(cell):
            level = _MISSING
        elif self.how in ("category", "bins"):
            level = max(cell, -1) if self.how == "category" else bisect_left(self.edges, cell)
        else:
            most = _LARGEST * self.step
            level = self._levels(min(max(cell, -most), most), lambda a, b: float(math.floor(a / b)))
        return int(level) % PRIME * self.multiplier % PRIME

    def onnx(self, cells: Tensor) -> Tensor:
        """(rows, 1) to (rows, 1)."""
        if self.how == "category":
            levels = cells.clip(-1)
        elif self.how == "bins":
            levels = (cells > [*self.edges, np.inf]).astype(float).sum(keepdims=True)
        else:
            levels = self._levels(
                cells.clip(-_LARGEST * self.step, _LARGEST * self.step), Tensor.__floordiv__
            )
        levels = levels.where(cells.isnan(), _MISSING).astype(np.int64)
        return (levels.op("Mod", PRIME) * self.multiplier).op("Mod", PRIME)

    def _levels(self, cells: Any, divide: Any) -> Any:
        """The calendar is Hinnant's `civil_from_days`, whose years begin in March."""

        def rest(number: Any, size: int) -> Any:
            return number - divide(number, size) * size

        if self.how == "steps":
            return divide(cells + self.step / 2, self.step)
        hours = divide(cells * 24 + 1e-6, 1)
        days = divide(hours, 24)
        if self.how in ("hour", "date", "weekday"):
            return rest(hours, 24) if self.how == "hour" else days if self.how == "date" else rest(days, 7)
        era, day = divide(days + 719_468, 146_097), rest(days + 719_468, 146_097)
        year = divide(day - divide(day, 1460) + divide(day, 36_524) - divide(day, 146_096), 365)
        day = day - (year * 365 + divide(year, 4) - divide(year, 100))
        month = divide(day * 5 + 2, 153)
        if self.how == "year":
            return era * 400 + year + divide(month, 10)
        return month if self.how == "month" else day - divide(month * 153 + 2, 5)


def _floor_divide(numbers: Floats, size: float) -> Floats:
    return np.asarray(np.floor(numbers / size))


def _coding(part: Part, source: Source) -> Coding:
    index = source.indices[part.column]
    column = source.schema.features[index]
    common: dict[str, Any] = {"column": index, "multiplier": 1 + zlib.crc32(str(part).encode()) % (PRIME - 1)}
    if column.kind != "numeric":
        return Coding(how="steps" if part.how == "rare" else "category", **common)
    if isinstance(part.how, str):
        return Coding.model_validate({"how": part.how, **common})
    cells = source.values[source.has_weight, index]
    cells = np.sort(cells[~np.isnan(cells)][:: 1 + len(cells) // _SAMPLED_ROWS])
    if part.how is not None:
        return Coding(how="bins", edges=_edges(cells, part.how), **common)
    if (cells == np.floor(cells)).all():
        return Coding(how="steps", **common)
    low, high = np.quantile(np.unique(cells), [0.1, 0.9])
    # Coarser than float32, so that a number is the same key in either precision.
    return Coding(how="steps", step=2.0 ** (np.frexp(high / 2 - low / 2)[1] - 15), **common)


def _edges(cells: Floats, bins: int) -> tuple[float, ...]:
    """Each lies between two different cells, with enough rows on either side to give no cell away."""
    bins = min(bins, len(cells) // LEAST_ROWS)
    below = cells[np.arange(1, bins) * len(cells) // max(1, bins) - 1]
    places = np.unique(cells.searchsorted(below, "right"))
    places = places[places <= len(cells) - LEAST_ROWS]
    return tuple((cells[places - 1] / 2 + cells[places] / 2).tolist())


@dataclass(frozen=True, eq=False)
class Hasher:
    """A key's hash is the sum of its parts' hashes, modulo a prime."""

    codings: tuple[Coding, ...]
    members: tuple[tuple[int, ...], ...]  # each key's codings

    @classmethod
    def of(cls, keys: Sequence[Sequence[Part]], source: Source) -> Self:
        parts = list(dict.fromkeys(part for key in keys for part in key))
        codings = tuple(source.remembered(part, partial(_coding, part, source)) for part in parts)
        return cls(codings, tuple(tuple(map(parts.index, key)) for key in keys))

    @cached_property
    def _membership(self) -> Floats:
        return np.array([np.bincount(key, minlength=len(self.codings)) for key in self.members], float)

    def __call__(self, values: Floats, rows: Indices | slice = slice(None)) -> Hashes:
        """(rows, keys)"""
        if len(values) > _FEW_ROWS or not isinstance(rows, slice):
            parts = np.array([coding.hashes(values[rows, coding.column]) for coding in self.codings], float)
        else:
            each = [
                [coding.hash(row[coding.column]) for coding in self.codings] for row in values[rows].tolist()
            ]
            parts = np.array(each, float).reshape(-1, len(self.codings)).T
        return np.asarray((self._membership @ parts).astype(np.int64).T % PRIME)

    def onnx(self, values: Tensor) -> Tensor:
        parts = concatenate([coding.onnx(values.take([coding.column])) for coding in self.codings])
        return (parts.astype(float) @ self._membership.T).astype(np.int64).op("Mod", PRIME)
