"""The final model of a carving search, and its score on the test rows."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.data.frames import filled_frame, parsed
from evo_core.errors import DataWarning
from evo_core.families.carving.archive import is_archive
from evo_core.families.carving.arrays import is_odd_scale, rows_to_predict
from evo_core.families.carving.dataset import Basis, CarvingDataset, Inputs, hidden_cells
from evo_core.families.carving.trainer import CarvedEstimator
from evo_core.io.settings import ReadOptions
from evo_core.randomness import stream
from evo_core.serialisation import pack, unpack
from evo_core.tabular import assessment
from evo_core.tabular.ensemble import blend
from evo_core.tabular.metrics import rmse
from evo_core.tabular.model import TableModel
from evo_core.tabular.record import ValidationRecord
from evo_core.threads import one_blas_thread
from evo_core.types import Floats


@dataclass(frozen=True, kw_only=True)
class CarvingModel(TableModel[CarvedEstimator]):
    """An ensemble of carved networks, which also reads arrays and gives its hidden features."""

    inputs: Inputs
    growth: Sequence[Sequence[int]] = ()  # the best finalist that grew: its widths, round by round

    @classmethod
    def assemble(cls, dataset: CarvingDataset, fitted: Sequence[Bundle]) -> Self:
        """Blend the finalists of a search."""
        final = dataset.cross_validation(dataset.settings.folds, final=True)
        held_out = [bundle.arrays["held_out"] for bundle in fitted]
        with one_blas_thread():
            kept, weights, inverse_temperature = blended = blend(
                held_out, final.truth, dataset.seed, final.weights
            )
        importances = np.einsum("e,ec->c", weights, [fitted[at].arrays["importances"] for at in kept])
        record = ValidationRecord.learn(dataset, final.rows, blended.predict(held_out), importances)
        estimators = [CarvedEstimator.from_bundle(fitted[at], dataset.inputs.basis) for at in kept]
        growth = next((bundle.meta["growth"] for bundle in fitted if bundle.meta["growth"]), ())
        return cls(
            dataset.encoded,
            estimators,
            weights,
            inverse_temperature,
            inputs=dataset.inputs,
            growth=growth,
            record=record,
        )

    def read(self, given: str | NDArray[Any], options: ReadOptions) -> pd.DataFrame:
        if isinstance(given, str) and not is_archive(given):
            return super().read(given, options)
        features, image_shape = self.encoded.schema.features, self.inputs.image_shape
        # Pixels go by position. Other columns go by name, and an array's are called x0, x1, ...
        frame = pd.DataFrame(rows_to_predict(given, image_shape)).add_prefix("x")
        return frame.set_axis([column.name for column in features], axis=1) if image_shape else frame

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """The activations of the best network's last hidden layer.

        Returns:
            The columns `h0`, `h1` and so on.
        """
        best, features = self.estimators[0], parsed(table, self.schema.features)
        values = self.in_blocks(best.features, features, best.network.widths[-1])
        return pd.DataFrame(values, index=table.index).add_prefix("h")

    def impute(self, table: pd.DataFrame) -> pd.DataFrame:
        """Fill in missing values. It takes a run without a target.

        Returns:
            A copy, in which the known cells are unchanged.
        """
        if self.schema.targets:
            return super().impute(table)
        return filled_frame(self.schema, table, lambda rows: self.encoded.encoder.decode(self.average(rows)))

    def encode(self, values: Floats) -> Floats:
        return self.inputs.of(self.encoded.encoder.encode(values)).astype(float)

    def in_blocks(self, work: Callable[[Floats], Floats], values: Floats, width: int) -> Floats:
        self._check_scale(values)
        return super().in_blocks(work, values, width)

    def _check_scale(self, pixels: Floats) -> None:
        if not self.inputs.image_shape or np.isnan(pixels).all():
            return
        coding, low, high = self.encoded.encoder.codings[0], np.nanmin(pixels), np.nanmax(pixels)
        if is_odd_scale(float(high - low), coding.scale):
            learned = f"{coding.centres[0]:g} to {coding.centres[0] + coding.scale:g}"
            message = f"These pixels run from {low:g} to {high:g}, but the model learned from {learned}."
            warnings.warn(f"{message} Scale them alike.", DataWarning, stacklevel=2)

    def to_bundle(self) -> Bundle:
        return pack(self, without=["estimators"]).holding("members", [e.to_bundle() for e in self.estimators])

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        """The inverse of `to_bundle`."""
        basis = unpack(Basis, bundle)
        estimators = [CarvedEstimator.from_bundle(part, basis) for part in bundle.parts("members")]
        return unpack(cls, bundle, estimators=estimators)


def assess(model: CarvingModel, dataset: CarvingDataset, tested: Bundle) -> dict[str, JsonValue]:
    """The usual sections, and the best network's size. Without a target, hidden test cells are imputed."""
    encoded, best = model.encoded, model.estimators[0]
    sections, test = assessment.assess(model, dataset, tested), tested.arrays["values"].astype(float)
    sections["best_widths"] = {f"layer {k}": width for k, width in enumerate(best.network.widths, 1)}
    sections["best_parameters"] = best.network.size + best.components * model.inputs.count
    if encoded.schema.targets or not len(test):
        return sections
    rows = encoded.encoder.encode(test)
    hidden = hidden_cells(rows, encoded.owners, stream(dataset.seed, "hidden test cells"))
    if hidden.any():
        filled = model.average(np.where(hidden[:, encoded.is_first], np.nan, test))
        means = np.broadcast_to(model.inputs.basis.centre, rows.shape)
        sections["test"] = {"rmse": rmse(filled[hidden], rows[hidden])}
        sections["baseline"] = {"rmse": rmse(means[hidden], rows[hidden])}
    return sections
