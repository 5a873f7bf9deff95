"""Searching an estimator's parameters, and fitting it.

Nothing is pickled. A model is fitted, with the run's seed, when it first predicts.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import JsonValue, create_model

from evo_core.bundle import Bundle
from evo_core.data.texts import Texts
from evo_core.errors import UserError, suggest
from evo_core.families.estimator.expressions import SCRIPT_CLASSES, is_estimator, read, written
from evo_core.families.estimator.fitting import Fitted, kind_of, weight_argument
from evo_core.families.estimator.recipe import Recipe
from evo_core.families.estimator.settings import EXTRAS, READY, EstimatorSettings, Interval, spelt_out
from evo_core.families.interface import Fitness, Model, Prepared, Preset, TableTask
from evo_core.families.table import Rows, TableFamily, TableFamilyModel, TableTrainer, Validation
from evo_core.serialisation import pack, unpack
from evo_core.space.kinds import Gene, Number, Pick
from evo_core.space.space import GeneSpace
from evo_core.types import Floats, Record

_FITTED: WeakKeyDictionary[Bundle, Fitted] = WeakKeyDictionary()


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


@dataclass(frozen=True)
class EstimatorModel(TableFamilyModel):
    """An estimator with its training rows, which are not in what it stores unless `keep_rows` says so."""

    internal_methods = (*TableFamilyModel.internal_methods, "fitted_size")

    stored: Bundle = field(kw_only=True)

    def to_bundle(self) -> Bundle:
        return self.stored

    def fitted_size(self) -> int | None:
        """The bytes of the fitted estimator, which the model's file says nothing of."""
        fitted = _FITTED.get(self.estimators[0].fitted)
        return fitted.size() if fitted else None


class EstimatorTrainer(TableTrainer):
    """Its `fit` gives recipes."""

    @property
    def _is_validated(self) -> bool:
        return EstimatorSettings(**self.rows.settings).validated is not False

    def score(self, genomes: Sequence[Any]) -> list[Fitness]:
        return super().score(genomes) if self._is_validated else [0.0] * len(genomes)

    def fit(self, genomes: Sequence[Any]) -> list[Bundle]:
        return [
            Bundle(
                {
                    "genes": genome.model_dump(),
                    "validation": list(self.validation(genome, self._is_validated)),
                }
            )
            for genome in genomes
        ]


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
        weight_argument(self._build(rows, {}), rows.weights)
        return prepared

    def space(self, search: Bundle) -> ParameterSpace:
        rows = self.rows(search)
        settings, estimator = EstimatorSettings(**rows.settings), self._build(rows, {})
        own = _meant_for(estimator, settings.space or {}, _estimators(settings))
        return ParameterSpace(own, estimator.get_params())

    def gives_probabilities(self, rows: Rows) -> bool:
        return hasattr(self._build(rows, {}), "predict_proba")

    def trainer(self, search: Bundle) -> EstimatorTrainer:
        return EstimatorTrainer(self, search)

    def train(self, genome: Any, rows: Rows) -> Bundle:
        return _with_rows(genome.model_dump(), rows)

    def predict(self, fitted: Bundle, rows: Rows) -> Floats:
        if fitted not in _FITTED:
            arrays, estimator = fitted.arrays, self._build(rows, fitted.meta["genes"])
            training = replace(
                rows,
                values=arrays["values"],
                y=arrays["y"],
                weights=arrays.get("w"),
                texts=unpack(Texts, fitted),
            )
            _FITTED[fitted] = Fitted(estimator, training)
        return _FITTED[fitted].predict(rows)

    def assemble(self, search: Bundle, fitted: Sequence[Bundle]) -> EstimatorModel:
        trainer, recipe = self.trainer(search), fitted[0]
        model = trainer.model(
            _with_rows(recipe.meta["genes"], trainer.rows), Validation(*recipe.meta["validation"])
        )
        keeps_rows = EstimatorSettings(**trainer.rows.settings).keep_rows
        return EstimatorModel(**vars(model), stored=model.to_bundle() if keeps_rows else recipe)

    def load(self, model: Bundle) -> Model:
        if "validation" in model.meta:
            return Recipe(model, lambda search: self.assemble(search, [model]))
        return super().load(model)

    def assess(self, model: Any, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        is_validated = EstimatorSettings(**search.meta["own"]).validated is not False
        return super().assess(model, search, test) | ({} if is_validated else {"validated": False})

    def _build(self, rows: Rows, genes: Mapping[str, Any]) -> Any:
        settings = EstimatorSettings(**rows.settings)
        candidates, kind = _estimators(settings), "classifier" if rows.classes else "regressor"
        estimator = next((each for each in candidates if kind_of(each) in (kind, None)), None)
        if estimator is None:
            raise UserError(
                f"This data set needs a {kind}, which {settings.estimator[0]:.80} is not. "
                "Give `estimator` a list of a classifier and a regressor."
            )
        params = {**_meant_for(estimator, settings.params, candidates), **genes}
        estimator.set_params(**{k: read(v) if isinstance(v, str) else v for k, v in params.items()})
        if settings.estimator == READY["autogluon"].estimator:
            estimator.set_params(metric=rows.settings["metric"], positive=rows.positive)
        unseeded = (k for k, v in estimator.get_params().items() if k.endswith("random_state") and v is None)
        return estimator.set_params(**dict.fromkeys(unseeded, rows.seed % 2**31))


def _with_rows(genes: Mapping[str, Any], rows: Rows) -> Bundle:
    arrays = {"values": rows.values, "y": rows.y} | ({} if rows.weights is None else {"w": rows.weights})
    return Bundle({"genes": genes}, {**arrays, **pack(rows.texts).arrays})


def check_estimators(model: Mapping[str, Any]) -> None:
    """Refuse an estimator that cannot be imported, or that lacks a parameter which is set or searched."""
    given = EstimatorSettings(**model)
    if (extra := ",".join(given.estimator)) in EXTRAS and not find_spec(extra):
        raise UserError(
            f"{EXTRAS[extra]} is not installed. Install it with: pip install 'causal-evo[{extra}]'"
        )
    settings = spelt_out(given)
    if settings.space and settings.validated is False:
        raise UserError("A `space` is searched by cross-validation, so it takes `validated: true`.")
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
