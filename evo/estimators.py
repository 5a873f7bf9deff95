"""The search as scikit-learn estimators."""

import logging
import os
import re
import warnings
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from evo.config import Backend, RunConfig
from evo.documents import from_dotted, merged
from evo.model import Model
from evo.observer import Observer
from evo.released_pickles import unpickle
from evo.running import run_in_memory
from evo_core.data.copies import equal_rows, find_copies
from evo_core.data.frames import to_pandas
from evo_core.data.inference import infer_schema
from evo_core.data.limits import MAX_CLASSES
from evo_core.data.names import unique_names
from evo_core.data.schema import Column, LabelType, Table
from evo_core.data.settings import TableSettings
from evo_core.data.splits import SplitSettings
from evo_core.errors import DataWarning, UserError, advice_as
from evo_core.evaluation.model import TableModel
from evo_core.types import Floats

Rows = pd.DataFrame | ArrayLike
FAMILY = "causal"
LABEL_TYPES: dict[str, LabelType] = {"b": "bool", "i": "int", "u": "int", "f": "float"}  # by NumPy's kind
SECTIONS = ("data", "split", "model", "search", "execution")  # of a config
MERGED_SHARE = 0.75  # copies that leave no more of a table than this become weights
OWN_SETTINGS = {
    "preset": "the parameter `preset`",
    "seed": "the parameter `random_state`",
    "split.test": "scikit-learn's own splitting",
    **{f"execution.{name}": f"the parameter `{name}`" for name in ("backend", "workers", "address")},
}
CLASS_WEIGHT = (
    r"\1class_weight: A weight for each label, or `balanced`: all classes weigh the same in total.\n\1"
)


