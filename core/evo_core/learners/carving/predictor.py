"""A carved network as it predicts, and the inputs that it reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evo_core import plots
from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import with_indicators
from evo_core.errors import counted
from evo_core.learners import tensors
from evo_core.learners.interface import Predictor
from evo_core.learners.rows import FeatureRows
from evo_core.learners.tensors import TensorRows
from evo_core.nn import onnx
from evo_core.nn.layers import Layer, Network, layers_in
from evo_core.onnx_graph import Tensor
from evo_core.serialisation import pack, unpack
from evo_core.types import Floats, Indices

PCA_ROWS = 20_000


@dataclass(frozen=True)
class Basis:
    """The inputs' centre and principal axes. On a few dozen of those, a wide first layer costs little."""

    centre: Floats  # (inputs,)
    axes: Floats  # (components, inputs), orthonormal, by falling variance; none to read all inputs

    @classmethod
    def learn(cls, x: Floats, components: int) -> Self:
        centre = x.mean(axis=0, dtype=float).astype(x.dtype)
        if not components:
            return cls(centre, np.empty((0, len(centre)), x.dtype))
        centred = x[:: -(-len(x) // PCA_ROWS)] - centre
        _, vectors = np.linalg.eigh((centred.T @ centred).astype(float))
        return cls(centre, np.ascontiguousarray(vectors.T[::-1][:components], x.dtype))

    def project(self, x: Floats) -> Floats:
        centred = x - self.centre
        return np.asarray(centred @ self.axes.T) if len(self.axes) else centred

    def patterns(self, first: Layer) -> Floats:
        """A first layer's weights on the inputs themselves: (units, inputs)."""
        return np.asarray(first.weights.T @ self.axes) if len(self.axes) else first.weights.T


@dataclass(frozen=True)
class CarvedNetwork(Predictor):
    used: Indices  # units
    watched: Indices  # those among them that have an indicator of missing values
    basis: Basis
    network: Network
    growth: Sequence[Sequence[int]] = ()  # if it grew: the widths at the start and after each round

    def scores(self, rows: FeatureRows) -> Floats:
        return self.network.outputs(self._inputs(rows))

    def hidden(self, rows: FeatureRows, depth: int) -> Floats:
        return self.network.hidden(self._inputs(rows), depth)

    def _inputs(self, rows: FeatureRows) -> Floats:
        x = with_indicators(rows.units[:, self.used], self.watched, self.basis.centre[: len(self.used)])
        return self.basis.project(x.astype(float))

    def onnx(self, rows: TensorRows) -> Tensor:
        return onnx.outputs_of(self.network, self._onnx_inputs(rows))

    def onnx_hidden(self, rows: TensorRows, depth: int) -> Tensor:
        return onnx.hidden(self.network, self._onnx_inputs(rows), depth)

    def _onnx_inputs(self, rows: TensorRows) -> Tensor:
        centre, axes = self.basis.centre, self.basis.axes
        x = (
            tensors.with_indicators(rows.units.take(self.used), self.watched, centre[: len(self.used)])
            - centre
        )
        return x @ axes.T if len(axes) else x

    def layers(self) -> Sequence[plots.Layer]:
        components, activation = len(self.basis.axes), self.network.activation
        hidden = [
            plots.Layer(f"hidden {number}", width, [counted(width, f"{activation} unit")])
            for number, width in enumerate(self.network.widths, 1)
        ]
        return [plots.Layer("projection", components, [counted(components, "component")])] * bool(
            components
        ) + hidden

    def to_bundle(self) -> Bundle:
        own, meta = (
            pack(self, without=["network"]),
            {"activation": self.network.activation, "widths": self.network.widths},
        )
        return Bundle({**own.meta, **meta}, {**own.arrays, **self.network.arrays()})

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        return unpack(cls, bundle, network=Network(layers_in(bundle.arrays), bundle.meta["activation"]))
