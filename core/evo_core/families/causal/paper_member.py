"""One trained network of the paper's kind, as a predictor."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.evaluation.calibration import softmax
from evo_core.families.causal.inference import infer
from evo_core.families.causal.networks import Networks
from evo_core.types import Floats


def class_scores(inferred: Floats) -> Floats:
    """Target units (..., units, rows) as a score per class, tamed where an input has run far off."""
    scores = np.arcsinh(inferred)
    return np.concatenate([-scores, scores], axis=-2) if scores.shape[-2] == 1 else scores


@dataclass(frozen=True)
class PaperMember:
    units: EncodedSchema
    network: Networks  # a stack of one
    inverse_temperature: float  # the paper has no probabilities; this gives some, and never changes the class

    def scores(self, rows: Floats) -> Floats:
        return class_scores(self._infer(rows, self.units.targets))

    def predict(self, rows: Floats) -> Floats:
        """Probabilities (classes, rows), or target units (targets, rows)."""
        if self.units.classes:
            return softmax(self.inverse_temperature * self.scores(rows).astype(float))
        return self._infer(rows, self.units.targets)

    def complete(self, rows: Floats) -> Floats:
        """A target that the row gives counts as evidence, like any other known cell."""
        with np.errstate(over="ignore"):
            return np.asarray(infer(self.network, rows, np.zeros(rows.shape[1], bool))[0].T)

    def _infer(self, rows: Floats, wanted: slice) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(infer(self.network, rows, self.units.is_target, wanted)[0])

    def to_bundle(self) -> Bundle:
        return Bundle({"kind": "paper", "sharpness": self.inverse_temperature}, self.network.arrays())

    @classmethod
    def from_bundle(cls, units: EncodedSchema, bundle: Bundle) -> Self:
        return cls(units, Networks.from_arrays(bundle.arrays), bundle.meta["sharpness"])
