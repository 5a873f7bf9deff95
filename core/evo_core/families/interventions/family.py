"""Models of interventions behind the family seam.

Workers import this module, so pandas, which only the driver needs, is imported where it is used.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.families.interface import Family, Findings, Prepared
from evo_core.families.interventions.assessment import assess
from evo_core.families.interventions.dataset import Dataset
from evo_core.families.interventions.rows import Rows
from evo_core.families.interventions.settings import PRESETS, InterventionsTask
from evo_core.families.interventions.space import InterventionsSpace
from evo_core.families.interventions.trainer import InterventionsTrainer

if TYPE_CHECKING:
    from evo_core.families.interventions.model import InterventionsModel
    from evo_core.plots import Topic


class InterventionsFamily(Family):
    presets = PRESETS

    def prepare(self, task: InterventionsTask, given: object = None) -> Prepared:
        from evo_core.families.interventions.preparation import prepare

        return prepare(task, given)

    def space(self, search: Bundle) -> InterventionsSpace:
        return InterventionsSpace(Dataset.from_bundle(search).settings)

    def trainer(self, search: Bundle) -> InterventionsTrainer:
        return InterventionsTrainer(Dataset.from_bundle(search))

    def assemble(self, search: Bundle, fitted: Sequence[Bundle]) -> InterventionsModel:
        from evo_core.families.interventions.model import InterventionsModel

        return InterventionsModel.assemble(Dataset.from_bundle(search), fitted)

    def assess(self, model: InterventionsModel, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        return assess(model.ensemble, Rows.from_arrays(search.arrays), Rows.from_arrays(test.arrays))

    def load(self, model: Bundle) -> InterventionsModel:
        from evo_core.families.interventions.model import InterventionsModel

        return InterventionsModel.from_bundle(model)

    def pictures(self, findings: Findings) -> Sequence[Topic]:
        from evo_core.families.interventions.plots import topics

        return topics(findings)
