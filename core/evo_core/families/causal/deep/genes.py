"""The default preset's own kinds of gene, and the ranges of its bodies' genes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from evo_core.families.causal.deep.cost import Costs
from evo_core.families.causal.roles import ROLES
from evo_core.families.causal.space import change
from evo_core.space.interface import Axis
from evo_core.space.kinds import Pick, Scale

MOST_NEIGHBOUR_ROWS = 30_000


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
    """Epochs or trees, which the space cuts to what the effort affords.

    They round up, so that the child of a genome that used its whole allowance uses its own.
    """

    def nearest(self, value: float) -> float:
        return Scale.nearest(self, 2 ** math.ceil(math.log2(value) - 0.05))

    def mutate(self, value: float, rng: Generator) -> float:
        return self.nearest(value * 2 if rng.random() < 0.5 else value / 2)


@dataclass(frozen=True)
class Letters:
    """Roles or sides as one gene. They overfit easily, so they start at or near `plain`."""

    plain: str
    alphabet: str
    departing: float  # the chance that a random value is not plain

    def middle(self) -> str:
        return self.plain

    def sample(self, rng: Generator) -> str:
        if rng.random() >= self.departing:
            return self.plain
        return change(
            self.plain, self.alphabet, rng.uniform(0.01, 1) ** (1 if self.departing == 1 else 3), rng
        )

    def mutate(self, value: str, rng: Generator) -> str:
        return change(value, self.alphabet, 1 / len(value), rng)

    def cross(self, mother: str, father: str, rng: Generator) -> str:
        if mother == father:
            return mother
        return "".join(np.where(rng.random(len(mother)) < 0.5, list(mother), list(father)))

    def axes(self, name: str) -> list[Axis]:
        return [Axis(f"{name}.{ROLES[letter]}", ordered=True) for letter in self.alphabet[1:]]

    def coordinates(self, value: str) -> list[float]:
        return [(value.count(letter) / len(value)) ** 0.5 for letter in self.alphabet[1:]]


def deep_genes(costs: Costs) -> dict[str, Any]:
    dataset, settings = costs.dataset, costs.dataset.settings
    has_heads = settings.neighbours and len(dataset.rows) <= MOST_NEIGHBOUR_ROWS
    return {
        "layers.length": settings.layers,
        "layers.*.width": Ladder(*settings.width, "whole"),
        "layers.*.activation": {"relu": 4, "silu": 1, "squareplus": 1},
        "layers.*.dropout": Pick((0.0, 0.05, 0.15, 0.3), (4, 1, 1, 1)),
        "layers.*.skip": {False: 2, True: 1},
        "embedding": settings.embedding if costs.numbers else "none",
        "resolution": Ladder(3, 48, "whole"),
        "category_width": Scale(2, 16, "doubling") if costs.listed else 2,
        "input_scales": (True, False),
        "neighbours": {True: 2, False: 1} if has_heads else False,
        "optimiser": {"soap": 3, "adam": 1},
        "learning_rate": Ladder(0.0039, 0.062),
        "weight_decay": Ladder(1, 48),
        "cell_dropout": Pick((0.0, 0.05, 0.15, 0.3), (4, 2, 1, 1)),
        "reconstruction": Pick((0.0, 0.3, 1.0)) if len(dataset.unlabelled) else 0.0,
        "batch_size": settings.batch_size or Scale(64, 512, "doubling"),
        "epochs": Scale(*settings.epochs) if settings.epochs else Length(8, 1000),
    }


STEP_GENES = {
    "trees": Length(128, 4096, "whole"),
    "depth": Pick((2, 3, 4, 5, 6, 7, 8), (1, 1, 2, 2, 3, 2, 2)),
    "total_rate": Ladder(4, 128),
    "penalty": Pick((1.0, 0.1, 0.3, 3.0, 10.0, 30.0)),
    "cuts": Scale(8, 128, "doubling"),
    "input_share": Ladder(0.12, 1),
    "row_share": Pick((0.7, 0.5, 0.9)),
    "symmetric": (False, True),
    "smoothing": Pick((10.0, 1.0, 100.0)),
}
