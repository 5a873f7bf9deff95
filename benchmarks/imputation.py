"""Pattern completion against scikit-learn's imputers, with a fifth of the feature cells blanked.

    python -m benchmarks.imputation --data FOLDER

Each method learns from two thirds of the rows, with their missing values, and fills the blanked cells of the rest.
No method sees the target.
"""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

from benchmarks.common import in_processes, parser, publish
from benchmarks.tables import config_for
from evo.config import amended, task_of
from evo.running import run_in_memory
from evo.sweep.summary import compare_methods
from evo_core.data.encoding import Encoder
from evo_core.data.preparation import split_table
from evo_core.types import Floats

CHOSEN = (
    "hepatitis",
    "liver",
    "pima",
    "vote",
    "heart_cleveland",
    "credit_approval",
    "glass",
    "segment",
    "auto_mpg",
    "energy",
)


def play(job: tuple[Path, str]) -> list[dict[str, object]]:
    folder, name = job
    warnings.simplefilter("ignore")
    config = config_for(folder, name, 0.2, seed=0)
    (table, parts), (whole, _) = (
        split_table(task_of(config)),
        split_table(task_of(amended(config, data={"blank": 0}))),
    )
    schema, features = table.schema.model_copy(update={"targets": ()}), slice(len(table.schema.features))
    learn, holey, truth = (
        t.values[rows, features]
        for t, rows in ((table, parts.train), (table, parts.validation), (whole, parts.validation))
    )

    bare = replace(table, schema=schema, values=learn, rows=parts.train)
    without_target, _, _ = run_in_memory(amended(config, data={"blank": 0}, split={"test": 0}), bare)
    with_target, _, _ = run_in_memory(amended(config, search={"method": "none"}), None)
    unlabelled = np.pad(holey, ((0, 0), (0, len(table.schema.targets))), constant_values=np.nan)
    filled = {
        "evo --no-target": without_target.complete_values(holey),
        "evo with a target": with_target.complete_values(unlabelled)[:, features],
    }
    encoder = Encoder.learn(schema, learn, np.arange(len(learn)), "standard")
    for method, imputer in (
        ("mean", SimpleImputer()),
        ("k-NN", KNNImputer()),
        ("iterative", IterativeImputer(random_state=0)),
    ):
        filled[method] = encoder.decode(imputer.fit(encoder.encode(learn)).transform(encoder.encode(holey)))

    blanked = np.isnan(holey) & ~np.isnan(truth)
    is_category = np.array([column.kind == "categorical" for column in schema.features])

    def scores(values: Floats) -> dict[str, float]:
        cells = {"wrong categories": (values != truth)[blanked & is_category]}
        cells["rmse"] = ((values - truth) / np.nanstd(whole.values[:, features], axis=0))[
            blanked & ~is_category
        ] ** 2
        return {key: each.mean() ** (0.5 if key == "rmse" else 1) for key, each in cells.items() if len(each)}

    return [
        {"dataset": name, "missing": 0.2, "repetition": 0, "method": m, **scores(v)}
        for m, v in filled.items()
    ]


def main() -> None:
    options = parser(__doc__, "holds the tables, or folders of them")
    options.add_argument("--processes", type=int, default=2)
    given = options.parse_args()
    played = in_processes(play, [(given.data, name) for name in CHOSEN], given.processes)
    scores = pd.DataFrame([row for rows in played for row in rows])
    measures = ("rmse", "wrong categories")
    publish([compare_methods(scores.dropna(subset=measure), measure)[0] for measure in measures])


if __name__ == "__main__":
    main()
