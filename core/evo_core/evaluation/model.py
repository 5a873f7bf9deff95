"""The model of any table family: a weighted ensemble of base estimators, with the encoding of its table.

Workers import this module, so pandas, which only the driver needs, is imported where it is used.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.schema import Schema
from evo_core.evaluation.calibration import logarithm, softmax
from evo_core.evaluation.metrics import FOR_CLASSES, FOR_VALUES, rmse
from evo_core.families.interface import Model
from evo_core.threads import one_blas_thread
from evo_core.types import Floats

if TYPE_CHECKING:
    import pandas as pd
    from pydantic import JsonValue

    from evo_core.plots import Plot

BLOCK_ROWS, BLOCK_CELLS = 8192, 2_000_000  # the most that are encoded at a time


class BaseEstimator(Protocol):
    """One trained genome of an ensemble."""

    def predict(self, rows: Floats, /) -> Floats:
        """Probabilities (classes, rows) or encoded values (targets, rows).

        Args:
            rows: What the model's `encode` returns.
        """

    def to_bundle(self) -> Bundle:
        """The stored form."""


Estimator = TypeVar("Estimator", bound=BaseEstimator, covariant=True)


@dataclass(frozen=True)
class TableModel(Model, Generic[Estimator]):
    """Predicts from frames or from parsed rows. A subclass adds `to_bundle`, and may override `encode`.

    Parsed rows are (rows, columns) in the schema's order, with a category as its index and NaN for a
    missing value.

    Args:
        encoded: The table's schema and encoding.
        estimators: The base estimators, the best genome's first.
        weights: Each one's share of the average.
        inverse_temperature: Calibrates the averaged probabilities.
    """

    # `evo.Model` offers a model's other public methods to the user.
    internal_methods: ClassVar[tuple[str, ...]] = (
        *("predict_numbers", "predict_values", "average", "encode", "in_blocks"),
        *("complete", "complete_values", "best_network"),
    )

    encoded: EncodedSchema
    estimators: Sequence[Estimator]
    weights: Sequence[float]
    inverse_temperature: float = field(default=1.0, metadata={"key": "sharpness"})  # as format 1 has it

    @property
    def schema(self) -> Schema:
        """The columns that the model reads and predicts."""
        return self.encoded.schema

    def predict(self, table: pd.DataFrame) -> pd.DataFrame:
        """Predict each row of a frame.

        Args:
            table: Holds the feature columns, which are matched by name.

        Returns:
            A column for each target, then `p_<class>` for each class.
        """
        from evo_core.data.frames import prediction_frame

        return prediction_frame(self.schema, table, self.predict_values)

    def predict_numbers(self, table: pd.DataFrame) -> Floats:
        """Like `predict_values`, from a frame.

        Args:
            table: Holds the feature columns, which are matched by name.
        """
        from evo_core.data.frames import parsed

        return self.predict_values(parsed(table, self.schema.features))

    def predict_values(self, features: Floats) -> Floats:
        """Predict parsed rows.

        Args:
            features: (rows, features)

        Returns:
            Calibrated probabilities (classes, rows), or values (targets, rows) in the table's own units.
        """
        predicted = self.average(features).T
        if self.encoded.classes:
            return softmax(self.inverse_temperature * logarithm(predicted))
        return self.encoded.unscale(predicted)

    def average(self, features: Floats) -> Floats:
        """The base estimators' weighted mean (rows, outputs), neither calibrated nor decoded.

        Args:
            features: Parsed rows.
        """

        def of_block(rows: Floats) -> Floats:
            pairs = zip(self.weights, self.estimators, strict=True)
            parts = [weight * estimator.predict(rows).astype(float) for weight, estimator in pairs if weight]
            return np.asarray(np.sum(parts, axis=0).T)

        return self.in_blocks(of_block, features, self.encoded.outputs)

    def encode(self, values: Floats) -> Floats:
        """What the base estimators read.

        It is float64, where BLAS's rounding, which depends on a row's position, is too small to matter.

        Args:
            values: A block of parsed rows, with or without the targets.
        """
        return self.encoded.encoder.encode(values).astype(float)

    def in_blocks(self, work: Callable[[Floats], Floats], values: Floats, width: int) -> Floats:
        """Encode rows and work on them a block at a time, so that memory does not grow with the table.

        Args:
            work: From what `encode` returns to (rows, width).
            values: Parsed rows.
            width: The number of results for each row.

        Returns:
            (rows, width)
        """
        results = np.empty((len(values), width))
        size = max(1, min(BLOCK_ROWS, BLOCK_CELLS // len(self.encoded.owners)))
        with one_blas_thread():
            for start in range(0, len(values), size):
                results[start : start + size] = work(self.encode(values[start : start + size]))
        return results

    def best(self) -> Self:
        """The model of the best genome alone."""
        first = self.estimators[:1]
        return replace(self, estimators=first, weights=[1.0] * len(first), inverse_temperature=1.0)


def evaluate(model: TableModel[Any], searched: Floats, test: Floats) -> dict[str, JsonValue]:
    """Measure a model, its best network, and a baseline that knows only the targets of the search.

    Args:
        model: The final model.
        searched: The encoded rows of the search.
        test: Parsed test rows, (rows, features + targets).

    Returns:
        Sections of `result.json`. Without test rows or a target, `test` and `baseline` are empty.
    """
    encoded, schema = model.encoded, model.schema
    sections: dict[str, JsonValue] = {"rows": {"search": len(searched), "test": len(test)}}
    if not len(test) or not schema.targets:
        return sections | {"test": {}, "baseline": {}}
    features, targets = test[:, : len(schema.features)], test[:, len(schema.features) :].T
    if encoded.classes:
        counts = np.bincount(encoded.labels(searched), minlength=encoded.classes)
        measures, truth, usual = FOR_CLASSES, targets[0].astype(np.intp), counts / counts.sum()
    else:
        measures, truth, usual = FOR_VALUES, targets, encoded.truth(searched).mean(axis=1)

    def measured(predicted: Floats) -> dict[str, JsonValue]:
        return {name: measure(predicted, truth) for name, measure in measures.items()}

    predicted = model.predict_values(features)
    sections["test"] = measured(predicted)
    sections["baseline"] = measured(np.tile(usual[:, None], len(test)))
    sections["best_network"] = measured(model.best().predict_values(features))
    if len(schema.targets) > 1:
        pairs = zip(schema.targets, predicted, truth, strict=True)
        sections["rmse_by_target"] = {target.name: rmse(ours, true) for target, ours, true in pairs}
    return sections


def prediction_plots(model: TableModel[Any], test: Floats) -> list[Plot]:
    """Plot a model's predictions against the truth.

    Args:
        model: A model with a target.
        test: Parsed test rows, (rows, features + targets).

    Returns:
        The plots; none without test rows.
    """
    from evo_core.plots.predictions import of_classes, of_values

    if not len(test):
        return []
    schema, count = model.schema, len(model.schema.features)
    predicted, truth = model.predict_values(test[:, :count]), test[:, count:].T
    if schema.task == "classification":
        return of_classes(predicted, truth[0].astype(np.intp), schema.targets[0].categories)
    return of_values(predicted, truth, [target.name for target in schema.targets])
