"""The CPU time of a prediction on one core, beside AutoGluon's after a minute of training.

    python -m benchmarks.predicting --data FOLDER [--methods evo autogluon]

Each method imports only its own package, so the two may run in environments of their own.
"""

import argparse
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import pandas as pd

TRAINING_ROWS, SINGLE_ROWS, MANY_ROWS, RIVAL_SECONDS = 10_000, 201, 100_000, 60
Timed = tuple[str, Callable[[Any], object], bool]  # a name, its `predict`, and whether that takes a record


def evo(train: pd.DataFrame, folder: str) -> Iterator[Timed]:
    from evo import RunConfig, load_model, run

    config = RunConfig(data={"target": train.columns[-1]}, split={"test": 0}, execution={"backend": "local"})
    run(config, folder, data=train)
    yield "evo, effort 1", load_model(folder).predict, True


def autogluon(train: pd.DataFrame, folder: str) -> Iterator[Timed]:
    """Its folds are fitted in turn and nothing is stacked, so it starts no Ray. Its limit counts CPU time."""
    from autogluon.tabular import TabularPredictor

    now = time.time()
    with mock.patch("time.time", lambda: now + time.process_time()):
        model = TabularPredictor(train.columns[-1], path=folder, verbosity=0).fit(
            train,
            presets="best_quality",
            time_limit=RIVAL_SECONDS,
            num_cpus=1,
            num_gpus=0,
            fit_strategy="sequential",
            ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
            dynamic_stacking=False,
            num_stack_levels=0,
        )
    model.persist()
    yield "AutoGluon, best_quality", model.predict, False
    model.unpersist()
    model.refit_full(model="best", fit_strategy="sequential")  # its advice for speed: one model for each bag
    model.persist()
    yield "AutoGluon, refit_full", model.predict, False


def seconds(predict: Callable[[Any], object], rows: object) -> float:
    started = time.process_time()
    predict(rows)
    return time.process_time() - started


def milliseconds(predict: Callable[[Any], object], rows: Iterable[object]) -> float:
    return 1000 * statistics.median(seconds(predict, row) for row in rows)


def main() -> None:
    methods = {"evo": evo, "autogluon": autogluon}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER", help="holds the tables")
    parser.add_argument("--methods", nargs="+", choices=methods, default=list(methods))
    parser.add_argument(
        "--tables", nargs="+", default=["adult"], help="CSV files whose last column is the target"
    )
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        "| table | method | a record, ms | a frame of one row, ms | 100,000 rows, s |\n|---|---|--:|--:|--:|"
    )
    for name in given.tables:
        table = pd.read_csv(next(given.data.rglob(f"{name}.csv"))).sample(frac=1, random_state=0)
        many = table.iloc[TRAINING_ROWS:, :-1].sample(
            MANY_ROWS, replace=True, random_state=0, ignore_index=True
        )
        records, frames = (
            many[:SINGLE_ROWS].to_dict("records"),
            [many[at : at + 1] for at in range(SINGLE_ROWS)],
        )
        for method in given.methods:
            with tempfile.TemporaryDirectory() as folder:
                for label, predict, takes_record in methods[method](table[:TRAINING_ROWS], folder):
                    record = f"{milliseconds(predict, records):.1f}" if takes_record else ""
                    times = f"{record} | {milliseconds(predict, frames):.1f} | {seconds(predict, many):.1f}"
                    print(f"| {name} | {label} | {times} |", flush=True)


if __name__ == "__main__":
    main()
