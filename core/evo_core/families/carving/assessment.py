"""The final score on the test rows, beside a baseline that ignores the features."""

import numpy as np
from pydantic import JsonValue

from evo_core.evaluation.assessment import evaluate
from evo_core.evaluation.metrics import rmse
from evo_core.families.carving.dataset import Dataset
from evo_core.families.carving.feed import hidden_cells
from evo_core.families.carving.model import CarvingModel
from evo_core.randomness import stream
from evo_core.types import Floats


def assess(model: CarvingModel, problem: Dataset, test: Floats) -> dict[str, JsonValue]:
    """`test` holds parsed rows."""
    units, best = model.inputs.units, model.members[0]
    sections: dict[str, JsonValue] = {
        "rows": {"search": len(problem.rows), "test": len(test)},
        "best_widths": {f"layer {k}": width for k, width in enumerate(best.network.widths, 1)},
        "best_parameters": best.network.size + best.components * model.inputs.count,
    }
    if not len(test):
        return sections | {"test": {}, "baseline": {}}
    if units.schema.targets:
        return sections | evaluate(
            units, problem.rows, test, model.predict_values, model.best().predict_values
        )
    rows = units.encoder.encode(test)
    hidden = hidden_cells(rows, units.owners, stream(problem.seed, "hidden test cells"))
    if not hidden.any():
        return sections | {"test": {}, "baseline": {}}
    is_first = np.diff(units.owners, prepend=-1) > 0
    filled = model.outputs(np.where(hidden[:, is_first], np.nan, test))
    means = np.broadcast_to(model.inputs.basis.centre, rows.shape)
    return sections | {
        "test": {"rmse": rmse(filled[hidden], rows[hidden])},
        "baseline": {"rmse": rmse(means[hidden], rows[hidden])},
    }
