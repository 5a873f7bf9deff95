"""The default preset behind the family interface."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.data.schema import Schema, Table
from evo_core.errors import Fix, UserError
from evo_core.families.causal.deep.cost import Costs, run_seconds
from evo_core.families.causal.deep.dataset import DeepDataset, Features
from evo_core.families.causal.deep.ensemble import DeepValidation
from evo_core.families.causal.deep.genome import TargetTransform
from evo_core.families.causal.deep.model import DeepModel
from evo_core.families.causal.deep.settings import DEFAULT, DeepSettings
from evo_core.families.causal.deep.space import DeepSpace
from evo_core.families.causal.protocol import CausalProtocol
from evo_core.families.causal.shallow.family import ShallowFamily
from evo_core.families.causal.shallow.settings import ShallowSettings
from evo_core.families.interface import Findings, Prepared, TableTask
from evo_core.randomness import stream
from evo_core.tabular.dataset import Dataset
from evo_core.types import Floats, Indices

if TYPE_CHECKING:
    from evo_core.plots import Topic

MOST_UNLABELLED_ROWS = 100_000
LEAST_SKEW = 1.0  # of a target for which its logarithm is tried


class DeepFamily(CausalProtocol):
    """The preset `default`."""

    name, settings, presets = "deep", DeepSettings, {"default": DEFAULT}

    def prepare(self, task: TableTask, given: object = None) -> Prepared:
        if task.data.task == "completion":
            shared = task.model.model_dump(include=set(ShallowSettings.model_fields))
            return ShallowFamily().prepare(replace(task, model=ShallowSettings(**shared)), given)
        return super().prepare(task, given)

    def settle(self, task: TableTask, schema: Schema, keys: Indices) -> DeepSettings:
        settings = DeepSettings.model_validate(task.model)
        return settings.with_defaults(len(keys), schema.task).model_copy(update={"folds": settings.folds})

    def extend(self, dataset: Dataset[Any], task: TableTask, table: Table, searched: Indices) -> DeepDataset:
        features, values = Features(dataset.encoded), table.values[searched]
        targets = np.ascontiguousarray(values[:, len(table.schema.features) :])
        transforms = _transforms(dataset.settings, table.schema, targets)
        unlabelled = values[:0] if table.unlabelled is None else table.unlabelled
        unlabelled = unlabelled[
            stream(task.seed, "unlabelled").permutation(len(unlabelled))[:MOST_UNLABELLED_ROWS]
        ]
        effort = task.effort
        if task.time_budget:  # of a long budget, a part buys more generations and not dearer trials
            affordable = task.time_budget / run_seconds(len(values), len(features.places))
            effort = min(affordable, affordable**0.8) if effort == 1 else effort
        return DeepDataset(
            **vars(
                replace(
                    dataset, settings=dataset.settings.model_copy(update={"target_transform": transforms})
                )
            ),
            extras=features.extras(values),
            targets=targets,
            unlabelled=features.of(features.wide(unlabelled)),
            effort=effort,
        )

    def dataset(self, search: Bundle) -> DeepDataset:
        return DeepDataset.from_bundle(search, DeepSettings)

    def space(self, search: Bundle) -> DeepSpace:
        return DeepSpace(Costs(self.dataset(search)))

    def cross_validation(self, search: Bundle) -> DeepValidation:
        return DeepValidation(Costs(self.dataset(search)))

    def assess(self, model: DeepModel, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        own: dict[str, Any] = {"ensemble": model.members(), "held_rows": model.held_rows}
        return super().assess(model, search, test) | own

    def load(self, model: Bundle) -> DeepModel:
        return DeepModel.from_bundle(model)

    def plots(self, findings: Findings) -> Sequence[Topic]:
        from evo_core.families.causal.deep.plots import architecture_plots
        from evo_core.families.causal.plots import topics

        return topics(findings, self.dataset(findings.search), architecture_plots)


def _transforms(settings: DeepSettings, schema: Schema, targets: Floats) -> tuple[TargetTransform, ...]:
    has_logarithm = schema.task == "regression" and targets.min() >= 0
    if settings.target_transform:
        if "log" in settings.target_transform and not has_logarithm:
            fix = Fix("learn the target as it is", "model.target_transform", ("none",))
            raise UserError("Only a numeric target without negative values has a logarithm.", fix)
        return settings.target_transform
    if not has_logarithm or not np.ptp(targets, axis=0).all():
        return ("none",)
    centred = targets / targets.max(axis=0) - (targets / targets.max(axis=0)).mean(axis=0)
    skew = (centred**3).mean(axis=0) / centred.std(axis=0) ** 3
    return ("log", "none") if skew.max() >= LEAST_SKEW else ("none",)
