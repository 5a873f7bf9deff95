"""Searching an estimator's parameters, and fitting it.

A stored model is the estimator's text with its training rows. It is fitted, with the run's seed, when it
first predicts.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import create_model

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import with_indicators
from evo_core.errors import UserError, suggest
from evo_core.families.estimator.expressions import SCRIPT_CLASSES, is_estimator, read, written
from evo_core.families.estimator.settings import READY, EstimatorSettings, Inputs, Interval, spelt_out
from evo_core.families.interface import Prepared, Preset, TableTask
from evo_core.families.table import Rows, TableFamily
from evo_core.space.kinds import Gene, Number, Pick
from evo_core.space.space import GeneSpace
from evo_core.tabular.calibration import softmax
from evo_core.threads import one_blas_thread
from evo_core.types import Floats, Record

MOST_CODES = 255  # categories of a column; histogram boosting takes no more
Predictor = Callable[[Rows], Floats]
_FITTED: WeakKeyDictionary[Bundle, Predictor] = WeakKeyDictionary()


class ParameterSpace(GeneSpace[Any]):
    """An estimator's parameters. The search begins at their present values."""

    def __init__(self, space: Mapping[str, Interval | tuple[str, ...]], present: Mapping[str, Any]) -> None:
        genes = {name: _gene(name, values, present.get(name)) for name, values in space.items()}
        fields: dict[str, Any] = dict.fromkeys(genes, (Any, ...))
        super().__init__(create_model("Parameters", __base__=Record, **fields), genes)
        self._start = {
            name: _plain(present.get(name))
            for name, gene in genes.items()
            if isinstance(gene, Pick) or isinstance(present.get(name), int | float)
        }

    def initial_genomes(self) -> list[Any]:
        return [self.near(**self._start)]


def _gene(name: str, values: Interval | tuple[str, ...], present: object) -> Gene:
    if not isinstance(values, Interval):
        return Pick(tuple(_plain(read(text), text) for text in values))
    low, high = read(values.low), read(values.high)
    try:
        is_whole = isinstance(low + high, int) and not isinstance(present, float)
        return Number(float(low), float(high), values.log, step=1 if is_whole else None)
    except (TypeError, ValueError) as error:
        raise UserError(f"The range of {name!r} must run from one number to another: {error}.") from None


def _plain(value: object, text: str | None = None) -> object:
    """A gene holds a finite number as it is, so that the search knows its order, and the rest as text."""
    if isinstance(value, int | float | None) and np.isfinite(value or 0):
        return value
    try:
        return text or written(value)
    except UserError:  # a default that no choice can equal
        return None


class EstimatorFamily(TableFamily):
    """The family of a sweep's method that has an `estimator`."""

    presets = {  # noqa: RUF012
        "default": Preset(
            EstimatorSettings, {"search": {"method": "guided", "population": 8, "generations": 3}}
        )
    }

    def __getstate__(self) -> dict[str, type]:
        """Classes from the user's script travel to the workers with the family."""
        return SCRIPT_CLASSES

    def __setstate__(self, classes: dict[str, type]) -> None:
        SCRIPT_CLASSES.update(classes)

    def prepare(self, task: TableTask, given: object = None) -> Prepared:
        check_estimators(task.model.model_dump())
        settings = spelt_out(EstimatorSettings.model_validate(task.model))
        prepared = super().prepare(replace(task, model=settings), given)
        rows = self.rows(prepared.search)
        _weighing(self._build(rows, {}), rows.weights)
        note = "The model holds the training rows, since it is stored without pickle and fitted when used."
        return replace(prepared, notes=[*prepared.notes, note])

    def space(self, search: Bundle) -> ParameterSpace:
        rows = self.rows(search)
        settings, estimator = EstimatorSettings(**rows.settings), self._build(rows, {})
        own = _meant_for(estimator, settings.space or {}, _estimators(settings))
        return ParameterSpace(own, estimator.get_params())

    def gives_probabilities(self, rows: Rows) -> bool:
        return hasattr(self._build(rows, {}), "predict_proba")

    def train(self, genome: Any, rows: Rows) -> Bundle:
        arrays = {"values": rows.values, "y": rows.y} | ({} if rows.weights is None else {"w": rows.weights})
        return Bundle({"genes": genome.model_dump()}, arrays)

    def predict(self, fitted: Bundle, rows: Rows) -> Floats:
        if fitted not in _FITTED:
            arrays, estimator = fitted.arrays, self._build(rows, fitted.meta["genes"])
            training = replace(rows, values=arrays["values"], y=arrays["y"], weights=arrays.get("w"))
            with _quietly():  # after the estimator's import, which may bring its own threads
                _FITTED[fitted] = _fit(estimator, training)
        with _quietly():
            return _FITTED[fitted](rows)

    def _build(self, rows: Rows, genes: Mapping[str, Any]) -> Any:
        settings = EstimatorSettings(**rows.settings)
        candidates, kind = _estimators(settings), "classifier" if rows.classes else "regressor"
        estimator = next((each for each in candidates if _kind(each) in (kind, None)), None)
        if estimator is None:
            raise UserError(
                f"This data set needs a {kind}, which {settings.estimator[0]:.80} is not. "
                "Give `estimator` a list of a classifier and a regressor."
            )
        params = {**_meant_for(estimator, settings.params, candidates), **genes}
        estimator.set_params(**{k: read(v) if isinstance(v, str) else v for k, v in params.items()})
        unseeded = (k for k, v in estimator.get_params().items() if k.endswith("random_state") and v is None)
        return estimator.set_params(**dict.fromkeys(unseeded, rows.seed % 2**31))


