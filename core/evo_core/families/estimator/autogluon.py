"""AutoGluon (Erickson et al., 2020) as a scikit-learn estimator, on one CPU and without a Ray of its own."""

import shutil
import tempfile
import weakref
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from evo_core.errors import UserError
from evo_core.types import Floats

PRESETS = ("medium_quality", "good_quality", "high_quality", "best_quality")  # the others download models
METRICS = {"error": "accuracy", "balanced_error": "balanced_accuracy", "brier": "log_loss"}
OF_TWO_CLASSES = {"auc": "roc_auc"}
OF_MANY_CLASSES = {"auc": "roc_auc_ovr_macro", "f1": "f1_macro", "average_precision": "log_loss"}
# With less time, the trial fit that decides on stacking may finish no model, which breaks the real one.
STACKING_SECONDS, UNSTACKED = 300, {"dynamic_stacking": False, "num_stack_levels": 0}
TARGET, WEIGHT = "__target__", "__weight__"


class AutoGluon(BaseEstimator):  # type: ignore[misc]
    """What the classifier and the regressor share.

    Args:
        time_limit: The seconds that a fit may take.
        presets: One of `PRESETS`.
        metric: What it optimises, by evo's name. A sweep sets it.
        positive: Of two classes, the one that is looked for. A sweep sets it.
    """

    def __init__(
        self, time_limit: float = 60, presets: str = "best_quality", metric: str = "", positive: int = 1
    ) -> None:
        self.time_limit, self.presets, self.metric, self.positive = time_limit, presets, metric, positive

    def fit(self, x: pd.DataFrame, y: Floats, sample_weight: Floats | None = None) -> Self:
        """Train in a temporary folder, which lasts as long as this object."""
        if self.presets not in PRESETS:
            raise UserError(f"AutoGluon's `presets` is {self.presets!r}. Give one of {', '.join(PRESETS)}.")
        from autogluon.tabular import TabularPredictor

        folder, table = tempfile.mkdtemp(prefix="evo-autogluon-"), x.assign(**{TARGET: y})
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        options = self._problem(y)
        if sample_weight is not None:
            table[WEIGHT] = sample_weight
            options |= {"sample_weight": WEIGHT, "weight_evaluation": True}
        self.predictor_ = TabularPredictor(TARGET, path=folder, verbosity=0, **options).fit(
            table,
            time_limit=self.time_limit,
            presets=self.presets,
            num_cpus=1,
            num_gpus=0,
            # Each of these three would otherwise start Ray, or join the search's.
            fit_strategy="sequential",
            ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
            ds_args={"memory_safe_fits": False},
            **(UNSTACKED if self.time_limit < STACKING_SECONDS else {}),
        )
        self.predictor_.delete_models(models_to_keep="best", dry_run=False)
        self.predictor_.save_space()
        self.predictor_.persist()  # or every prediction would read the models from disk
        return self

    def disk_usage(self) -> int:
        """The bytes of the files that prediction needs."""
        return int(self.predictor_.disk_usage())

    def _problem(self, y: Floats) -> dict[str, Any]:
        return {"problem_type": "regression", "eval_metric": self.metric or "rmse"}


class AutoGluonRegressor(RegressorMixin, AutoGluon):  # type: ignore[misc]
    """AutoGluon for one numeric target."""

    def predict(self, x: pd.DataFrame) -> Floats:
        """(rows,)"""
        return np.asarray(self.predictor_.predict(x))


class AutoGluonClassifier(ClassifierMixin, AutoGluon):  # type: ignore[misc]
    """AutoGluon for classes that are numbered from 0."""

    def predict_proba(self, x: pd.DataFrame) -> Floats:
        """(rows, classes)"""
        return np.asarray(self.predictor_.predict_proba(x).sort_index(axis=1))

    def predict(self, x: pd.DataFrame) -> Floats:
        """(rows,)"""
        return np.asarray(self.predict_proba(x).argmax(axis=1))

    def _problem(self, y: Floats) -> dict[str, Any]:
        is_binary, metric = len(np.unique(y)) == 2, self.metric or "log_loss"
        named = {
            "eval_metric": (METRICS | (OF_TWO_CLASSES if is_binary else OF_MANY_CLASSES)).get(metric, metric)
        }
        if is_binary:
            return named | {"problem_type": "binary", "positive_class": self.positive}
        return named | {"problem_type": "multiclass"}
