"""Fitting a scikit-learn estimator on a table's rows, which it gets in a form that it accepts."""

import inspect
import pickle
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from scipy.special import softmax

from evo_core.data.encoded_schema import with_indicators
from evo_core.errors import UserError
from evo_core.families.estimator.settings import EstimatorSettings, Inputs
from evo_core.families.table import Rows
from evo_core.threads import one_blas_thread
from evo_core.types import Floats

MOST_CODES = 255  # categories of a column; histogram boosting takes no more


def _tags(estimator: Any) -> Any:
    """An estimator from outside may have none."""
    try:
        return estimator.__sklearn_tags__()
    except AttributeError:
        return None


def kind_of(estimator: Any) -> str | None:
    """`classifier` or `regressor`, if it says."""
    return getattr(_tags(estimator), "estimator_type", None)


def usual_inputs(estimator: Any) -> Inputs:
    """Missing values stay if every step takes them, up to one that imputes."""
    for _, step in getattr(estimator, "steps", [("", estimator)]):
        if hasattr(step, "transformers"):  # it picks columns by name or type
            return "frame"
        if hasattr(step, "missing_values"):
            return "missing"
        if step not in ("passthrough", None) and not ((tags := _tags(step)) and tags.input_tags.allow_nan):
            return "filled"
    return "missing"


def _presenter(inputs: Inputs, training: Rows) -> Callable[[Rows], Any]:
    """Returns what gives an estimator any rows in the form in which it got the training rows."""
    import pandas as pd

    if inputs == "missing":
        return lambda rows: rows.x
    if inputs == "filled":
        x, is_first = training.x, training.encoded.is_first[: training.x.shape[1]]
        is_missing = np.isnan(x)
        means = np.nansum(x, axis=0) / np.maximum((~is_missing).sum(axis=0), 1)
        watched = np.flatnonzero(is_first & is_missing.any(axis=0))
        return lambda rows: with_indicators(rows.x, watched, means)
    columns = training.encoded.schema.features
    kept = {
        at: np.sort(pd.Series(training.values[:, at]).value_counts().index[:MOST_CODES])
        for at, column in enumerate(columns)
        if column.kind != "numeric"
    }
    rare = {at: np.unique(cells[cells < 0]) for at, cells in enumerate(training.values.T) if at in kept}
    known = {at: pd.Index([*range(len(columns[at].categories)), *rare[at]], dtype=float) for at in rare}
    names = {at: pd.Index([*columns[at].categories, *(f"#{-code:.0f}" for code in rare[at])]) for at in rare}

    def as_frame(rows: Rows) -> pd.DataFrame:
        cells: dict[str, Any] = {}
        for at, (column, values) in enumerate(zip(columns, rows.values.T, strict=True)):
            if inputs == "codes":  # LightGBM refuses many names
                codes = pd.Index(kept[at]).get_indexer(values) if len(kept.get(at, ())) else None
                cells[f"x{at}"] = (
                    values if codes is None else pd.Categorical.from_codes(codes, pd.Index(kept[at]))
                )
            elif at in rows.texts.columns:
                texts = pd.Series(rows.texts.strings(at), dtype=object)
                cells[column.name] = texts.mask(texts == "") if inputs == "raw" else texts
            elif at in kept:
                codes = known[at].get_indexer(values)
                labels = pd.Categorical.from_codes(codes, names[at])
                cells[column.name] = labels.astype(object) if inputs == "raw" else labels
            elif column.is_date and inputs == "raw":
                cells[column.name] = pd.to_datetime(values, unit="D", errors="coerce")
            else:
                cells[column.name] = values
        return pd.DataFrame(cells)

    return as_frame


def weight_argument(estimator: Any, weights: Floats | None) -> dict[str, Floats]:
    """The argument of `fit` that takes the rows' weights."""
    if weights is None:
        return {}
    name, last = getattr(estimator, "steps", [("", estimator)])[-1]
    parameters = inspect.signature(last.fit).parameters.values()
    if not any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters):
        raise UserError(f"{type(last).__name__} takes no weights for its rows, which have some here.")
    return {f"{name}__sample_weight" if name else "sample_weight": weights}


class Fitted:
    """An estimator, fitted on some rows. Several targets get one each, unless it takes them together."""

    _mean: Floats | float
    _scale: Floats | float

    def __init__(self, estimator: Any, training: Rows) -> None:
        from sklearn.base import clone

        settings = EstimatorSettings(**training.settings)
        self._present = _presenter(settings.inputs or usual_inputs(estimator), training)
        x, y, weights = self._present(training), training.y, weight_argument(estimator, training.weights)
        if training.classes:
            self._seen, labels = np.unique(y, return_inverse=True)  # a fold may lack a rare class
            parts = [labels] if len(self._seen) > 1 else []
        else:
            self._mean, self._scale = (y.mean(axis=0), y.std(axis=0)) if settings.scale_target else (0.0, 1.0)
            y = (y - self._mean) / np.where(self._scale, self._scale, 1)
            is_joint = y.shape[1] > 1 and (tags := _tags(estimator)) and tags.target_tags.multi_output
            parts = [y] if is_joint else list(y.T)
        self._estimators = [clone(estimator) for _ in parts]
        with _quietly():  # after the estimator's import, which may bring its own threads
            for each, part in zip(self._estimators, parts, strict=True):
                each.fit(x, part, **weights)

    def predict(self, rows: Rows) -> Floats:
        """Probabilities (rows, classes), or values (rows, targets)."""
        x = self._present(rows)
        with _quietly():
            if not rows.classes:
                values = np.column_stack([each.predict(x) for each in self._estimators])
                return np.asarray(values * self._scale + self._mean)
            probabilities, seen = np.zeros((len(rows.values), rows.classes)), self._seen
            probabilities[:, seen] = _probabilities(self._estimators[0], x, len(seen)) if len(seen) > 1 else 1
        return probabilities

    def size(self) -> int | None:
        """The bytes that it would take on disk, or None if it cannot be pickled."""
        with suppress(pickle.PicklingError, AttributeError, TypeError):
            return sum(
                each.disk_usage() if hasattr(each, "disk_usage") else len(pickle.dumps(each))
                for each in self._estimators
            )
        return None


def _probabilities(classifier: Any, x: Any, classes: int) -> Floats:
    if hasattr(classifier, "predict_proba"):
        return np.asarray(classifier.predict_proba(x))
    if hasattr(classifier, "decision_function"):
        scores = np.asarray(classifier.decision_function(x), float)
        return softmax(np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores, axis=1)
    return np.asarray(np.eye(classes)[np.ravel(classifier.predict(x)).astype(np.intp)])


@contextmanager
def _quietly() -> Iterator[None]:
    """On one thread, for the same answer everywhere; and a search is bound to try what does not converge."""
    from sklearn.exceptions import ConvergenceWarning

    with one_blas_thread(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        yield
