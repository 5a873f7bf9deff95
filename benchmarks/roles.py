"""Whether modelling the features pays, in the three conditions where it should.

    python -m benchmarks.roles --data FOLDER

Each figure is a test loss over that of one LightGBM fit in the same condition.
"""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.accuracy_rivals import one_lightgbm
from benchmarks.accuracy_tables import Split, load
from benchmarks.common import in_processes, parser, publish
from evo import RunConfig
from evo.running.start import run_in_memory
from evo.sweep.summary import Section

TABLES = ("compactiv", "phoneme", "satimage", "spambase")
EFFORT, BLANKED, LABELLED = 0.3, 0.2, 0.1


def fitted(split: Split, **model: Any) -> Any:
    """Rows whose label is NaN have none."""
    data = {"target": "target", "task": "classification" if split.classes else "regression"}
    quick = {"split": {"test": 0}, "search": {"effort": EFFORT}, "execution": {"backend": "local"}}
    labels = split.y.map("c{:02.0f}".format, na_action="ignore") if split.classes else split.y
    return run_in_memory(RunConfig(data=data, model=model, **quick), split.x.assign(target=labels))[0]


def losses(split: Split, **models: Any) -> dict[str, float]:
    """LightGBM learns from the labelled rows."""
    known = split.y.notna()
    [(_, rival)] = one_lightgbm(replace(split, x=split.x[known], y=split.y[known]), "")
    predicted = {name: model.predict_numbers(split.x_test).T for name, model in models.items()}
    return {name: split.loss(each) / split.loss(rival) for name, each in predicted.items()}


def measure(job: tuple[Path, str]) -> dict[str, dict[str, float]]:
    warnings.simplefilter("ignore")
    split, rng = load(*job), np.random.default_rng(0)
    usual, found = fitted(split), {}

    gappy = replace(split, x_test=split.x_test.mask(rng.random(split.x_test.shape) < BLANKED))
    unaided = replace(usual, always_known=usual.always_known[:0])
    found["a fifth of the cells is missing, only at prediction"] = losses(gappy, plain=unaided, roles=usual)

    has_label = rng.random(len(split.y)) < LABELLED
    few, all_rows = replace(split, x=split.x[has_label], y=split.y[has_label]), split.y.where(has_label)
    both = {"plain": fitted(few), "roles": fitted(replace(split, y=all_rows))}
    found["nine rows in ten have no label"] = losses(few, **both)

    if split.classes:  # the commoner half of the classes keeps a fifth of its test rows
        common = split.y.value_counts().index[: split.classes // 2]
        kept = ~split.y_test.isin(common) | (rng.random(len(split.y_test)) < 0.2)
        shifted = replace(split, x_test=split.x_test[kept], y_test=split.y_test[kept])
        found["the class shares shift"] = losses(
            shifted, plain=usual, roles=fitted(split, direction="backward")
        )
    return found


def main() -> None:
    options = parser(__doc__, "holds the tables, or folders of them")
    options.add_argument("--processes", type=int, default=2)
    given = options.parse_args()
    found, rows = list(in_processes(measure, [(given.data, t) for t in TABLES], given.processes)), []
    for condition in max(found, key=len):
        own = pd.DataFrame([each[condition] for each in found if condition in each])
        wins = f"{(own['roles'] < own['plain']).sum()} of {len(own)}"
        rows.append([condition, *(f"{gmean(own[name]):.3f}" for name in ("plain", "roles")), wins])
    header = ["condition", "features as inputs only", "as outputs too", "tables on which that helps"]
    publish([Section(f"Test loss over LightGBM's, at effort {EFFORT}", header, rows)])


if __name__ == "__main__":
    main()
