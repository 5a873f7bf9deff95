"""The rivals of `benchmarks.real`, on one thread. What real_rivals.csv holds is not run again.

    python -m benchmarks.real_rivals --data FOLDER --only hand-built
    python -m benchmarks.real_rivals --data FOLDER --only "AutoGluon best"

AutoGluon pins many versions, so give it an environment of its own.
"""

import argparse
import tempfile
import time
from functools import partial
from itertools import combinations
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict, train_test_split
from sklearn.pipeline import make_union
from sklearn.preprocessing import TargetEncoder
from threadpoolctl import threadpool_limits

from benchmarks.real_tables import SPLITS, Split, append, is_stored, load

RESULTS = Path(__file__).with_suffix(".csv")
TEXTS = {"message", "reviewText", "remarks"}
# The integer columns that are codes. AutoGluon is told so, as a user who knows the table would tell it.
CODES = "^(RESOURCE|MGR_ID|ROLE_.*|student|lecturer|dept|flight|patient_nbr|.*_(type|disposition|source)_id)$"
CPU_SECONDS = {  # AutoGluon's limit, near evo's time. It may overrun that
    "sms_spam": 25,
    "app_reviews": 50,
    "bird_strikes": 60,
    "employee_access": 80,
    "bank_marketing": 60,
    "electricity": 125,
    "lecture_ratings": 75,
    "readmissions": 135,
    "flights": 400,
}
LIGHTGBM = {
    "learning_rate": 0.04,
    "num_leaves": 63,
    "min_child_samples": 10,
    "colsample_bytree": 0.7,
    "subsample": 0.8,
    "subsample_freq": 1,
    "reg_lambda": 1.0,
    "num_threads": 1,
    "verbose": -1,
}
FOLDS = KFold(5, shuffle=True, random_state=0)


def text_score(texts: pd.Series, split: Split) -> np.ndarray:
    """A linear model on TF-IDF: out of fold for the training rows, which come first, then the test rows."""
    grams = make_union(
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), min_df=2, sublinear_tf=True),
    )
    x, x_test = grams.fit_transform(texts[: len(split.y)]), grams.transform(texts[len(split.y) :])
    model = LogisticRegression(C=10, solver="liblinear") if split.has_classes else Ridge()
    method = "decision_function" if split.has_classes else "predict"
    inside = cross_val_predict(model, x, split.y, cv=FOLDS, method=method)
    return np.concatenate([inside, getattr(model.fit(x, split.y), method)(x_test)])


def target_statistics(x: pd.DataFrame, split: Split) -> np.ndarray:
    """Of every column of words or whole numbers, and of the pairs of the nine widest."""
    is_code = [x[name].dtype.kind != "f" or (x[name].dropna() % 1 == 0).all() for name in x]
    codes = [pd.factorize(x[name], use_na_sentinel=False)[0] for name in x.columns[is_code]]
    if not codes:
        return np.empty((len(x), 0))
    widest = sorted(codes, key=np.max)[-9:]
    keys = np.column_stack(codes + [a * (b.max() + 1) + b for a, b in combinations(widest, 2)])
    encoder = TargetEncoder(target_type="binary" if split.has_classes else "continuous", cv=FOLDS)
    inside = encoder.fit_transform(keys[: len(split.y)], split.y)
    return np.vstack([inside, encoder.transform(keys[len(split.y) :])])


def hand_built(split: Split) -> np.ndarray:
    """LightGBM over the table and two kinds of out-of-fold column: stopped early, then fitted on all rows."""
    import lightgbm

    x = pd.concat([split.x, split.x_test], ignore_index=True)
    scores = {name: text_score(x.pop(name).fillna(""), split) for name in TEXTS & set(x)}
    statistics = pd.DataFrame(target_statistics(x, split)).add_prefix("statistic_")
    words = {name: "category" for name in x if x[name].dtype.kind not in "if"}
    x = pd.concat([x.astype(words).assign(**scores), statistics], axis=1)
    x, x_test, y = x[: len(split.y)], x[len(split.y) :], split.y.to_numpy()
    options = {**LIGHTGBM, "objective": "binary" if split.has_classes else "regression"}
    a, b, y_a, y_b = train_test_split(x, y, test_size=0.15, random_state=0)
    stop = [lightgbm.early_stopping(50, verbose=False)]
    first = lightgbm.train(
        options, lightgbm.Dataset(a, y_a), 5000, [lightgbm.Dataset(b, y_b)], callbacks=stop
    )
    return lightgbm.train(options, lightgbm.Dataset(x, y), first.best_iteration).predict(x_test)


def autogluon(split: Split, preset: str) -> np.ndarray:
    """It fits its folds in turn, in this process, so it starts no Ray and all its work is on our clock."""
    from autogluon.tabular import TabularPredictor

    codes = dict.fromkeys(split.x.filter(regex=CODES), "category")
    kind, metric = ("binary", "log_loss") if split.has_classes else ("regression", "rmse")
    now = time.time()
    with tempfile.TemporaryDirectory() as folder, mock.patch("time.time", lambda: now + time.process_time()):
        model = TabularPredictor("target", problem_type=kind, eval_metric=metric, path=folder).fit(
            split.x.astype(codes).assign(target=split.y),
            presets=preset,
            time_limit=CPU_SECONDS[split.table],
            num_cpus=1,
            num_gpus=0,
            fit_strategy="sequential",
            ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
            dynamic_stacking=False,  # it would spend a quarter of the time on whether to stack
            num_stack_levels=0,
        )
        x_test = split.x_test.astype(codes)
        return np.asarray(model.predict_proba(x_test)[1] if split.has_classes else model.predict(x_test))


RIVALS = {
    "hand-built": hand_built,
    "AutoGluon best": partial(autogluon, preset="best_quality"),
    "AutoGluon medium": partial(autogluon, preset="medium_quality"),
}


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("--data", type=Path, required=True, metavar="FOLDER", help="holds the tables")
    options.add_argument("--only", nargs="+", choices=RIVALS, default=RIVALS)
    options.add_argument("--tables", nargs="+", choices=CPU_SECONDS, default=CPU_SECONDS)
    options.add_argument("--out", type=Path, default=RESULTS)
    given = options.parse_args()

    for method in given.only:
        for table, seed in SPLITS:
            is_wanted = table in given.tables and (seed == 0 or method == "hand-built")
            if is_wanted and not is_stored(given.out, table, seed, method):
                split, started = load(given.data, table, seed), time.process_time()
                with threadpool_limits(1):
                    loss = split.loss(RIVALS[method](split))
                append(given.out, table, seed, method, time.process_time() - started, loss)


if __name__ == "__main__":
    main()
