"""One trained network of the paper's kind, as a predictor."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from core.bundle import Bundle
from core.calibration import softmax
from core.causal.inference import infer
from core.causal.networks import Networks
from core.types import Floats
from core.units import Units


def class_scores(inferred: Floats) -> Floats:
    """Target units (..., units, rows) as a score per class, tamed where an input has run far off."""
    scores = np.arcsinh(inferred)
    return np.concatenate([-scores, scores], axis=-2) if scores.shape[-2] == 1 else scores


@dataclass(frozen=True)
class PaperMember:
    units: Units
    network: Networks  # a stack of one
    sharpness: float  # the paper has no probabilities; this gives some, and never changes the class

    def scores(self, rows: Floats) -> Floats:
        return class_scores(self._infer(rows, self.units.targets))

    def predict(self, rows: Floats) -> Floats:
        """Probabilities (classes, rows), or target units (targets, rows)."""
        if self.units.classes:
            return softmax(self.sharpness * self.scores(rows).astype(float))
        return self._infer(rows, self.units.targets)

    def complete(self, rows: Floats) -> Floats:
        """A target that the row gives counts as evidence, like any other known cell."""
        with np.errstate(over="ignore"):
            return np.asarray(infer(self.network, rows, np.zeros(rows.shape[1], bool))[0].T)

    def _infer(self, rows: Floats, wanted: slice) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(infer(self.network, rows, self.units.is_target, wanted)[0])

    def to_bundle(self) -> Bundle:
        return Bundle({"kind": "paper", "sharpness": self.sharpness}, self.network.arrays())

    @classmethod
    def from_bundle(cls, units: Units, bundle: Bundle) -> Self:
        return cls(units, Networks.from_arrays(bundle.arrays), bundle.meta["sharpness"])
