"""The rivals of `benchmarks.accuracy`, on one thread. What accuracy_rivals.csv holds is not run again.

python -m benchmarks.accuracy_rivals --data FOLDER --only LightGBM CatBoost

AutoGluon pins many versions, so give it an environment of its own.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from threadpoolctl import threadpool_limits

from benchmarks.accuracy_tables import SIX, TABLES, Split, append, load, stored
from benchmarks.common import parser
from evo_core.families.estimator.autogluon import AutoGluonClassifier, AutoGluonRegressor
from evo_core.randomness import stream
from evo_core.tabular.calibration import tempered
from evo_core.tabular.ensemble import calibrate, weigh
from evo_core.tabular.metrics import log_loss, rmse

RESULTS = Path(__file__).with_suffix(".csv")
LIGHTGBM = {
    "learning_rate": 0.04,
    "num_leaves": 63,
    "min_child_samples": 10,
    "colsample_bytree": 0.7,
    "subsample": 0.8,
    "reg_lambda": 1.0,
}
# A little more than effort 10 takes on each table. The tuner reports at these shares of it.
SECONDS = {"ames": 290, "churn": 260, "compactiv": 350, "phoneme": 240, "satimage": 340, "wine_quality": 210}
MARKS = (0.03, 0.1, 0.2, 0.35, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
FINALISTS = 24

Results = Iterator[tuple[float, np.ndarray]]  # CPU seconds so far, and predictions for the test rows


def typed(split: Split) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Text as categories, and a date as its day count, its day of the year and its weekday."""
    both = pd.concat([split.x, split.x_test])
    for name in both.select_dtypes(exclude="number"):
        if name.endswith("_date"):
            dates = pd.to_datetime(both.pop(name))
            both[name] = (dates - dates.min()).dt.days
            both["day_of_year"], both["weekday"] = dates.dt.day_of_year, dates.dt.day_of_week
        else:
            both[name] = both[name].fillna("missing").astype("category")
    return both[: len(split.x)], both[len(split.x) :]


def answers(model: Any, x: pd.DataFrame, split: Split) -> np.ndarray:
    return np.asarray(model.predict_proba(x) if split.classes else model.predict(x))


def booster(split: Split, rounds: int, options: dict[str, Any]) -> Any:
    import lightgbm

    kind = lightgbm.LGBMClassifier if split.classes else lightgbm.LGBMRegressor
    return kind(n_estimators=rounds, subsample_freq=1, n_jobs=1, verbose=-1, random_state=0, **options)


def stopped_early(split: Split, x: pd.DataFrame, train: Any, held: Any, options: dict[str, Any]) -> Any:
    from lightgbm import early_stopping

    watched, stop = [(x.iloc[held], split.y.iloc[held])], early_stopping(50, verbose=False)
    model = booster(split, 5000, options)
    return model.fit(x.iloc[train], split.y.iloc[train], eval_set=watched, callbacks=[stop])


def one_lightgbm(split: Split, table: str) -> Results:
    """The rounds come from early stopping on 15% of the rows, and it is then fitted again on all."""
    (x, x_test), started = typed(split), time.process_time()
    strata = split.y if split.classes else None
    rows = train_test_split(np.arange(len(x)), test_size=0.15, random_state=0, stratify=strata)
    rounds = stopped_early(split, x, *rows, LIGHTGBM).best_iteration_
    model = booster(split, rounds, LIGHTGBM).fit(x, split.y)
    yield time.process_time() - started, answers(model, x_test, split)


def one_catboost(split: Split, table: str) -> Results:
    """Its defaults. With many classes, small categories are one-hot, or krk takes far more than 400 s."""
    import catboost

    (x, x_test), started = typed(split), time.process_time()
    kind = catboost.CatBoostClassifier if split.classes else catboost.CatBoostRegressor
    model = kind(
        thread_count=1,
        verbose=0,
        allow_writing_files=False,
        one_hot_max_size=16 if split.classes > 2 else None,
    )
    model.fit(x, split.y, cat_features=list(x.select_dtypes("category")))
    yield time.process_time() - started, answers(model, x_test, split)


def one_realmlp(split: Split, table: str) -> Results:
    """pytabkit's tuned default, which for probabilities is advised to stop on the log loss, unsmoothed."""
    import pytabkit

    x, x_test = typed(split)
    medians, started = x.median(numeric_only=True), time.process_time()  # it takes no missing numbers
    options = {"n_threads": 1, "random_state": 0, "device": "cpu"}
    model = pytabkit.RealMLP_TD_Regressor(**options)
    if split.classes:
        model = pytabkit.RealMLP_TD_Classifier(val_metric_name="cross_entropy", use_ls=False, **options)
    model.fit(x.fillna(medians), split.y)
    yield time.process_time() - started, answers(model, x_test.fillna(medians), split)


