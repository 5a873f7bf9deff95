"""The table pipeline as a family, with the presets `default` and `shallow`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import JsonValue

from evo_core.batches import column_means
from evo_core.bundle import Bundle
from evo_core.errors import Fix, UserError
from evo_core.families.interface import Findings, Preset, TableTask
from evo_core.families.tabular.base import FamilyOfTables
from evo_core.families.tabular.pipeline import Pipeline
from evo_core.learners.layout import Layout
from evo_core.learners.registry import LEARNERS
from evo_core.tabular.dataset import Dataset
from evo_core.tabular.ensemble_model import EnsembleModel
from evo_core.tabular.hidden_cells import HiddenCells
from evo_core.tabular.metrics import rmse
from evo_core.tabular.plan import Plan, run_seconds, search_size
from evo_core.tabular.settings import DefaultPreset, PipelineSettings, ShallowPreset, TargetTransform
from evo_core.tabular.space import TableSpace
from evo_core.tabular.targets import is_skewed
from evo_core.types import Record

if TYPE_CHECKING:
    from evo_core.plots import Topic

MOST_FILLED_ROWS = 4000  # of the test rows, without a target
_SPACES = WeakKeyDictionary[Bundle, TableSpace]()  # building one takes as long as a small trial


class TabularFamily(FamilyOfTables):
    presets: Mapping[str, Preset] = {
        "default": Preset(
            DefaultPreset,
            {"search": {"method": "guided"}},
            scaled=lambda effort: {"search": search_size(effort)},
        ),
        "shallow": Preset(ShallowPreset, {"search": {"population": 12, "generations": 7, "elites": 2}}),
    }

    def __init__(self) -> None:
        self.learners = LEARNERS  # they travel to the workers with the family

    def settle(self, dataset: Dataset[PipelineSettings], task: TableTask) -> Dataset[PipelineSettings]:
        given, effort = dataset.settings, task.effort
        settings = given.with_defaults(len(dataset), dataset.encoded.schema.task)
        changes: dict[str, Any] = {"target_transform": _transforms(dataset)}
        if given.trial_seconds is None:
            changes["folds"] = given.folds  # the plan chooses them
            if task.time_budget and effort == 1:  # of a long one, a part buys generations, not dearer trials
                affordable = task.time_budget / run_seconds(len(dataset), len(Layout(dataset.encoded).levels))
                effort = min(affordable, affordable**0.8)
        elif not dataset.encoded.schema.targets and not given.folds:
            changes["folds"] = min(settings.folds or 1, 3)
        return replace(dataset, settings=settings.model_copy(update=changes), effort=effort)

    def stored(self, dataset: Dataset[Any]) -> Bundle:
        [preset] = (name for name, each in self.presets.items() if each.settings is type(dataset.settings))
        return dataset.to_bundle(preset=preset)

    def settings_type(self, search: Bundle) -> type[Record]:
        return self.presets[search.meta["preset"]].settings

    def space(self, search: Bundle) -> TableSpace:
        if search not in _SPACES:
            _SPACES[search] = TableSpace(Plan(self.dataset(search), self.learners))
        return _SPACES[search]

    def cross_validation(self, search: Bundle) -> Pipeline:
        return Pipeline(self.space(search))

    def with_test_rows(self, search: Bundle, test: Bundle) -> Bundle:
        """The search's data and the test rows together, for a refit."""
        dataset = self.dataset(search).with_test_rows(test)
        if "log" in dataset.settings.target_transform and dataset.answers.min() < 0:
            raise UserError("The search tried the target's logarithm, and a test row's target is negative.")
        return self.stored(dataset)

    def with_effort(self, search: Bundle, effort: float) -> Bundle:
        """The search's data for dearer trials. The folds stay, so every earlier trial still counts."""
        first = search.meta.get("first_effort") or search.meta["effort"]
        return Bundle(
            {**search.meta, "effort": max(effort, search.meta["effort"]), "first_effort": first},
            search.arrays,
        )

    def assess(self, model: EnsembleModel, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        sections: dict[str, Any] = super().assess(model, search, test)
        sections |= {"ensemble": model.member_rows(), "held_rows": model.held_rows}
        sections |= {"features": model.feature_rows(), "holdouts": list(model.holdouts)}
        if model.schema.targets or not len(values := test.arrays["values"][:MOST_FILLED_ROWS].astype(float)):
            return sections
        cells, dataset = HiddenCells(model.encoded, values, search.meta["seed"]), self.dataset(search)
        if cells.truth.size:
            means = np.broadcast_to(column_means(dataset.rows, np.arange(len(dataset))), cells.asked.shape)
            sections["test"] = {"rmse": rmse(cells.answers(model.average(cells.values)), cells.truth)}
            sections["baseline"] = {"rmse": rmse(cells.answers(means), cells.truth)}
        return sections

    def load(self, model: Bundle) -> EnsembleModel:
        return EnsembleModel.from_bundle(model, self.learners)

    def plots(self, findings: Findings) -> Sequence[Topic]:
        from evo_core.families.tabular.plots import architecture_plots, topics

        space = self.space(findings.search)
        return topics(
            findings, space.plan.dataset, lambda: architecture_plots(space, findings.best, findings.model)
        )


def _transforms(dataset: Dataset[PipelineSettings]) -> tuple[TargetTransform, ...]:
    asked = dataset.settings.target_transform
    has_logarithm = dataset.encoded.schema.task == "regression" and dataset.answers.min() >= 0
    if "log" in (asked or ()) and not has_logarithm:
        fix = Fix("learn the target as it is", "model.target_transform", ("none",))
        raise UserError("Only a numeric target without negative values has a logarithm.", fix)
    if asked or not has_logarithm:
        return asked or ("none",)
    weights = dataset.weights_of(np.arange(len(dataset)))
    return ("log", "none") if is_skewed(dataset.answers.T.astype(float), weights) else ("none",)
