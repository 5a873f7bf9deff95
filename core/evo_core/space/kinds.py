"""The kinds of gene: a number in a range, a rounded number on a logarithmic scale, and a pick from a list.

In a config, a gene's setting is a range `[low, high]` or a list of choices; a single value fixes the gene.
"""

import math
import zlib
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Any, Literal, Protocol, TypeVar, runtime_checkable

from numpy.random import Generator
from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_core import to_json

from evo_core.errors import UserError
from evo_core.space.interface import Axis

T = TypeVar("T")
LARGEST_GRID = 64  # a gene with more values counts as continuous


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


class Log:
    """Marks a field to be searched on a logarithmic scale: `Annotated[float, Field(ge=1e-5, le=1), Log]`."""


@runtime_checkable
class Gene(Protocol):
    """How one value varies.

    A gene may also have `cross(mother, father, rng)` to blend two values, and any method of `Coordinated`.
    """

    @abstractmethod
    def middle(self) -> Any:
        """Return the value to use when there is no search."""

    @abstractmethod
    def sample(self, rng: Generator) -> Any:
        """Return a random value.

        Args:
            rng: The only source of randomness.
        """

    @abstractmethod
    def mutate(self, value: Any, rng: Generator) -> Any:
        """Return a value that differs a little.

        Args:
            value: The value to start from.
            rng: The only source of randomness.
        """


class Coordinated(Gene):
    """A gene that knows which of its values are alike, so that the guided strategy can learn about it."""

    @abstractmethod
    def nearest(self, value: Any) -> Any:
        """Return the closest value that the gene can take.

        Args:
            value: A value that may be out of range.
        """

    @abstractmethod
    def axes(self, name: str) -> Sequence[Axis]:
        """Return what each of a value's coordinates stands for.

        Args:
            name: The gene's name.
        """

    @abstractmethod
    def coordinates(self, value: Any) -> Sequence[float]:
        """Return a number for each axis.

        Args:
            value: The value to locate.
        """

    @abstractmethod
    def at(self, coordinate: float) -> Any:
        """Return the value that is closest to a point. Only a gene with one axis can have this method.

        Args:
            coordinate: The point on the axis.
        """


@dataclass(frozen=True)
class Number(Coordinated):
    """A number at full precision.

    Args:
        low: The least value.
        high: The greatest value.
        log: Whether the scale is logarithmic. The range must then leave out zero.
        step: What all values are multiples of. They are integers if this is one.
    """

    low: float
    high: float
    log: bool = False
    step: float | None = None

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf:
            raise UserError(f"{self.low} to {self.high} is not a finite range from low to high")
        if self.log and self.low <= 0 <= self.high:
            raise UserError("a logarithmic range cannot reach zero: give a bound such as ge=1e-6")
        if self.step is not None and not (self.step > 0 and self._multiples):
            raise UserError(f"no multiple of {self.step} lies between {self.low} and {self.high}")

    def middle(self) -> float:
        return self.at(0.5)

    def sample(self, rng: Generator) -> float:
        if self.step is None:
            return self.at(rng.random())
        # Half a step beyond each end gives the ends their full share.
        first, last = self._multiples[0] - 0.5, self._multiples[-1] + 0.5
        return self._multiple(round(_between(first, last, rng.random(), self.log)))

    def mutate(self, value: float, rng: Generator) -> float:
        # Jumps of all sizes, from a third of the range to a hundredth, both explore and refine.
        jump = rng.standard_normal() * 0.3 * 30 ** -(rng.random() ** 2)
        moved = self.at(self.coordinates(value)[0] + jump)
        if moved != value:
            return moved
        upwards = value == self._ends[0] or (jump > 0 and value != self._ends[1])
        if self.step is None:
            return self.at(abs(jump) if upwards else 1 - abs(jump))
        return self._multiple(round(value / self.step) + (1 if upwards else -1))

    def nearest(self, value: float) -> float:
        if self.step is None:
            return float(self.low if value < self.low else self.high if value > self.high else value)
        return self._multiple(round(value / self.step))

    def axes(self, name: str) -> list[Axis]:
        few = self.step is not None and not self._multiples[LARGEST_GRID:]
        values = map(self._multiple, self._multiples) if few else [self.low] * (self.low == self.high)
        return [Axis(name, True, tuple(self.coordinates(value)[0] for value in values))]

    def coordinates(self, value: float) -> tuple[float]:
        return (_share(*self._ends, value, self.log),)

    def at(self, coordinate: float) -> float:
        return self.nearest(_between(*self._ends, coordinate, self.log))

    @cached_property
    def _multiples(self) -> range:
        low, high, step = (Decimal(str(number)) for number in (self.low, self.high, self.step))
        return range(math.ceil(low / step), math.floor(high / step) + 1)

    @cached_property
    def _ends(self) -> tuple[float, float]:
        return self.nearest(self.low), self.nearest(self.high)

    def _multiple(self, times: int) -> float:
        times = min(max(times, self._multiples[0]), self._multiples[-1])
        # In decimal, so that three tenths are 0.3.
        return times * self.step if isinstance(self.step, int) else float(times * Decimal(str(self.step)))


