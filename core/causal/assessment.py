"""The final score on the test rows, beside a baseline that ignores the features."""

import numpy as np
from pydantic import JsonValue

from core.assessment import judge
from core.causal.completion import leave_one_out_rmse
from core.causal.model import CausalModel
from core.threads import one_blas_thread
from core.types import Floats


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

    return sections | judge(units, searched, test, model.predict_values, model.best().predict_values)
