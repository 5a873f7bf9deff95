"""Kinds of gene and settings that several learners share."""

import math
from dataclasses import dataclass
from typing import Annotated

from numpy.random import Generator
from pydantic import Field

from evo_core.nn.activations import Activation
from evo_core.space.kinds import Choices, Positive, Range, Scale
from evo_core.types import Record

SMALL_TABLE = 1200  # rows; up to here shallow networks are hard to beat


class NetworkSettings(Record):
    """The keys that hold for deep and shallow networks alike."""

    learning_rate: Range[Positive] | None = Field(
        None,
        description="A network's peak learning rate. By default 0.003 to 0.1 for a shallow one, and 0.0039 "
        "to 0.062 for a deep one.",
    )
    weight_decay: Range[Positive] | None = Field(
        None,
        description="For a shallow network AdamW's, by default 0.001 to 3. A deep network's weights would "
        "shrink by e to this power over its training, by default 1 to 48.",
    )
    dropout: Choices[Annotated[float, Field(ge=0, lt=1)]] | None = Field(
        None,
        description="The share that each batch leaves out: of a shallow network's input cells, by default "
        "0, 0.1 or 0.25, and of a deep network's hidden units, by default 0 to 0.3.",
    )
    activation: Choices[Activation] | None = Field(
        None,
        description="The hidden units' function. By default relu or squareplus; in a deep network silu too.",
    )
    batch_size: int | None = Field(
        None, ge=2, le=4096, description="Rows in a network's batch. By default it suits the table's size."
    )


@dataclass(frozen=True)
class Ladder(Scale):
    """A scale with the values ..., 1, 1.5, 2, 3, 4, 6, ...

    On a finer one, the search would spend its trials on near twins, which an ensemble has no use for.
    """

    def nearest(self, value: float) -> float:
        rung = round(2 * math.log2(value))
        return super().nearest(2 ** (rung // 2) * (1.5 if rung % 2 else 1))

    def mutate(self, value: float, rng: Generator) -> float:
        jump = rng.standard_normal()
        return self.nearest(value * 2 ** math.copysign(0.5 + abs(jump) / 2, jump))


@dataclass(frozen=True)
class Length(Ladder):
    """Epochs or trees, which are then cut to what the effort affords.

    They round up, so that the child of a genome that used its whole allowance uses its own.
    """

    def nearest(self, value: float) -> float:
        return Scale.nearest(self, 2 ** math.ceil(math.log2(value) - 0.05))

    def mutate(self, value: float, rng: Generator) -> float:
        return self.nearest(value * 2 if rng.random() < 0.5 else value / 2)


def most_steps(seconds: float, fixed: float, each: float) -> float:
    """How many steps an allowance buys. The fixed cost takes at most half of it."""
    return max(seconds - fixed, seconds / 2) / each


def preparation_seconds(rows: int, features: int) -> float:
    return 0.005 + features * (3e-4 + 6e-8 * rows)


def two_digits(number: float) -> float:
    return float(f"{number:.2g}")