class _CausalNet(BaseEstimator):  # type: ignore[misc]
    """Searches on all the rows that `fit` gets. DataFrames may hold text and missing cells.

    A fitted estimator pickles as its versioned model file, so later versions of evo open it.

    Args:
        preset: The name of a preset of the family `causal`, such as "default" or "paper".
        effort: Multiplies the work of the search; None is 1.
        generations: The number of generations; None takes the preset's.
        population: The genomes in a generation; None takes the preset's.
        time_budget: Seconds, or a duration such as "10m".
        settings: Any other setting of a run by its dotted key, as in `{"model.metric": "error"}`.
            `set_params`, and so a grid search, takes each alone, as `settings__model__metric`.
        backend: "local" trains in this process, and "ray" on actors. The model is the same.
        workers: The number of Ray actors.
        address: A running Ray cluster to train on.
        random_state: An integer is the run's seed.
        verbose: Above 0, progress is printed to stderr. Otherwise it goes to the `evo` logger.

    Attributes:
        feature_importances_: Each column's share of the rise in held-out loss when it is shuffled.
        roles_: "input", "output" or "unused" for each column, in the best genome.
        history_: A DataFrame with a row per generation.
        pareto_front_: With `{"model.pareto": True}`, the best fitness for each number of columns.
        model_: The `evo.Model`, which can also fill missing values and give the best single network.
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
        verbose: int = 0,
    ) -> None:
        self.preset = preset
        self.effort = effort
        self.generations = generations
        self.population = population
        self.time_budget = time_budget
        self.settings = settings
        self.backend = backend
        self.workers = workers
        self.address = address
        self.random_state = random_state
        self.verbose = verbose

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A parameter that is newer than the pickle takes its default."""
        state.pop("_causal", None)  # version 0.1 kept the model twice
        super().__setstate__(self._defaults() | state)

    def _defaults(self) -> dict[str, Any]:
        return vars(_CausalNet())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def set_params(self, **params: Any) -> Self:
        """Change parameters, or single settings.

        Args:
            **params: By name. A setting is `settings__model__metric` or `settings__model.metric`.

        Returns:
            This estimator.
        """
        keys = {name: name.removeprefix("settings__").replace("__", ".") for name in params}
        nested = [
            name
            for name, key in keys.items()
            if name.startswith("settings__") or key.startswith(tuple(f"{s}." for s in SECTIONS))
        ]
        super().set_params(**{name: value for name, value in params.items() if name not in nested})
        for name in nested:  # in a new dictionary, and last, so that it wins over a nested spelling
            others = {key: value for key, value in (self.settings or {}).items() if key != keys[name]}
            self.settings = others | {keys[name]: params[name]}
        return self

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """(columns,) that sum to 1, or are all 0. `model_.importances()` gives them in units of the loss."""
        check_is_fitted(self)
        try:
            rises = self.model_.importances().reindex(self._names, fill_value=0.0).to_numpy().clip(0)
        except UserError as error:
            raise AttributeError(str(error)) from None
        return np.asarray(rises / (rises.sum() or 1))

    def _model_settings(self) -> dict[str, Any]:
        """Those that a subclass's own parameters give."""
        return {}

    def _config(self) -> RunConfig:
        is_seed = isinstance(self.random_state, Integral)
        seed = self.random_state if is_seed else check_random_state(self.random_state).randint(2**31 - 1)
        search = {
            "effort": self.effort,
            "generations": self.generations,
            "population": self.population,
            "time_budget": self.time_budget,
        }
        if taken := sorted(OWN_SETTINGS.keys() & (self.settings or {})):
            raise UserError(f"`settings` cannot hold {taken[0]!r}. Use {OWN_SETTINGS[taken[0]]}.")
        if (family := (self.settings or {}).get("family", FAMILY)) != FAMILY:
            raise UserError(
                f"`settings` cannot hold the family {family!r}: this estimator is of the family {FAMILY!r}. "
                f"Use evo.run with RunConfig(family={family!r})."
            )
        backend = "ray" if self.address else self.backend
        own = {
            "preset": self.preset,
            "seed": int(seed),  # type: ignore[arg-type]
            "split": {"test": 0},
            "model": self._model_settings(),
            "search": {key: value for key, value in search.items() if value is not None},
            "execution": {"backend": backend, "workers": self.workers, "address": self.address},
        }
        return RunConfig(**merged(from_dotted(self.settings or {}), own))

    def _frame(self, X: Rows, reset: bool) -> pd.DataFrame:
        """scikit-learn checks the names; after that, columns go by position."""
        if (frame := to_pandas(X)) is not None:
            validate_data(self, frame, reset=reset, skip_check_array=True)
        else:
            if isinstance(X, np.ndarray) and X.dtype == object:
                X = np.where(pd.isna(X), np.nan, X)  # pandas' own NA is no number to scikit-learn
            dtype = object if isinstance(X, np.ndarray | list) and _has_text(X) else float
            cells = validate_data(self, X, reset=reset, dtype=dtype, ensure_all_finite="allow-nan")
            frame = pd.DataFrame(cells).add_prefix("x")
        if reset:
            self._names, _ = unique_names(frame.columns)
        return frame.set_axis(self._names, axis=1)

    @advice_as("settings")
    def _search(
        self, frame: pd.DataFrame, targets: list[Column], y: Floats, sample_weight: ArrayLike | None = None
    ) -> Self:
        config = self._config()
        data, split = cast(TableSettings, config.data), cast(SplitSettings, config.split)
        aside = [name for name in (split.group, split.time) if name]
        if (weights := _checked_weights(sample_weight, len(frame))) is not None:
            if data.weight:
                raise UserError(
                    "The rows have weights twice. Give `sample_weight` or `data.weight`, not both."
                )
            frame, y, weights = frame[weights > 0], y[weights > 0], weights[weights > 0]
        # A column that is empty in this fold may hold anything in the next.
        empty = [name for name in self._names if frame[name].isna().all() and name not in data.drop]
        data = data.model_copy(update={"drop": (*data.drop, *empty)})
        table = infer_schema(frame, data, aside=aside, tidy=False)
        for note in table.schema.notes:
            warnings.warn(note, DataWarning, stacklevel=3)
        schema = table.schema.model_copy(update={"targets": tuple(targets)})
        labelled: Table = replace(table, schema=schema, values=np.hstack([table.values, y[table.rows]]))
        labelled = labelled if weights is None else replace(labelled, weights=weights[table.rows])
        if not aside:
            labelled = _in_standard_form(labelled, merge=split.copies != "ignore")
        model, result, history = run_in_memory(
            config, labelled, Observer(_printer() if self.verbose else None)
        )

        self.model_ = Model(model, FAMILY)
        self.roles_ = result.best.description["roles"]
        self.history_ = pd.DataFrame([row.model_dump() for row in history])
        front = [(found.size, found.fitness, found.description["roles"]) for found in result.pareto_front]
        self.pareto_front_ = pd.DataFrame(front, columns=["columns", "fitness", "roles"])
        return self

    def _predict(self, X: Rows) -> NDArray[np.float64]:
        return np.ascontiguousarray(self._fitted().predict_numbers(self._frame(X, reset=False)).T, float)

    def _fitted(self) -> TableModel[Any]:
        check_is_fitted(self)
        return cast(TableModel[Any], self.model_._model)


