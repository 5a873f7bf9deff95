"""What people use today for small tables with holes. Each rival learns from the training rows alone."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
import optuna
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from evo_core.evaluation.metrics import log_loss, rmse
from evo_core.types import Floats


@dataclass(frozen=True)
class Contest:
    x: Floats  # (rows, features); a category is its index, and NaN is unknown
    y: Any  # (rows,) classes, or (rows, targets) values
    x_test: Floats
    is_category: list[bool]
    classes: int  # 0 for regression
    seed: int
    seconds: float = 0.0  # of CPU, for a rival that is tuned

    def dense(self) -> tuple[Floats, Floats]:
        """Standardised numbers with indicators of their holes, and a column per category or unknown."""
        numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
        categories = OneHotEncoder(handle_unknown="ignore", drop="if_binary", sparse_output=False)
        is_category = np.array(self.is_category)
        coder = ColumnTransformer(
            [("numbers", numbers, ~is_category), ("categories", categories, is_category)]
        )
        return coder.fit_transform(self.x), coder.transform(self.x_test)

    def predict(self, model: Any, x: Floats, y: Any, x_new: Floats, **options: Any) -> Floats:
        """(classes or targets, rows). Targets are standardised for the fit."""
        if self.classes:
            probabilities = np.zeros((self.classes, len(x_new)))
            model.fit(x, y, **options)
            probabilities[model.classes_] = model.predict_proba(x_new).T
            return probabilities
        mean, deviation = y.mean(axis=0), y.std(axis=0)
        scaled = model.fit(x, (y - mean) / deviation, **options).predict(x_new)
        return np.asarray((scaled.reshape(len(x_new), -1) * deviation + mean).T)

    def validate(self, model: Any, x: Floats, **options: Any) -> float:
        """Three-fold log loss or RMSE."""
        splitter = (StratifiedKFold if self.classes else KFold)(3, shuffle=True, random_state=self.seed)
        measure, losses = log_loss if self.classes else rmse, []
        for learn, held_out in splitter.split(x, self.y):
            predicted = self.predict(clone(model), x[learn], self.y[learn], x[held_out], **options)
            losses.append(measure(predicted, self.y[held_out].T))
        return float(np.mean(losses))


def linear(contest: Contest) -> Floats:
    x, x_test = contest.dense()
    model = RidgeCV(np.logspace(-3, 3, 13))
    if contest.classes:
        candidates = [LogisticRegression(C=c, max_iter=300) for c in np.logspace(-2, 2, 7)]
        model = min(candidates, key=lambda candidate: contest.validate(candidate, x))
    return contest.predict(model, x, contest.y, x_test)


def forest(contest: Contest) -> Floats:
    model = (RandomForestClassifier if contest.classes else RandomForestRegressor)(
        300, random_state=contest.seed
    )
    return contest.predict(model, contest.x, contest.y, contest.x_test)


def boosting(contest: Contest) -> Floats:
    options = {"categorical_features": contest.is_category, "random_state": contest.seed}
    model = HistGradientBoostingClassifier(**options)
    if not contest.classes:
        model = MultiOutputRegressor(HistGradientBoostingRegressor(**options))
    return contest.predict(model, contest.x, contest.y, contest.x_test)


def tuned_lightgbm(contest: Contest) -> Floats:
    def build(trial: optuna.trial.BaseTrial) -> Any:
        options = {
            "n_estimators": trial.suggest_int("trees", 30, 500, log=True),
            "learning_rate": trial.suggest_float("rate", 0.01, 0.3, log=True),
            "num_leaves": trial.suggest_int("leaves", 3, 64, log=True),
            "min_child_samples": trial.suggest_int("leaf rows", 2, 50, log=True),
            "colsample_bytree": trial.suggest_float("columns", 0.4, 1),
            "subsample": trial.suggest_float("rows", 0.5, 1),
            "reg_lambda": trial.suggest_float("l2", 1e-3, 10, log=True),
        } | {"subsample_freq": 1, "n_jobs": 1, "verbose": -1, "random_state": contest.seed}
        if contest.classes:
            return lightgbm.LGBMClassifier(**options)
        return MultiOutputRegressor(lightgbm.LGBMRegressor(**options))

    usual = {"trees": 100, "rate": 0.1, "leaves": 31, "leaf rows": 20, "columns": 1, "rows": 1, "l2": 1e-3}
    categorical = np.flatnonzero(contest.is_category).tolist()
    return _tuned(contest, build, usual, contest.x, contest.x_test, categorical_feature=categorical)


def tuned_mlp(contest: Contest) -> Floats:
    def build(trial: optuna.trial.BaseTrial) -> Any:
        return (MLPClassifier if contest.classes else MLPRegressor)(
            hidden_layer_sizes=(trial.suggest_int("width", 8, 128, log=True),)
            * trial.suggest_int("depth", 1, 2),
            alpha=trial.suggest_float("l2", 1e-5, 10, log=True),
            learning_rate_init=trial.suggest_float("rate", 3e-4, 3e-2, log=True),
            max_iter=200,
            early_stopping=len(contest.x) > 3000,
            random_state=contest.seed,
        )

    return _tuned(contest, build, {"width": 64, "depth": 1, "l2": 0.1, "rate": 3e-3}, *contest.dense())


def _tuned(
    contest: Contest,
    build: Callable[[optuna.trial.BaseTrial], Any],
    usual: dict[str, float],
    x: Floats,
    x_test: Floats,
    **options: Any,
) -> Floats:
    """Optuna's TPE from a usual setting. It may finish its last trial, and refit, beyond its time."""
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=contest.seed))
    study.enqueue_trial(usual)
    deadline = time.process_time() + contest.seconds
    while not study.trials[0].values or time.process_time() < deadline:
        study.optimize(lambda trial: contest.validate(build(trial), x, **options), n_trials=1)
    return contest.predict(build(study.best_trial), x, contest.y, x_test, **options)


def quieten() -> None:
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)


RIVALS: dict[str, Callable[[Contest], Floats]] = {
    "linear": linear,
    "forest": forest,
    "HistGB": boosting,
    "LightGBM": tuned_lightgbm,
    "MLP": tuned_mlp,
}
