"""A model of tables on its test rows, which come parsed: (rows, features + targets)."""

from collections.abc import Callable

import numpy as np
from pydantic import JsonValue

from core.measures import FOR_CLASSES, FOR_VALUES, rmse
from core.pictures import Picture
from core.pictures.predictions import of_classes, of_values
from core.tables.schema import Schema
from core.types import Floats
from core.units import Units

Predictor = Callable[[Floats], Floats]  # (rows, features) -> (classes or targets, rows)


def judge(
    units: Units, searched: Floats, test: Floats, predict: Predictor, best: Predictor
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


def prediction_pictures(schema: Schema, test: Floats, predict: Predictor) -> list[Picture]:
    predicted, truth = predict(test[:, : len(schema.features)]), test[:, len(schema.features) :].T
    if schema.task == "classification":
        return of_classes(predicted, truth[0].astype(np.intp), schema.targets[0].categories)
    return of_values(predicted, truth, [target.name for target in schema.targets])