@dataclass(frozen=True)
class Scale(Coordinated):
    """A positive number on a logarithmic scale, rounded so that near twins are one genome.

    Args:
        low: The least value.
        high: The greatest value.
        rounding: `digits` keeps two digits, or more in a range too narrow for two. `whole` gives
            integers, and `doubling` gives `low` times a power of two.
    """

    low: float
    high: float
    rounding: Literal["digits", "whole", "doubling"] = "digits"

    def __post_init__(self) -> None:
        if self.rounding not in ("digits", "whole", "doubling"):
            raise UserError(f"{self}: the rounding is 'digits', 'whole' or 'doubling'.")
        if not (0 < self.low < math.inf and 0 < self.high < math.inf):
            raise UserError(
                f"{self} is logarithmic, so its bounds must be positive and finite. "
                "For a number of any sign, use a ModelSpace with Field(ge=..., le=...)."
            )
        if self.low > self.high:
            raise UserError(f"{self} has its bounds the wrong way round: the low one comes first.")
        if self.rounding == "whole" and math.ceil(self.low) > self.high:
            raise UserError(f"{self} holds no whole number.")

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
        if self.rounding == "whole":
            return min(max(round(value), math.ceil(self.low)), math.floor(self.high))
        if self.rounding == "doubling":
            value = round(self.low * 2 ** max(0, round(math.log2(value / self.low))))
        else:
            value = float(f"{value:.{self._digits}g}")
        return min(max(value, self.low), self.high)

    def axes(self, name: str) -> list[Axis]:
        grid = {self.coordinates(self.at(step / 256))[0] for step in range(257)}
        return [Axis(name, True, tuple(sorted(grid)) if len(grid) <= LARGEST_GRID else ())]

    def coordinates(self, value: float) -> tuple[float]:
        return (_share(self.low, self.high, value, log=True),)

    def at(self, coordinate: float) -> float:
        return self.nearest(_between(self.low, self.high, coordinate, log=True))

    @cached_property
    def _digits(self) -> int:
        width, unit = self.high - self.low, 10.0 ** (math.floor(math.log10(self.low)) - 1)
        if width == 0 or width > 3.001 * unit:
            return 2
        return min(17, 2 + math.ceil(math.log10(30 * unit / width)))  # at least 30 values


@dataclass(frozen=True)
class Pick(Coordinated):
    """One of a few values. Numbers count as ordered, and anything else as a category.

    Args:
        choices: The values. The first is used when there is no search.
        weights: How often each is drawn, in proportion. By default, equally.
    """

    choices: tuple[Any, ...]
    weights: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if not hasattr(self.choices, "__getitem__") or len(self.choices) == 0:
            raise UserError(f"Pick takes a tuple of at least one choice, not {self.choices!r}.")
        if self.weights is not None and not (
            len(self.weights) == len(self.choices) and all(0 < weight < math.inf for weight in self.weights)
        ):
            raise UserError(f"{self} needs one positive weight for each choice.")

    def middle(self) -> Any:
        return self.choices[0]

    def nearest(self, value: Any) -> Any:
        return value if value in self.choices else self.middle()

    def sample(self, rng: Generator) -> Any:
        return self._draw(range(len(self.choices)), rng)

    def mutate(self, value: Any, rng: Generator) -> Any:
        others = [at for at, choice in enumerate(self.choices) if choice != value]
        return self._draw(others or [0], rng)

    def axes(self, name: str) -> list[Axis]:
        return [Axis(name, self._ordered, tuple(self.coordinates(level)[0] for level in self._levels))]

    def coordinates(self, value: Any) -> tuple[float]:
        if value not in self._levels:
            return (math.nan,)
        return (self._levels.index(value) / self._divisor,)

    def at(self, coordinate: float) -> Any:
        return self._levels[min(max(round(coordinate * self._divisor), 0), len(self._levels) - 1)]

    def _draw(self, places: Sequence[int], rng: Generator) -> Any:
        if self.weights is None:
            return self.choices[places[int(rng.random() * len(places))]]
        totals = list(accumulate(self.weights[at] for at in places))
        return self.choices[places[bisect_right(totals[:-1], rng.random() * totals[-1])]]

    @cached_property
    def _ordered(self) -> bool:
        return all(isinstance(c, int | float) and not isinstance(c, bool) for c in self.choices)

    @cached_property
    def _levels(self) -> list[Any]:
        return sorted(set(self.choices)) if self._ordered else list(self.choices)

    @cached_property
    def _divisor(self) -> int:
        return max(1, len(self._levels) - 1) if self._ordered else 1


def axes_of(name: str, gene: Any) -> Sequence[Axis]:
    """The axes of the `gene` called `name`. One that declares none is a single category."""
    return gene.axes(name) if hasattr(gene, "axes") else [Axis(name, ordered=False)]


def coordinates_of(gene: Any, value: Any) -> Sequence[float]:
    """Where `value` lies on the axes of its `gene`."""
    if value is None and isinstance(gene, Scale | Number):  # a space may reset an idle gene to None
        return [math.nan]
    return gene.coordinates(value) if hasattr(gene, "axes") else [zlib.crc32(to_json(value, fallback=str))]


def nearest(gene: Any, value: Any) -> Any:
    """The value of `gene` that is closest to `value`, which is `value` itself if the gene cannot say."""
    return gene.nearest(value) if hasattr(gene, "nearest") else value


def _between(low: float, high: float, share: float, log: bool) -> float:
    if not 0 < share < 1:
        return low if share <= 0 else high
    if log:
        return math.copysign(abs(low) ** (1 - share) * abs(high) ** share, low)
    return low * (1 - share) + high * share


def _share(low: float, high: float, value: float, log: bool) -> float:
    if not low < value < high:
        return float(value > low)
    if log:
        low, high, value = math.log(abs(low)), math.log(abs(high)), math.log(abs(value))
    return (value / 2 - low / 2) / (high / 2 - low / 2) if high != low else 0.0  # halves cannot overflow
