"""Numeric targets as learners see them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evo_core.tabular.settings import TargetTransform
from evo_core.types import Floats

LOG_MARGIN = 0.15  # of the range of the logarithms; an exponential must not extrapolate far
LEAST_SKEW = 1.0  # of a target for which its logarithm is tried


@dataclass(frozen=True)
class TargetScale:
    """(f(y) - centre) / scale, with f(y) = y or log(y + shift). Arrays of targets are (rows, targets)."""

    is_log: bool
    target_terms: Floats  # (5, targets): shift, centre, scale, and the least and the greatest f(y) to predict

    @classmethod
    def learn(cls, targets: Floats, weights: Floats | None, transform: TargetTransform) -> Self:
        """Under `log` no target is negative; a zero needs a shift."""
        least = np.where(targets > 0, targets, np.inf).min(axis=0)
        least = 2.0 ** np.floor(np.log2(least))  # and not one row's own cell
        shift = np.where((targets.min(axis=0) <= 0) & np.isfinite(least), least, 1.0 * np.isinf(least))
        y = np.log(targets + shift) if transform == "log" else targets
        size = np.maximum(np.abs(y).max(axis=0), 1e-300)  # dividing by it keeps the squares within range
        centre = np.average(y / size, 0, weights)
        scale = np.sqrt(np.average(np.square(y / size - centre), 0, weights))
        margin = LOG_MARGIN * np.ptp(y, axis=0)
        ends = np.array([np.floor(4 * (y.min(axis=0) - margin)), np.ceil(4 * (y.max(axis=0) + margin))]) / 4
        is_log = transform == "log"
        return cls(
            is_log, np.array([shift, centre * size, scale * size, *(ends if is_log else np.zeros_like(ends))])
        )

    @classmethod
    def identity(cls) -> Self:
        return cls(False, np.array([[0.0], [0], [1], [0], [0]]))

    def encode(self, targets: Floats) -> Floats:
        shift, centre, scale = self.target_terms[:3]
        y = np.log(targets + shift) if self.is_log else targets
        return np.asarray((y - centre) / np.where(scale > 0, scale, 1), np.float32)

    def decode(self, scores: Floats) -> Floats:
        shift, centre, scale, least, greatest = self.target_terms
        y = scores * scale + centre
        return np.asarray(np.maximum(np.exp(y.clip(least, greatest)) - shift, 0) if self.is_log else y)

    def smearing(self, scores: Floats, truth: Floats, weights: Floats | None) -> Floats:
        """What to add to scores so that they decode to a mean and not a median (Duan, 1983): (targets,)."""
        scale = self.target_terms[2]
        if not self.is_log:
            return np.zeros(len(scale))
        ratios = np.exp(((truth - scores) * scale).clip(-3, 3))
        return np.asarray(np.log(np.average(ratios, 0, weights)) / np.maximum(scale, 1e-12))


def is_skewed(targets: Floats, weights: Floats | None) -> bool:
    if not np.ptp(targets, axis=0).all():
        return False
    standard = TargetScale.learn(targets, weights, "none").encode(targets).astype(float)
    return bool(np.average(standard**3, 0, weights).max() >= LEAST_SKEW)
