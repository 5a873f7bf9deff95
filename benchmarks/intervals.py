"""Prediction intervals at 90%, beside conformalised quantile regression with LightGBM under MAPIE.

    python -m benchmarks.intervals --data FOLDER

Ours are read from accuracy.csv, where `benchmarks.accuracy` measured them at effort 1.
"""

import warnings
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

from benchmarks.accuracy_rivals import LIGHTGBM, booster, typed
from benchmarks.accuracy_tables import COVERAGE, VALUES, Split, load, stored
from benchmarks.common import parser, publish
from evo.sweep.summary import Section


def with_mapie(split: Split) -> tuple[float, float]:
    """Coverage and mean width. A quarter of the rows calibrate, and 15% of the rest stop each booster."""
    from lightgbm import early_stopping
    from mapie.regression import ConformalizedQuantileRegressor

    x, x_test = typed(split)
    x, x_calibration, y, y_calibration = train_test_split(x, split.y, test_size=0.25, random_state=0)
    x, x_stop, y, y_stop = train_test_split(x, y, test_size=0.15, random_state=0)
    boosters = [
        booster(split, 3000, LIGHTGBM | {"objective": "quantile", "alpha": share, "num_leaves": 31}).fit(
            x, y, eval_set=[(x_stop, y_stop)], callbacks=[early_stopping(50, verbose=False)]
        )
        for share in ((1 - COVERAGE) / 2, (1 + COVERAGE) / 2, 0.5)
    ]
    regressor = ConformalizedQuantileRegressor(boosters, confidence_level=COVERAGE, prefit=True)
    low, high = regressor.conformalize(x_calibration, y_calibration).predict_interval(x_test)[1][..., 0].T
    return split.y_test.between(low, high).mean(), np.mean(high - low)


def main() -> None:
    given = parser(__doc__, "holds the tables, or folders of them").parse_args()
    warnings.simplefilter("ignore")
    ours = stored(Path(__file__).with_name("accuracy.csv")).query("method == 'effort 1'").set_index("table")
    rows = []
    for table, own in ours.iterrows():
        if table in VALUES:
            coverage, width = with_mapie(load(given.data, table))
            rows.append([table, f"{own['coverage']:.1%}", f"{coverage:.1%}", f"{own['width'] / width:.2f}"])
    sets = ours.drop(index=list(VALUES))["coverage"]
    caption = f"On the tables of classes, our sets cover {sets.min():.1%} to {sets.max():.1%}."
    publish([Section("Intervals", ["table", "our coverage", "MAPIE's", "our width over its"], rows, caption)])


if __name__ == "__main__":
    main()
