"""One trained network of the final model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evo_core.bundle import Bundle
from evo_core.evaluation.calibration import softmax
from evo_core.families.carving.basis import Basis
from evo_core.nn.layers import Layer, Network
from evo_core.types import Floats


@dataclass(frozen=True)
class Member:
    network: Network
    components: int
    inverse_temperature: float | None  # calibrates the class scores; None without classes

    def predict(self, x: Floats, basis: Basis) -> Floats:
        """Probabilities (classes, rows), or coded values (outputs, rows)."""
        scores = self.network.outputs(basis.project(x, self.components)).T
        return scores if self.inverse_temperature is None else softmax(self.inverse_temperature * scores)

    def features(self, x: Floats, basis: Basis) -> Floats:
        """(rows, units of the last hidden layer)"""
        return self.network.hidden(basis.project(x, self.components), len(self.network.widths))

    def to_bundle(self) -> Bundle:
        meta = {
            "activation": self.network.activation,
            "widths": self.network.widths,
            "components": self.components,
            "sharpness": self.inverse_temperature,
        }
        arrays = {
            f"{name}{depth}": np.ascontiguousarray(array)
            for depth, layer in enumerate(self.network.layers)
            for name, array in layer._asdict().items()
        }
        return Bundle(meta, arrays)

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        meta, arrays = bundle.meta, bundle.arrays
        layers = [Layer(arrays[f"weights{k}"], arrays[f"bias{k}"]) for k in range(len(meta["widths"]) + 1)]
        return cls(Network(layers, meta["activation"]), meta["components"], meta["sharpness"])
