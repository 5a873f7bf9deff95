"""A model of tables on its test rows, which come parsed: (rows, features + targets)."""

from collections.abc import Callable

import numpy as np
from pydantic import JsonValue

from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.schema import Schema
from evo_core.evaluation.metrics import FOR_CLASSES, FOR_VALUES, rmse
from evo_core.plots import Plot
from evo_core.plots.predictions import of_classes, of_values
from evo_core.types import Floats

Predictor = Callable[[Floats], Floats]  # (rows, features) -> (classes or targets, rows)


def evaluate(
    units: EncodedSchema, searched: Floats, test: Floats, predict: Predictor, best: Predictor
) -> dict[str, JsonValue]:
    """Beside its best network, and a baseline that knows only the targets of the coded rows `searched`."""
    schema = units.schema
    features, targets = test[:, : len(schema.features)], test[:, len(schema.features) :].T
    if units.classes:
        counts = np.bincount(units.labels(searched), minlength=units.classes)
        measures, truth, usual = FOR_CLASSES, targets[0].astype(np.intp), counts / counts.sum()
    else:
        measures, truth, usual = FOR_VALUES, targets, units.truth(searched).mean(axis=1)

    def measured(predicted: Floats) -> dict[str, JsonValue]:
        return {name: measure(predicted, truth) for name, measure in measures.items()}

    predicted = predict(features)
    sections: dict[str, JsonValue] = {
        "test": measured(predicted),
        "baseline": measured(np.tile(usual[:, None], len(test))),
        "best_network": measured(best(features)),
    }
    if len(schema.targets) > 1:
        pairs = zip(schema.targets, predicted, truth, strict=True)
        sections["rmse_by_target"] = {target.name: rmse(ours, true) for target, ours, true in pairs}
    return sections


def prediction_plots(schema: Schema, test: Floats, predict: Predictor) -> list[Plot]:
    predicted, truth = predict(test[:, : len(schema.features)]), test[:, len(schema.features) :].T
    if schema.task == "classification":
        return of_classes(predicted, truth[0].astype(np.intp), schema.targets[0].categories)
    return of_values(predicted, truth, [target.name for target in schema.targets])
