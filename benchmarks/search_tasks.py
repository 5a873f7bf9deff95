"""The tasks of the search benchmark: tables of trained architectures, and standard continuous functions."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

BATCH = 12
MARKS = (72, 120, 240)  # the numbers of evaluations at which regret is taken
Point = Sequence[Any]  # a value for each gene


@dataclass(frozen=True)
class Table:
    """A whole search space, each genome of which has been trained a few times."""

    name: str
    genes: dict[str, list[Any]]  # numbers are ordered, strings are categories
    losses: np.ndarray  # (*genes, trainings)

    def objective(self, seed: int) -> Callable[[Point], float]:
        """What a search sees: one training of each genome, drawn from the seed."""
        drawn = np.random.default_rng(seed).integers(self.losses.shape[-1], size=self.losses.shape[:-1])
        return lambda point: float(self.losses[self._cell(point)][drawn[self._cell(point)]])

    def regret(self, point: Point) -> float:
        means = self.losses.mean(axis=-1, dtype=float)
        return float(means[self._cell(point)] - means.min())

    def _cell(self, point: Point) -> tuple[int, ...]:
        return tuple(values.index(value) for values, value in zip(self.genes.values(), point, strict=True))


@dataclass(frozen=True)
class Function:
    """A function without noise, whose minimum is known."""

    name: str
    function: Callable[[np.ndarray], float]
    bounds: Sequence[tuple[float, float]]
    minimum: float = 0.0

    @property
    def genes(self) -> dict[str, tuple[float, float]]:
        return {f"x{at}": bounds for at, bounds in enumerate(self.bounds)}

    def objective(self, seed: int) -> Callable[[Point], float]:
        return lambda point: float(self.function(np.array(point)))

    def regret(self, point: Point) -> float:
        return float(self.function(np.array(point))) - self.minimum


Task = Table | Function


def branin(x: np.ndarray) -> float:
    valley = x[1] - 5.1 / (4 * math.pi**2) * x[0] ** 2 + 5 / math.pi * x[0] - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x[0]) + 10


def hartmann(x: np.ndarray) -> float:
    steepness = np.array(
        [
            [10, 3, 17, 3.5, 1.7, 8],
            [0.05, 10, 17, 0.1, 8, 14],
            [3, 3.5, 1.7, 10, 17, 8],
            [17, 8, 0.05, 10, 0.1, 14],
        ]
    )
    centres = 1e-4 * np.array(
        [
            [1312, 1696, 5569, 124, 8283, 5886],
            [2329, 4135, 8307, 3736, 1004, 9991],
            [2348, 1451, 3522, 2883, 3047, 6650],
            [4047, 8828, 8732, 5743, 1091, 381],
        ]
    )
    return -np.array([1, 1.2, 3, 3.2]) @ np.exp(-(steepness * (x - centres) ** 2).sum(axis=1))


def rosenbrock(x: np.ndarray) -> float:
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def ackley(x: np.ndarray) -> float:
    ripples = math.exp(np.cos(2 * math.pi * x).mean())
    return 20 + math.e - 20 * math.exp(-0.2 * math.sqrt((x**2).mean())) - ripples


FUNCTIONS = [
    Function("branin_2", branin, [(-5, 10), (0, 15)], 5 / (4 * math.pi)),
    Function("rosenbrock_4", rosenbrock, [(-5, 10)] * 4),
    Function("hartmann_6", hartmann, [(0, 1)] * 6, -3.32236801141551),
    Function("ackley_10", ackley, [(-15, 30)] * 10),  # off centre, since CMA-ES starts in the middle
]


def load_tasks(folder: Path) -> list[Task]:
    """The folder's tables, then the functions."""
    files = {path.stem: np.load(path) for path in sorted(folder.glob("*.npz"))}
    if not files:
        raise SystemExit(f"{folder} holds no .npz table. docs/search-benchmark.md describes them.")
    return [*(Table(name, json.loads(str(f["genes"])), f["loss"]) for name, f in files.items()), *FUNCTIONS]


def regrets(task: Task, seed: int, points: Sequence[Point]) -> list[float]:
    """At each mark, the true regret of the point that looked best so far."""
    seen = list(map(task.objective(seed), points))
    return [task.regret(points[int(np.argmin(seen[:mark]))]) for mark in MARKS]