class CausalNetClassifier(ClassifierMixin, _CausalNet):  # type: ignore[misc]
    __doc__ = f"""An evolved ensemble of causal networks for classification.

    {re.sub(r"( *)(?=verbose:)", CLASS_WEIGHT, _CausalNet.__doc__ or "", count=1)}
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
        return vars(CausalNetClassifier())

    def _model_settings(self) -> dict[str, Any]:
        if not isinstance(self.class_weight, dict):
            return {} if self.class_weight is None else {"class_weight": self.class_weight}
        # As in scikit-learn, further labels do no harm if all classes are named: a fold may lack a rare one.
        known = {
            label: weight for label, weight in self.class_weight.items() if label in self.classes_.tolist()
        }
        weights = known if len(known) == len(self.classes_) else self.class_weight
        return {"class_weight": {str(label): weight for label, weight in weights.items()}}

    def fit(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Search for the ensemble that best predicts `y`.

        Args:
            X: The features, (rows, columns).
            y: A label for each row.
            sample_weight: How much each row counts in training and validation. A row of weight 0 is left out.

        Returns:
            This estimator.
        """
        y = _required(y)
        frame, labels = self._frame(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(frame, labels)
        if pd.isna(labels).any():
            raise UserError("y contains NaN. Leave out the rows without a label.")
        if isinstance(y, pd.Series):
            labels = labels.astype(getattr(y.dtype, "numpy_dtype", labels.dtype))  # Int64 came out as floats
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


class CausalNetRegressor(RegressorMixin, _CausalNet):  # type: ignore[misc]
    __doc__ = f"""An evolved ensemble of causal networks for regression on one or more targets.

    {_CausalNet.__doc__}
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


def load_estimator(path: str | os.PathLike[str]) -> Any:
    """Open an estimator that any version of evo saved with pickle or joblib, compressed or not.

    Pickles of version 0.1 need this function; later ones also open with `pickle.load` or `joblib.load`.
    A pickle can run any code, so open only files that you trust.

    Args:
        path: The file.

    Returns:
        The estimator, or the pipeline or other object that was saved with it inside.
    """
    try:
        with Path(path).expanduser().open("rb") as file:
            return unpickle(file)
    except UserError:
        raise
    except Exception as error:  # which one depends on where the damage is
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        raise UserError(f"Cannot open {path} as a pickled estimator ({cause}).") from error


def _printer() -> logging.Logger:
    """A logger outside the hierarchy, so that `verbose` leaves the program's own logging alone."""
    logger = logging.Logger("evo", logging.INFO)
    logger.addHandler(logging.StreamHandler())
    return logger


def _required(y: ArrayLike | None) -> ArrayLike:
    if y is None:
        raise UserError("This estimator requires y to be passed, but the target y is None.")
    return y if (frame := to_pandas(y)) is None else frame


def _checked_weights(given: ArrayLike | None, rows: int) -> Floats | None:
    if given is None:
        return None
    given = np.full(rows, given) if isinstance(given, Real) else given
    weights: Floats = check_array(given, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (rows,):
        raise UserError(f"sample_weight has the shape {weights.shape}, but there are {rows:,} rows.")
    if weights.min() < 0 or not weights.any():
        raise UserError("sample_weight needs a weight above zero, and none below.")
    return weights


def _in_standard_form(table: Table, merge: bool) -> Table:
    """scikit-learn wants one model from a row of weight 3 and from three copies of it, in any order.

    So many copies become weights, which also saves work, and weighted rows are sorted.
    """
    weights = np.ones(len(table.values)) if table.weights is None else table.weights
    _, firsts, sets = np.unique(equal_rows(table.values), return_index=True, return_inverse=True)
    if merge and len(firsts) <= MERGED_SHARE * len(sets) and find_copies(table.values) is not None:
        weights = np.bincount(sets, weights)
    elif np.ptp(weights):
        firsts = np.arange(len(weights))
    else:
        return replace(table, weights=None)
    order = np.lexsort(table.values[firsts].T)
    kept = firsts[order]
    return replace(table, values=table.values[kept], rows=table.rows[kept], weights=weights[order])


def _has_text(rows: ArrayLike) -> bool:
    cells = np.asarray(rows)
    return cells.dtype.kind in "OU" and any(isinstance(cell, str) for cell in cells.flat)


def _target_names(y: object, count: int, features: pd.DataFrame) -> list[str]:
    given = list(y.columns) if isinstance(y, pd.DataFrame) else [getattr(y, "name", None)]
    names = [name for name in given if isinstance(name, str)]
    if len(set(names)) != count:
        names = ["y"] if count == 1 else [f"y{k}" for k in range(count)]
    return [f"{name} (target)" if name in features.columns else name for name in names]
