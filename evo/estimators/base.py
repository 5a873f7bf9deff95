"""What the scikit-learn estimators share: their parameters, and the way from an array or a frame to a run."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from evo.config.documents import from_dotted, merged
from evo.config.settings import Backend, RunConfig
from evo.model import Model
from evo.running.observer import Observer
from evo.running.start import run_in_memory
from evo_core.data.copies import equal_rows, find_copies
from evo_core.data.inference import infer_schema
from evo_core.data.schema import Column, Table
from evo_core.data.splits import SplitSettings
from evo_core.errors import DataWarning, UserError, advice_as
from evo_core.io.frames import to_pandas
from evo_core.io.names import unique_names
from evo_core.io.settings import TableSettings
from evo_core.tabular.model import TableModel
from evo_core.types import Floats, Mask

Rows = pd.DataFrame | ArrayLike | Mapping[str, object] | Sequence[Mapping[str, object]]
FAMILY = "causal"
SECTIONS = ("data", "split", "model", "search", "execution")  # of a config
MERGED_SHARE = 0.75  # copies that leave no more of a table than this become weights
OWN_SETTINGS = {
    "preset": "the parameter `preset`",
    "seed": "the parameter `random_state`",
    "split.test": "scikit-learn's own splitting",
    **{f"execution.{name}": f"the parameter `{name}`" for name in ("backend", "workers", "address")},
}


class CausalNet(BaseEstimator):  # type: ignore[misc]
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
        workers: The number of Ray actors. More than one implies Ray.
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
        return dict(vars(CausalNet()))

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

    @contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        """A `fit` that fails leaves the estimator as it was: unfitted, or with its earlier model whole."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _sections(self) -> dict[str, Any]:
        """The settings that follow from a subclass and its own parameters."""
        return {}

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _config(self) -> RunConfig:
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
        backend = "ray" if self.address or (self.workers or 1) > 1 else self.backend
        own = {
            "preset": self.preset,
            "seed": self._seed(),
            "split": {"test": 0},
            "search": {key: value for key, value in search.items() if value is not None},
            "execution": {"backend": backend, "workers": self.workers, "address": self.address},
        }
        return RunConfig(**merged(from_dotted(self.settings or {}), own, self._sections()))

    def _frame(self, X: Rows, reset: bool) -> pd.DataFrame:
        """scikit-learn checks the names; after that, columns go by position."""
        if not issparse(X) and (frame := to_pandas(X)) is not None:  # one sparse format is a dict
            if not reset and isinstance(X, Mapping | list):  # a record's keys have no order
                frame = _in_order(frame, getattr(self, "feature_names_in_", ()))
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
        weights = _checked_weights(sample_weight, len(frame))
        if weights is not None and data.weight:
            raise UserError("The rows have weights twice. Give `sample_weight` or `data.weight`, not both.")
        if not (kept := self._counts(y) & (True if weights is None else weights > 0)).any():
            raise UserError("`class_weight` leaves no row with a weight above zero.")
        if not kept.all():
            frame, y, weights = frame[kept], y[kept], None if weights is None else weights[kept]
        # A column that is empty in this fold may hold anything in the next.
        empty = [name for name in self._names if frame[name].isna().all() and name not in data.drop]
        data = data.model_copy(update={"drop": (*data.drop, *empty)})
        table = infer_schema(frame, data, aside=aside, time=split.time, tidy=False)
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
        self.roles_ = result.best.description.get("roles", {})
        self.history_ = pd.DataFrame([row.model_dump() for row in history])
        front = [
            (found.size, found.fitness, found.description.get("roles", {})) for found in result.pareto_front
        ]
        self.pareto_front_ = pd.DataFrame(front, columns=["columns", "fitness", "roles"])
        return self

    def _counts(self, y: Floats) -> Mask:
        """Which rows the estimator's own parameters give any weight."""
        return np.ones(len(y), bool)

    def _predict(self, X: Rows) -> NDArray[np.float64]:
        return np.ascontiguousarray(self._fitted().predict_numbers(self._frame(X, reset=False)).T, float)

    def _fitted(self) -> TableModel[Any]:
        check_is_fitted(self)
        return cast(TableModel[Any], self.model_._model)


def _printer() -> logging.Logger:
    """A logger outside the hierarchy, so that `verbose` leaves the program's own logging alone."""
    logger = logging.Logger("evo", logging.INFO)
    logger.addHandler(logging.StreamHandler())
    return logger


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
        weights = np.bincount(sets, weights).astype(float)
    elif np.ptp(weights):
        firsts = np.arange(len(weights))
    else:
        return replace(table, weights=None)
    order = np.lexsort(table.values[firsts].T)
    return replace(table.only(firsts[order]), weights=weights[order])


def _in_order(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    return frame[list(names)] if set(names) == set(frame.columns) else frame


def _has_text(rows: ArrayLike) -> bool:
    cells = np.asarray(rows)
    return cells.dtype.kind in "OU" and any(isinstance(cell, str) for cell in cells.flat)