def suggest(trial: Any) -> dict[str, Any]:
    return {
        "learning_rate": trial.suggest_float("learning_rate", 0.015, 0.15, log=True),
        "num_leaves": trial.suggest_int("num_leaves", 4, 255, log=True),
        "min_child_samples": trial.suggest_int("min_child_samples", 2, 80, log=True),
        "colsample_bytree": trial.suggest_float("colsample_bytree", 0.15, 1),
        "subsample": trial.suggest_float("subsample", 0.5, 1),
        "reg_lambda": trial.suggest_float("reg_lambda", 1e-3, 30, log=True),
        "extra_trees": trial.suggest_categorical("extra_trees", [False, True]),
        "cat_smooth": trial.suggest_float("cat_smooth", 1, 100, log=True),
    }


def tuned_lightgbm(split: Split, table: str) -> Results:
    """Multivariate TPE with pruning, on five folds with early stopping, starting from the one fit's settings.

    Its model averages the folds' boosters of the best trials, weighed and calibrated by our own code.
    """
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    x, x_test = typed(split)
    splitter = (StratifiedKFold if split.classes else KFold)(5, shuffle=True, random_state=0)
    folds = list(splitter.split(x, split.y))
    truth = split.y.to_numpy() if split.classes else split.y.to_numpy(float)[None]
    measure, finished, uncounted = log_loss if split.classes else rmse, [], 0.0

    def objective(trial: optuna.Trial) -> float:
        nonlocal uncounted
        options, out_of_fold, models = suggest(trial), np.zeros((split.classes or 1, len(x))), []
        for number, (train, held) in enumerate(folds):
            models.append(stopped_early(split, x, train, held, options))
            out_of_fold[:, held] = answers(models[-1], x.iloc[held], split).T
            seen = np.concatenate([held for _, held in folds[: number + 1]])
            trial.report(loss := measure(out_of_fold[:, seen], truth[..., seen]), number)
            if number < len(folds) - 1 and trial.should_prune():
                raise optuna.TrialPruned
        before = time.process_time()
        finished.append((loss, out_of_fold, np.mean([answers(m, x_test, split) for m in models], axis=0)))
        uncounted += time.process_time() - before
        return loss

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, multivariate=True))
    study.enqueue_trial(LIGHTGBM | {"extra_trees": False, "cat_smooth": 10})
    started = time.process_time()
    for mark in MARKS:
        while (seconds := time.process_time() - started - uncounted) < mark * SECONDS[table]:
            study.optimize(objective, n_trials=1)
        before = time.process_time()
        _, out_of_fold, tested = zip(*sorted(finished, key=lambda each: each[0])[:FINALISTS], strict=True)
        weights = weigh(np.array(out_of_fold), truth, stream(0, "ensemble"))
        factor = calibrate(np.average(out_of_fold, axis=0, weights=weights), truth, None)
        average = np.average(tested, axis=0, weights=weights)
        yield seconds, tempered(average.T, factor).T if split.classes else average
        uncounted += time.process_time() - before


def autogluon(split: Split, table: str) -> Results:
    """As a sweep runs it, for about as long as effort 1 and effort 10. Its limit counts CPU time."""
    for limit in (SECONDS[table] / 10, 0.7 * SECONDS[table]):
        model = (AutoGluonClassifier if split.classes else AutoGluonRegressor)(limit, "best_quality")
        now, started = time.time(), time.process_time()
        with mock.patch("time.time", lambda now=now: now + time.process_time()), threadpool_limits(1):
            model.fit(split.x, split.y.to_numpy())
            yield time.process_time() - started, answers(model, split.x_test, split)


RIVALS: dict[str, tuple[Callable[[Split, str], Results], tuple[str, ...]]] = {
    "LightGBM": (one_lightgbm, TABLES),
    "tuned LightGBM": (tuned_lightgbm, SIX),
    "CatBoost": (one_catboost, TABLES),
    "RealMLP": (one_realmlp, SIX),
    "AutoGluon": (autogluon, SIX),
}


def main() -> None:
    options = parser(__doc__, "holds the tables, or folders of them")
    options.add_argument("--only", nargs="+", choices=RIVALS, default=RIVALS)
    given = options.parse_args()
    warnings.simplefilter("ignore")
    done = set(stored(RESULTS)[["table", "method"]].itertuples(index=False))
    for method in given.only:
        rival, tables = RIVALS[method]
        for table in (table for table in tables if (table, method) not in done):
            split = load(given.data, table)
            for seconds, loss in [(s, split.loss(predicted)) for s, predicted in rival(split, table)]:
                append(RESULTS, {"table": table, "method": method, "seconds": seconds, "loss": loss})


if __name__ == "__main__":
    main()
