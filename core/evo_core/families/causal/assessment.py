"""The final score on the test rows, beside a baseline that ignores the features."""

import numpy as np
from pydantic import JsonValue

from evo_core.evaluation.assessment import evaluate
from evo_core.families.causal.completion import leave_one_out_rmse
from evo_core.families.causal.model import CausalModel
from evo_core.threads import one_blas_thread
from evo_core.types import Floats


def assess(model: CausalModel, searched: Floats, test: Floats) -> dict[str, JsonValue]:
    """`searched` holds the encoded rows of the search, and `test` the parsed test rows."""
    units, schema = model.units, model.units.schema
    sections: dict[str, JsonValue] = {"rows": {"search": len(searched), "test": len(test)}}
    if not len(test):
        return sections | {"test": {}, "baseline": {}}
    if not schema.targets:
        rows = units.encoder.encode(test)
        with one_blas_thread():
            error = float(np.mean([leave_one_out_rmse(panel, rows) for panel in model.panels]))
        means = float(np.sqrt(np.nanmean(np.square(rows, dtype=float))))
        return sections | {"test": {"rmse": error}, "baseline": {"rmse": means}}

    return sections | evaluate(units, searched, test, model.predict_values, model.best().predict_values)
