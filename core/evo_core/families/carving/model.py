"""What a search leaves behind: networks with the coding of their data, ready to predict."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evo_core.bundle import Bundle
from evo_core.data.frames import filled_frame, parsed, prediction_frame
from evo_core.data.settings import ReadOptions
from evo_core.errors import DataWarning
from evo_core.evaluation.calibration import logarithm, softmax
from evo_core.evaluation.ensemble import blend
from evo_core.families.carving.archive import is_archive
from evo_core.families.carving.arrays import is_odd_scale, rows_to_predict
from evo_core.families.carving.dataset import Dataset, Inputs
from evo_core.families.carving.member import Member
from evo_core.families.carving.trainer import truth_of
from evo_core.families.interface import Model
from evo_core.nn.batches import row_blocks
from evo_core.randomness import stream
from evo_core.threads import one_blas_thread
from evo_core.types import Floats

BLOCK_CELLS = 2_000_000


@dataclass(frozen=True)
class CarvingModel(Model):
    inputs: Inputs
    members: Sequence[Member]  # the best genome's first
    weights: Sequence[float]
    inverse_temperature: float = 1.0  # calibrates the blend of the members' probabilities
    growth: Sequence[Sequence[int]] = ()  # the best finalist that grew: its widths, round by round

    @classmethod
    def assemble(cls, problem: Dataset, fitted: Sequence[Bundle]) -> Self:
        held_out = np.array([bundle.arrays["held_out"] for bundle in fitted])
        with one_blas_thread():
            weights, inverse_temperature = blend(
                held_out, truth_of(problem), stream(problem.seed, "ensemble")
            )
        kept = [0, *(np.flatnonzero(weights[1:]) + 1)]
        members = [Member.from_bundle(fitted[at]) for at in kept]
        growth = next((bundle.meta["growth"] for bundle in fitted if bundle.meta["growth"]), ())
        return cls(problem.inputs, members, weights[kept].tolist(), inverse_temperature, growth)

    def read(self, given: str | NDArray[Any], options: ReadOptions) -> pd.DataFrame:
        if isinstance(given, str) and not is_archive(given):
            return super().read(given, options)
        features, image_shape = self.inputs.units.schema.features, self.inputs.image_shape
        # Pixels go by position. Other columns go by name, and an array's are called x0, x1, ...
        frame = pd.DataFrame(rows_to_predict(given, image_shape)).add_prefix("x")
        return frame.set_axis([column.name for column in features], axis=1) if image_shape else frame

    def predict(self, table: pd.DataFrame) -> pd.DataFrame:
        """A row per row of `table`: a column per target, then `p_<class>` for each class."""
        return prediction_frame(self.inputs.units.schema, table, self.predict_values)

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """The activations of the best network's last hidden layer."""
        best, features = self.members[0], parsed(table, self.inputs.units.schema.features)
        values = self._in_blocks(lambda x: best.features(x, self.inputs.basis), features)
        return pd.DataFrame(values, index=table.index).add_prefix("h")

    def impute(self, table: pd.DataFrame) -> pd.DataFrame:
        """A copy of `table` with its unknown cells filled. It takes a run without a target."""
        units = self.inputs.units
        if units.schema.targets:
            return super().impute(table)
        return filled_frame(units.schema, table, lambda values: units.encoder.decode(self.outputs(values)))

    def best(self) -> Self:
        """The one network that the best genome gives."""
        return replace(self, members=self.members[:1], weights=[1.0], inverse_temperature=1.0)

    def predict_values(self, features: Floats) -> Floats:
        """(classes or targets, rows) from parsed rows."""
        units, predicted = self.inputs.units, self.outputs(features).T
        return (
            softmax(self.inverse_temperature * logarithm(predicted))
            if units.classes
            else units.unscale(predicted)
        )

    def outputs(self, features: Floats) -> Floats:
        """The members' weighted mean (rows, outputs), from parsed rows."""

        def average(x: Floats) -> Floats:
            pairs = zip(self.weights, self.members, strict=True)
            parts = [weight * member.predict(x, self.inputs.basis) for weight, member in pairs if weight]
            return np.asarray(np.sum(parts, axis=0).T)

        return self._in_blocks(average, features)

    def _in_blocks(self, work: Callable[[Floats], Floats], features: Floats) -> Floats:
        """In float64, where BLAS's rounding, which depends on a row's position, is too small to matter."""
        self._check_scale(features)
        encode = self.inputs.units.encoder.encode
        blocks = row_blocks(max(1, len(features)), max(self.inputs.count, self.inputs.outputs), BLOCK_CELLS)
        with one_blas_thread():
            return np.vstack(
                [work(self.inputs.of(encode(features[block])).astype(float)) for block in blocks]
            )

    def _check_scale(self, pixels: Floats) -> None:
        if not self.inputs.image_shape or np.isnan(pixels).all():
            return
        coding, low, high = self.inputs.units.encoder.codings[0], np.nanmin(pixels), np.nanmax(pixels)
        if is_odd_scale(float(high - low), coding.scale):
            learned = f"{coding.centres[0]:g} to {coding.centres[0] + coding.scale:g}"
            message = f"These pixels run from {low:g} to {high:g}, but the model learned from {learned}."
            warnings.warn(f"{message} Scale them alike.", DataWarning, stacklevel=2)

    def to_bundle(self) -> Bundle:
        inputs, growth = self.inputs.to_bundle(), [list(widths) for widths in self.growth]
        meta = {
            **inputs.meta,
            "weights": list(self.weights),
            "sharpness": self.inverse_temperature,
            "growth": growth,
        }
        return Bundle(meta, inputs.arrays).holding("members", [each.to_bundle() for each in self.members])

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        meta, members = bundle.meta, [Member.from_bundle(part) for part in bundle.parts("members")]
        return cls(Inputs.from_bundle(bundle), members, meta["weights"], meta["sharpness"], meta["growth"])
