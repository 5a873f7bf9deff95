"""The inputs' centre and principal axes. On a few dozen of those, a wide first layer costs little."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evo_core.nn.layers import Layer
from evo_core.types import Floats

MOST_ROWS = 20_000


@dataclass(frozen=True)
class Basis:
    centre: Floats  # (inputs,)
    axes: Floats  # (components, inputs), orthonormal, by falling variance

    @classmethod
    def learn(cls, x: Floats, components: int) -> Self:
        centre = x.mean(axis=0, dtype=float).astype(x.dtype)
        if not components:
            return cls(centre, np.empty((0, len(centre)), x.dtype))
        centred = x[:: -(-len(x) // MOST_ROWS)] - centre
        _, vectors = np.linalg.eigh((centred.T @ centred).astype(float))
        return cls(centre, np.ascontiguousarray(vectors.T[::-1][:components], x.dtype))

    def project(self, x: Floats, components: int) -> Floats:
        """Without components, the inputs are only centred."""
        centred = x - self.centre
        return np.asarray(centred @ self.axes[:components].T) if components else centred

    def patterns(self, first: Layer, components: int) -> Floats:
        """A first layer's weights on the inputs themselves: (units, inputs)."""
        return np.asarray(first.weights.T @ self.axes[:components]) if components else first.weights.T
