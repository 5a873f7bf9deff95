"""AdamW (Loshchilov and Hutter, 2019) on one flat array, for a number of steps that is known beforehand."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evo_core.nn.adam import EPSILON, flush, root_factor, schedule, to_step
from evo_core.types import Floats

BLOCK = 24_576  # parameters, gradient and moments of this size stay in the L2 cache through Adam's passes
DECAY_EVERY, MOST_DECAY = 8, 0.02  # steps, but fewer where the weights would lose more than this at once
FLUSH_EVERY = 128  # a first moment shrinks by a factor of a million in this time, so it stays normal
OBSERVE_EVERY, REFRESH_EVERY, EARLY_REFRESHES = 4, 64, (1, 6, 20)  # steps, for SOAP's eigenbases
COVARIANCE_MEMORY = 0.95
LONGEST_SIDE = 400
SIDES = (0, 1)


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    decay: float = 0.0
    least_warm_up: int = 1  # steps


class Optimiser:
    def __init__(self, parameters: Floats, weights: int, course: Schedule, rows: int) -> None:
        """The first `weights` parameters decay. Each gradient is a sum over `rows`."""
        self._parameters, self._weights, self._course = parameters, parameters[:weights], course
        self._first, self._second = np.zeros((2, len(parameters)), parameters.dtype)
        shares = np.minimum(schedule(course.steps), np.arange(1, course.steps + 1) / course.least_warm_up)
        self._rates: list[float] = (shares * course.rate).tolist()
        self._blocks = [slice(start, start + BLOCK) for start in range(0, len(parameters), BLOCK)]
        self._rows, self._count = rows, 0
        self._every = int(np.clip(MOST_DECAY / max(course.rate * course.decay, 1e-9), 1, DECAY_EVERY))

    def step(self, gradient: Floats) -> None:
        """It overwrites `gradient`."""
        rate = self._rates[self._count]
        self._count += 1
        self._descend(gradient, rate)
        if self._course.decay and self._count % self._every == 0:
            self._weights *= max(0.0, 1 - rate * self._course.decay) ** self._every
        if self._count % FLUSH_EVERY == 0:
            flush(self._first, self._second, self._parameters)

    def _descend(self, gradient: Floats, rate: float) -> None:
        for block in self._blocks:
            step = gradient[block]
            to_step(step, self._first[block], self._second[block], self._count, rate, self._rows)
            self._parameters[block] -= step

    def step_sizes(self, start: int, shape: tuple[int, ...]) -> Floats:
        """What the last step multiplied the mean gradient by, for each row of the matrix at `start`."""
        second = self._second[start : start + shape[0] * shape[1]].reshape(shape)
        spread = np.sqrt(second.mean(axis=1)) * (root_factor(self._count) / self._rows)
        return np.asarray(self._rates[self._count - 1] / (spread + EPSILON))


class Soap(Optimiser):
    """Adam in the eigenbasis of each matrix's gradients (Vyas and others, 2024).

    `shapes` are those of the matrices with which the parameters begin. A step is dearer than Adam's, but
    correlated inputs and units no longer slow training down.
    """

    def __init__(
        self, parameters: Floats, shapes: Sequence[tuple[int, ...]], course: Schedule, rows: int
    ) -> None:
        ends = np.cumsum([height * width for height, width in shapes]).tolist()
        super().__init__(parameters, ends[-1], course, rows)
        self._matrices = [
            (slice(end - shape[0] * shape[1], end), _Eigenbasis(shape, parameters.dtype))
            for end, shape in zip(ends, shapes, strict=True)
        ]

    def _descend(self, gradient: Floats, rate: float) -> None:
        count = self._count
        is_due = count % REFRESH_EVERY == 0 or count in EARLY_REFRESHES
        for span, basis in self._matrices:
            if count % OBSERVE_EVERY == 0 or count < EARLY_REFRESHES[-1]:
                basis.observe(gradient[span])
            if is_due:
                basis.leave(self._first[span])
                basis.refresh(self._second[span])
                basis.enter(self._first[span])
            basis.enter(gradient[span])
        for block in self._blocks:
            to_step(gradient[block], self._first[block], self._second[block], count, rate, self._rows)
        for span, basis in self._matrices:
            basis.leave(gradient[span])
        self._parameters -= gradient


class _Eigenbasis:
    """Rotates flat matrices in place, on each side that is not too long for it."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[np.floating]) -> None:
        self._shape, self._scratch = shape, np.empty(shape, dtype)
        sides = [side for side in SIDES if 1 < shape[side] <= LONGEST_SIDE]
        self._covariances = {side: np.zeros((shape[side],) * 2, dtype) for side in sides}
        self._axes = {side: np.eye(shape[side], dtype=dtype) for side in sides}

    def observe(self, gradient: Floats) -> None:
        matrix = gradient.reshape(self._shape)
        for side, covariance in self._covariances.items():
            covariance *= COVARIANCE_MEMORY
            covariance += matrix.T @ matrix if side else matrix @ matrix.T

    def refresh(self, second: Floats) -> None:
        """Find new axes, and share the second moments out among them.

        Left in place, the zeros of a dead unit could meet a live unit's gradient, and the step would be huge.
        """
        shares = {}
        for side, covariance in self._covariances.items():
            if 0 < (size := covariance.trace()) < np.inf:  # else training has ended or diverged
                old, self._axes[side] = self._axes[side], np.linalg.eigh(covariance / size)[1]
                shares[side] = np.square(old.T @ self._axes[side])
        self._rotate(second.reshape(self._shape), shares)

    def enter(self, flat: Floats) -> None:
        self._rotate(flat.reshape(self._shape), self._axes)

    def leave(self, flat: Floats) -> None:
        self._rotate(flat.reshape(self._shape), {side: axes.T for side, axes in self._axes.items()})

    def _rotate(self, matrix: Floats, axes: dict[int, Floats]) -> None:
        if 0 in axes:
            np.matmul(axes[0].T, matrix, self._scratch)
        else:
            np.copyto(self._scratch, matrix)
        if 1 in axes:
            np.matmul(self._scratch, axes[1], matrix)
        else:
            np.copyto(matrix, self._scratch)
