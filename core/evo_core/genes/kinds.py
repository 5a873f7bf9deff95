"""The two kinds of plain gene: a number on a logarithmic scale, and a pick from a list.

In a config, a gene's setting is a range `[low, high]` or a list of choices; a single value fixes the gene.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from numpy.random import Generator
from pydantic import AfterValidator, BeforeValidator, Field

T = TypeVar("T")


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("a range is [low, high]")
    return bounds


Range = Annotated[
    tuple[T, T],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else (given, given)),
    AfterValidator(_ascending),
]
Choices = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else (given,)),
    Field(min_length=1),
]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


@dataclass(frozen=True)
class Scale:
    """Values are rounded, so that near twins are one genome to the cache and stack together."""

    low: float
    high: float
    rounding: Literal["digits", "whole", "doubling"] = "digits"

    def middle(self) -> float:
        return self.nearest(math.sqrt(self.low * self.high))

    def sample(self, rng: Generator) -> float:
        margin = 1.4 if self.rounding == "doubling" else 1.0  # gives the two ends their full share
        low, high = self.low / margin, self.high * margin
        return self.nearest(low * (high / low) ** rng.random())

    def mutate(self, value: float, rng: Generator) -> float:
        jump = rng.standard_normal()
        if self.rounding == "doubling":
            return self.nearest(value * 2 if jump > 0 else value / 2)
        return self.nearest(value * (self.high / self.low) ** (jump / 4))

    def nearest(self, value: float) -> float:
        if self.rounding == "doubling":
            value = self.low * 2 ** max(0, round(math.log2(value / self.low)))
        value = float(f"{value:.2g}") if self.rounding == "digits" else round(value)
        return min(max(value, self.low), self.high)


@dataclass(frozen=True)
class Pick:
    choices: tuple[Any, ...]

    def middle(self) -> Any:
        return self.choices[0]

    def nearest(self, value: Any) -> Any:
        return value if value in self.choices else self.middle()

    def sample(self, rng: Generator) -> Any:
        return self.choices[int(rng.random() * len(self.choices))]

    def mutate(self, value: Any, rng: Generator) -> Any:
        return Pick(tuple(choice for choice in self.choices if choice != value) or (value,)).sample(rng)


Gene = Scale | Pick
