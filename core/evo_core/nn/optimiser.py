"""AdamW (Loshchilov and Hutter, 2019) on one flat array, for a number of steps that is known beforehand."""

from dataclasses import dataclass

import numpy as np

from evo_core.nn.adam import EPSILON, flush, root_factor, schedule, to_step
from evo_core.types import Floats

BLOCK = 24_576  # parameters, gradient and moments of this size stay in the L2 cache through Adam's passes
DECAY_EVERY = 8  # steps; more often would cost time and change little
FLUSH_EVERY = 128  # a first moment shrinks by a factor of a million in this time, so it stays normal


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    decay: float = 0.0


class Optimiser:
    def __init__(self, parameters: Floats, weights: int, course: Schedule, rows: int) -> None:
        """The first `weights` parameters decay. Each gradient is a sum over `rows`."""
        self._parameters, self._weights, self._course = parameters, parameters[:weights], course
        self._first, self._second = np.zeros((2, len(parameters)), parameters.dtype)
        self._rates: list[float] = (schedule(course.steps) * course.rate).tolist()
        self._blocks = [slice(start, start + BLOCK) for start in range(0, len(parameters), BLOCK)]
        self._rows, self._count = rows, 0

    def step(self, gradient: Floats) -> None:
        """It overwrites `gradient`."""
        rate = self._rates[self._count]
        self._count += 1
        for block in self._blocks:
            step = gradient[block]
            to_step(step, self._first[block], self._second[block], self._count, rate, self._rows)
            self._parameters[block] -= step
        if self._course.decay and self._count % DECAY_EVERY == 0:
            self._weights *= max(0.0, 1 - rate * self._course.decay) ** DECAY_EVERY
        if self._count % FLUSH_EVERY == 0:
            flush(self._first, self._second, self._parameters)

    def step_sizes(self, start: int, shape: tuple[int, ...]) -> Floats:
        """What the last step multiplied the mean gradient by, for each row of the matrix at `start`."""
        second = self._second[start : start + shape[0] * shape[1]].reshape(shape)
        spread = np.sqrt(second.mean(axis=1)) * (root_factor(self._count) / self._rows)
        return np.asarray(self._rates[self._count - 1] / (spread + EPSILON))
