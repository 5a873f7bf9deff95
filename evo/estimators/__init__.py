"""The search as scikit-learn estimators."""

import os
import re
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, OneToOneFeatureMixin, RegressorMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from evo.config.settings import Backend
from evo.estimators.base import CausalNet, Rows
from evo_core.data.schema import Column, LabelType
from evo_core.errors import UserError
from evo_core.io.frames import to_pandas
from evo_core.io.limits import MAX_CLASSES
from evo_core.tabular.imputing import ImputingModel
from evo_core.types import Floats, Mask

LABEL_TYPES: dict[str, LabelType] = {"b": "bool", "i": "int", "u": "int", "f": "float"}  # by NumPy's kind
CLASS_WEIGHT = (
    r"\1class_weight: A weight for each label, or `balanced`: all classes weigh the same in total.\n\1"
)


class CausalNetClassifier(ClassifierMixin, CausalNet):  # type: ignore[misc]
    __doc__ = f"""An evolved ensemble of causal networks for classification.

    {re.sub(r"( *)(?=verbose:)", CLASS_WEIGHT, CausalNet.__doc__ or "", count=1)}
    Example:
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> classifier = CausalNetClassifier(effort=0.1, random_state=0).fit(X, y)
        >>> classifier.predict(X[:2]).tolist()
        [0, 0]
    """

    def __init__(
        self,
        *,
        preset: str = "default",
        effort: float | None = None,
        generations: int | None = None,
        population: int | None = None,
        time_budget: float | str | None = None,
        settings: dict[str, Any] | None = None,
        backend: Backend = "local",
        workers: int | None = None,
        address: str | None = None,
        random_state: int | np.random.RandomState | None = None,
        class_weight: str | dict[Any, float] | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            preset=preset,
            effort=effort,
            generations=generations,
            population=population,
            time_budget=time_budget,
            settings=settings,
            backend=backend,
            workers=workers,
            address=address,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_weight = class_weight

    def _defaults(self) -> dict[str, Any]:
        return dict(vars(CausalNetClassifier()))

    def _sections(self) -> dict[str, Any]:
        if not isinstance(self.class_weight, dict):
            return {} if self.class_weight is None else {"model": {"class_weight": self.class_weight}}
        # As in scikit-learn, further labels do no harm if all classes are named: a fold may lack a rare one.
        known = {
            label: weight for label, weight in self.class_weight.items() if label in self.classes_.tolist()
        }
        weights = known if len(known) == len(self.classes_) else self.class_weight
        # The rows of a class that weighs 0 are left out, so its weight no longer matters.
        return {"model": {"class_weight": {str(label): 1 if w == 0 else w for label, w in weights.items()}}}

    def _counts(self, y: Floats) -> Mask:
        weights = self.class_weight if isinstance(self.class_weight, dict) else {}
        return np.isin(
            y[:, 0], [at for at, label in enumerate(self.classes_.tolist()) if weights.get(label) != 0]
        )

    def fit(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Search for the ensemble that best predicts `y`.

        Args:
            X: The features, (rows, columns).
            y: A label for each row.
            sample_weight: How much each row counts in training and validation. A row of weight 0 is left out.

        Returns:
            This estimator.
        """
        with self._undone_on_failure():
            y = _required(y)
            frame, labels = self._frame(X, reset=True), column_or_1d(y, warn=True)
            check_consistent_length(frame, labels)
            if pd.isna(labels).any():
                raise UserError("y contains NaN. Leave out the rows without a label.")
            if isinstance(y, pd.Series):
                labels = labels.astype(
                    getattr(y.dtype, "numpy_dtype", labels.dtype)
                )  # Int64 came out as floats
            check_classification_targets(labels)
            self.classes_, codes = np.unique(labels, return_inverse=True)
            if not 2 <= len(self.classes_) <= MAX_CLASSES:
                raise UserError(f"y has {len(self.classes_)} class(es); it needs 2 to {MAX_CLASSES}.")
            (name,) = _target_names(y, 1, frame)
            label_type = LABEL_TYPES.get(self.classes_.dtype.kind, "str")
            categories = tuple(map(str, self.classes_))
            target = Column(name=name, kind="categorical", categories=categories, label_type=label_type)
            return self._search(frame, [target], codes[:, None].astype(float), sample_weight)

    def predict_proba(self, X: Rows) -> NDArray[np.float64]:
        """Predict calibrated probabilities.

        Args:
            X: The features, with the columns that `fit` had.

        Returns:
            An array of (rows, classes), in the order of `classes_`.
        """
        return self._predict(X)

    def predict(self, X: Rows) -> NDArray[Any]:
        """Predict classes.

        Args:
            X: The features, with the columns that `fit` had.

        Returns:
            The most probable label of each row, or with `model.threshold`, the label that it decides on.
        """
        said = self._fitted().decision.decide(self._predict(X).T)
        return np.asarray(self.classes_[said])

    def predict_set(self, X: Rows, coverage: float = 0.9) -> NDArray[np.bool_]:
        """Predict the classes that cannot be ruled out.

        Args:
            X: The features, with the columns that `fit` had.
            coverage: The share of rows whose class is to be in its set.

        Returns:
            An array of (rows, classes), in the order of `classes_`, that is true for the classes in a set.
        """
        return self._fitted().predict_set(self._frame(X, reset=False), coverage).to_numpy(bool, copy=True)


class CausalNetRegressor(RegressorMixin, CausalNet):  # type: ignore[misc]
    __doc__ = f"""An evolved ensemble of causal networks for regression on one or more targets.

    {CausalNet.__doc__}
    Example:
        >>> X = np.linspace(0, 1, 100)[:, None]
        >>> regressor = CausalNetRegressor(effort=0.1, random_state=0).fit(X, 4 * X[:, 0])
        >>> regressor.predict([[0.5]]).round().tolist()
        [2.0]
    """

    def fit(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Search for the ensemble that best predicts `y`.

        Args:
            X: The features, (rows, columns).
            y: The targets, (rows,) or (rows, targets).
            sample_weight: How much each row counts in training and validation. A row of weight 0 is left out.

        Returns:
            This estimator.
        """
        with self._undone_on_failure():
            y, frame = _required(y), self._frame(X, reset=True)
            values = check_array(y, ensure_2d=False, dtype=float, input_name="y")
            check_consistent_length(frame, values)
            self._is_flat, values = values.ndim == 1, values.reshape(len(values), -1)
            targets = [Column(name=name, kind="numeric") for name in _target_names(y, values.shape[1], frame)]
            return self._search(frame, targets, values, sample_weight)

    def predict(self, X: Rows) -> NDArray[np.float64]:
        """Predict the targets.

        Args:
            X: The features, with the columns that `fit` had.

        Returns:
            An array of (rows,) or (rows, targets), as `y` was.
        """
        predicted = self._predict(X)
        return predicted[:, 0] if self._is_flat else predicted

    def predict_interval(self, X: Rows, coverage: float = 0.9) -> NDArray[np.float64]:
        """Predict a range for each row, which is wider where the model errs more.

        Args:
            X: The features, with the columns that `fit` had.
            coverage: The share of rows whose target is to lie within its range.

        Returns:
            The low and the high ends: an array of (rows, 2), or (rows, targets, 2) if `y` had columns.
        """
        ends = (
            self._fitted().predict_interval(self._frame(X, reset=False), coverage).to_numpy(float, copy=True)
        )
        return ends if self._is_flat else ends.reshape(len(ends), ends.shape[1] // 2, 2)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class CausalNetImputer(OneToOneFeatureMixin, TransformerMixin, CausalNet):  # type: ignore[misc]
    __doc__ = f"""Fills missing values with evolved causal networks, which tell each column from the others.

    {re.sub(r" *(feature_importances|roles|pareto_front)_:.*.", "", CausalNet.__doc__ or "")}
    Example:
        >>> X = np.linspace(0, 10, 200)[:, None] * [1, 2]
        >>> imputer = CausalNetImputer(effort=0.1, random_state=0).fit(X)
        >>> imputer.transform([[4, np.nan]]).round().tolist()
        [[4.0, 8.0]]
    """

    def _sections(self) -> dict[str, Any]:
        return {"data": {"task": "completion"}}

    def fit(self, X: Rows, y: object = None) -> Self:
        """Search for the networks that best tell each column from the others.

        Args:
            X: The table, (rows, columns), with or without missing values.
            y: Ignored.

        Returns:
            This estimator.
        """
        with self._undone_on_failure():
            frame = self._frame(X, reset=True)
            return self._search(frame, [], np.empty((len(frame), 0)))

    def transform(self, X: Rows) -> pd.DataFrame | NDArray[Any]:
        """Fill each missing cell with its likeliest value. A column that `fit` left out stays as it is.

        Args:
            X: A table with the columns that `fit` had.

        Returns:
            A DataFrame with the same column types for a frame, and otherwise an array.
        """
        return _like(X, self._fitted().impute(self._frame(X, reset=False)))

    def impute_multiple(self, X: Rows, draws: int = 5) -> list[pd.DataFrame | NDArray[Any]]:
        """Draw several plausible completions, for an analysis that is pooled by Rubin's rules.

        Args:
            X: The whole table to analyse, with the columns that `fit` had. The networks that draw are trained
                on it.
            draws: The number of completions.

        Returns:
            Tables like the one that `transform` gives.
        """
        model = cast(ImputingModel[Any], self._fitted())
        return [
            _like(X, each) for each in model.impute_multiple(self._frame(X, reset=False), draws, self._seed())
        ]


def load_estimator(path: str | os.PathLike[str]) -> Any:
    """Open an estimator that any version of evo saved with pickle or joblib, compressed or not.

    Pickles of version 0.1 need this function; later ones also open with `pickle.load` or `joblib.load`.
    A pickle can run any code, so open only files that you trust.

    Args:
        path: The file.

    Returns:
        The estimator, or the pipeline or other object that was saved with it inside.
    """
    from evo.storage.migrations.pickles import unpickle

    try:
        with Path(path).expanduser().open("rb") as file:
            return unpickle(file)
    except UserError:
        raise
    except Exception as error:  # which one depends on where the damage is
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        raise UserError(f"Cannot open {path} as a pickled estimator ({cause}).") from error


def _required(y: ArrayLike | None) -> ArrayLike:
    if y is None:
        raise UserError("This estimator requires y to be passed, but the target y is None.")
    return y if (frame := to_pandas(y)) is None else frame


def _target_names(y: object, count: int, features: pd.DataFrame) -> list[str]:
    given = list(y.columns) if isinstance(y, pd.DataFrame) else [getattr(y, "name", None)]
    names = [name for name in given if isinstance(name, str)]
    if len(set(names)) != count:
        names = ["y"] if count == 1 else [f"y{k}" for k in range(count)]
    return [f"{name} (target)" if name in features.columns else name for name in names]


def _like(given: Rows, filled: pd.DataFrame) -> pd.DataFrame | NDArray[Any]:
    frame = to_pandas(given)
    return filled.to_numpy(copy=True) if frame is None else filled.set_axis(frame.columns, axis=1)
