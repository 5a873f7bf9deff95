"""From an axis's values to pixels, with round ticks."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from evo_core.plots import Axis
from evo_core.types import Floats

TICKS = 6  # about
FAR_APART = 30  # the ratio from which magnitudes are drawn logarithmically
LARGEST = 1e300


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    ticks: dict[float, str]
    is_log: bool = False

    @classmethod
    def fit(cls, axis: Axis, values: Floats) -> Self:
        values = np.append(values[np.abs(values) < LARGEST], axis.includes)
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        if axis.kind == "magnitude" and 0 < FAR_APART * low < high:
            first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
            powers = range(first, last + 1, math.ceil((last - first) / TICKS))
            return cls(first, last, {10.0**power: f"{10.0**power:g}" for power in powers}, is_log=True)
        if high - low <= 1e-9 * abs(high):
            room = 1 if axis.kind == "count" else abs(high) / 10 or 1
            low, high = low - room if low else 0, high + room
        step = _round_step((high - low) / TICKS)
        step = max(step, 1) if axis.kind == "count" else step
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        if axis.kind != "count" or 0 in axis.includes:  # a count of generations ends where the run did
            low, high = first * step, last * step
        marks = [k * step for k in range(first, last + 1) if low <= k * step <= high]
        return cls(low, high, {mark: _written(mark, step, axis) for mark in marks})

    def place(self, values: ArrayLike, start: float, end: float) -> Floats:
        """Pixels between `start` and `end`; NaN for a value that cannot be drawn."""
        numbers = np.asarray(values, float)
        numbers = np.where(np.abs(numbers) < LARGEST, numbers, np.nan)
        along = np.log10(numbers) if self.is_log else numbers
        return np.asarray(start + (along - self.low) / (self.high - self.low) * (end - start))


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))


def _written(mark: float, step: float, axis: Axis) -> str:
    if axis.kind == "share":
        return f"{mark * 100:g}%"
    if 1e-5 <= step < 1e6:
        return f"{mark:,.{max(0, -math.floor(math.log10(step)))}f}".replace("-", "−")
    return f"{mark:.10g}"