def check_estimators(model: Mapping[str, Any]) -> None:
    """Refuse an estimator that cannot be imported, or that lacks a parameter which is set or searched."""
    given = EstimatorSettings(**model)
    if given.estimator == ("lightgbm",) and not find_spec("lightgbm"):
        raise UserError("LightGBM is not installed. Install it with: pip install 'causal-evo[lightgbm]'")
    settings = spelt_out(given)
    estimators = _estimators(settings)
    known = {name: value for each in estimators for name, value in each.get_params().items()}
    for name in (*settings.params, *(settings.space or ())):
        if name not in known and not any(map(_takes_any, estimators)):
            raise UserError(f"The estimator has no parameter {name!r}. {suggest(name, known)}")
    for text in settings.params.values():
        read(text)
    ParameterSpace(settings.space or {}, known)


def _estimators(settings: EstimatorSettings) -> list[Any]:
    estimators = []
    for text in settings.estimator:
        estimator = read(text)
        if isinstance(estimator, type):
            estimator = read(f"{text}()")
        if not (is_estimator(estimator) and hasattr(estimator, "predict")):
            raise UserError(
                f"{text!r:.80} is no estimator that predicts. Give a class by its full name, such as "
                f"sklearn.svm.SVC, or a ready one. {suggest(text, READY)}"
            )
        estimators.append(estimator)
    return estimators


def _takes_any(estimator: Any) -> bool:
    """LightGBM and XGBoost take parameters that they do not list."""
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(type(estimator)).parameters.values())


def _meant_for(estimator: Any, params: Mapping[str, Any], candidates: list[Any]) -> dict[str, Any]:
    """Without the parameters that only another of the candidates has."""
    others = {name for each in candidates for name in each.get_params()} - set(estimator.get_params())
    return {name: value for name, value in params.items() if name not in others}


def _tags(estimator: Any) -> Any:
    """An estimator from outside may have none."""
    try:
        return estimator.__sklearn_tags__()
    except AttributeError:
        return None


def _kind(estimator: Any) -> str | None:
    return getattr(_tags(estimator), "estimator_type", None)


def _usual_inputs(estimator: Any) -> Inputs:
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
        if column.kind == "categorical"
    }

    def as_frame(rows: Rows) -> pd.DataFrame:
        cells: dict[str, Any] = {}
        for at, (column, values) in enumerate(zip(columns, rows.values.T, strict=True)):
            if inputs == "codes":  # LightGBM refuses many names
                codes = pd.Index(kept[at]).get_indexer(values) if len(kept.get(at, ())) else None
                cells[f"x{at}"] = (
                    values if codes is None else pd.Categorical.from_codes(codes, pd.Index(kept[at]))
                )
            elif at in kept:
                codes = np.nan_to_num(values, nan=-1).astype(np.intp)
                cells[column.name] = pd.Categorical.from_codes(codes, pd.Index(column.categories))
            else:
                cells[column.name] = values
        return pd.DataFrame(cells)

    return as_frame


def _weighing(estimator: Any, weights: Floats | None) -> dict[str, Floats]:
    """The argument of `fit` that takes the rows' weights."""
    if weights is None:
        return {}
    name, last = getattr(estimator, "steps", [("", estimator)])[-1]
    parameters = inspect.signature(last.fit).parameters.values()
    if not any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters):
        raise UserError(f"{type(last).__name__} takes no weights for its rows, and data.weight gives some.")
    return {f"{name}__sample_weight" if name else "sample_weight": weights}


def _fit(estimator: Any, training: Rows) -> Predictor:
    from sklearn.base import clone

    settings, classes = EstimatorSettings(**training.settings), training.classes
    present = _presenter(settings.inputs or _usual_inputs(estimator), training)
    x, y, weights = present(training), training.y, _weighing(estimator, training.weights)
    if not classes:
        mean, scale = (y.mean(axis=0), y.std(axis=0)) if settings.scale_target else (0.0, 1.0)
        y = (y - mean) / np.where(scale, scale, 1)
        is_joint = y.shape[1] > 1 and (tags := _tags(estimator)) and tags.target_tags.multi_output
        models = [clone(estimator).fit(x, part, **weights) for part in ([y] if is_joint else y.T)]
        return lambda rows: np.column_stack([each.predict(present(rows)) for each in models]) * scale + mean

    seen, labels = np.unique(y, return_inverse=True)  # a fold may lack a rare class
    if len(seen) > 1:
        estimator.fit(x, labels, **weights)

    def predict(rows: Rows) -> Floats:
        probabilities = np.zeros((len(rows.values), classes))
        probabilities[:, seen] = _probabilities(estimator, present(rows), len(seen)) if len(seen) > 1 else 1
        return probabilities

    return predict


def _probabilities(classifier: Any, x: Any, classes: int) -> Floats:
    if hasattr(classifier, "predict_proba"):
        return np.asarray(classifier.predict_proba(x))
    if hasattr(classifier, "decision_function"):
        scores = np.asarray(classifier.decision_function(x), float).T
        return softmax(np.stack([-scores, scores]) / 2 if scores.ndim == 1 else scores).T
    return np.asarray(np.eye(classes)[np.ravel(classifier.predict(x)).astype(np.intp)])


@contextmanager
def _quietly() -> Iterator[None]:
    """On one thread, for the same answer everywhere; and a search is bound to try what does not converge."""
    from sklearn.exceptions import ConvergenceWarning

    with one_blas_thread(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        yield
