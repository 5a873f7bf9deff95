"""The search as scikit-learn estimators.

from sklearn.model_selection import cross_val_score

cross_val_score(CausalNetClassifier(random_state=0), frame.drop(columns="class"), frame["class"])
"""

import warnings
from dataclasses import replace
from numbers import Integral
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
from evo.running import run_in_memory
from evo_core.data.inference import infer_schema
from evo_core.data.limits import MAX_CLASSES
from evo_core.data.names import unique_names
from evo_core.data.schema import Column, Table
from evo_core.data.settings import TableSettings
from evo_core.data.splits import SplitSettings
from evo_core.errors import DataWarning, UserError
from evo_core.families.causal.model import CausalModel
from evo_core.types import Floats

Rows = pd.DataFrame | ArrayLike
OWN_SETTINGS = {
    "preset": "the parameter `preset`",
    "seed": "the parameter `random_state`",
    "split.test": "scikit-learn's own splitting",
    **{f"execution.{name}": f"the parameter `{name}`" for name in ("backend", "workers", "address")},
}


class _CausalNet(BaseEstimator):  # type: ignore[misc]
    """Searches on all the rows that `fit` gets. DataFrames may hold text and missing cells.

    Args:
        preset: "default" or "paper".
        generations, population, time_budget: The size of the search; None takes the preset's.
        settings: Any other setting of a run by its dotted key, as in `{"model.metric": "error"}`.
        backend, workers, address: In this process ("local"), or on Ray. The model is the same.
        random_state: An integer is the run's seed.

    Attributes:
        roles_: "input", "output" or "unused" for each column, in the best genome.
        history_: A DataFrame with a row per generation.
        pareto_front_: With `{"model.pareto": True}`, the best fitness for each number of columns.
        model_: The `evo.Model`, which can also fill holes and give the best single network.
    """

    def __init__(
        self,
        *,
        preset: str = "default",
        generations: int | None = None,
        population: int | None = None,
        time_budget: float | str | None = None,
        settings: dict[str, Any] | None = None,
        backend: Backend = "local",
        workers: int | None = None,
        address: str | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.preset = preset
        self.generations = generations
        self.population = population
        self.time_budget = time_budget
        self.settings = settings
        self.backend = backend
        self.workers = workers
        self.address = address
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _config(self) -> RunConfig:
        is_seed = isinstance(self.random_state, Integral)
        seed = self.random_state if is_seed else check_random_state(self.random_state).randint(2**31 - 1)
        search = {
            "generations": self.generations,
            "population": self.population,
            "time_budget": self.time_budget,
        }
        if taken := sorted(OWN_SETTINGS.keys() & (self.settings or {})):
            raise UserError(f"`settings` cannot hold {taken[0]!r}. Use {OWN_SETTINGS[taken[0]]}.")
        backend = "ray" if self.address else self.backend
        own = {
            "preset": self.preset,
            "seed": int(seed),  # type: ignore[arg-type]
            "split": {"test": 0},
            "search": {key: value for key, value in search.items() if value is not None},
            "execution": {"backend": backend, "workers": self.workers, "address": self.address},
        }
        return RunConfig(**merged(from_dotted(self.settings or {}), own))

    def _frame(self, X: Rows, reset: bool) -> pd.DataFrame:
        """scikit-learn checks the names; after that, columns go by position."""
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = X
        else:
            if isinstance(X, np.ndarray) and X.dtype == object:
                X = np.where(pd.isna(X), np.nan, X)  # pandas' own NA is no number to scikit-learn
            dtype = object if isinstance(X, np.ndarray | list) and _has_text(X) else float
            cells = validate_data(self, X, reset=reset, dtype=dtype, ensure_all_finite="allow-nan")
            frame = pd.DataFrame(cells).add_prefix("x")
        if reset:
            self._names, _ = unique_names(frame.columns)
        return frame.set_axis(self._names, axis=1)

    def _search(self, frame: pd.DataFrame, targets: list[Column], y: Floats) -> Self:
        config = self._config()
        data, split = cast(TableSettings, config.data), cast(SplitSettings, config.split)
        aside = [name for name in (split.group, split.time) if name]
        # A column that is empty in this fold may hold anything in the next.
        empty = [name for name in self._names if frame[name].isna().all() and name not in data.drop]
        data = data.model_copy(update={"drop": (*data.drop, *empty)})
        table = infer_schema(frame, data, aside=aside, tidy=False)
        for note in table.schema.notes:
            warnings.warn(note, DataWarning, stacklevel=3)
        schema = table.schema.model_copy(update={"targets": tuple(targets)})
        labelled: Table = replace(table, schema=schema, values=np.hstack([table.values, y[table.rows]]))
        model, result, history = run_in_memory(config, labelled)

        self.model_ = Model(model)
        self._causal: CausalModel = model  # type: ignore[assignment]
        self.roles_ = result.best.description["roles"]
        self.history_ = pd.DataFrame([row.model_dump() for row in history])
        front = [(found.size, found.fitness, found.description["roles"]) for found in result.pareto_front]
        self.pareto_front_ = pd.DataFrame(front, columns=["columns", "fitness", "roles"])
        return self

    def _predict(self, X: Rows) -> NDArray[np.float64]:
        check_is_fitted(self)
        return np.ascontiguousarray(self._causal.predict_numbers(self._frame(X, reset=False)).T, float)


class CausalNetClassifier(ClassifierMixin, _CausalNet):  # type: ignore[misc]
    __doc__ = f"An evolved ensemble of causal networks that tells classes apart.\n\n    {_CausalNet.__doc__}"

    def fit(self, X: Rows, y: ArrayLike) -> Self:
        frame, labels = self._frame(X, reset=True), column_or_1d(_required(y), warn=True)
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
        target = Column(name=name, kind="categorical", categories=tuple(map(str, self.classes_)))
        return self._search(frame, [target], codes[:, None].astype(float))

    def predict_proba(self, X: Rows) -> NDArray[np.float64]:
        return self._predict(X)

    def predict(self, X: Rows) -> NDArray[Any]:
        likeliest = self._predict(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


class CausalNetRegressor(RegressorMixin, _CausalNet):  # type: ignore[misc]
    __doc__ = f"An evolved ensemble of causal networks for one or more values.\n\n    {_CausalNet.__doc__}"

    def fit(self, X: Rows, y: ArrayLike) -> Self:
        frame = self._frame(X, reset=True)
        values = check_array(_required(y), ensure_2d=False, dtype=float, input_name="y")
        check_consistent_length(frame, values)
        self._is_flat, values = values.ndim == 1, values.reshape(len(values), -1)
        targets = [Column(name=name, kind="numeric") for name in _target_names(y, values.shape[1], frame)]
        return self._search(frame, targets, values)

    def predict(self, X: Rows) -> NDArray[np.float64]:
        predicted = self._predict(X)
        return predicted[:, 0] if self._is_flat else predicted

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _required(y: ArrayLike | None) -> ArrayLike:
    if y is None:
        raise UserError("This estimator requires y to be passed, but the target y is None.")
    return y


def _has_text(rows: ArrayLike) -> bool:
    cells = np.asarray(rows)
    return cells.dtype.kind in "OU" and any(isinstance(cell, str) for cell in cells.flat)


def _target_names(y: object, count: int, features: pd.DataFrame) -> list[str]:
    given = list(y.columns) if isinstance(y, pd.DataFrame) else [getattr(y, "name", None)]
    names = [name for name in given if isinstance(name, str)]
    if len(set(names)) != count:
        names = ["y"] if count == 1 else [f"y{k}" for k in range(count)]
    return [f"{name} (target)" if name in features.columns else name for name in names]
