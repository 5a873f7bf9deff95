"""Models of interventions behind the family seam.

Workers import this module, so pandas, which only the driver needs, is imported where it is used.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import JsonValue

from core.bundle import Bundle
from core.family import Family, Findings, Prepared
from core.interventions.assessment import assess
from core.interventions.problem import Problem
from core.interventions.rows import Rows
from core.interventions.settings import PRESETS, InterventionsTask
from core.interventions.space import InterventionsSpace
from core.interventions.trainer import InterventionsTrainer

if TYPE_CHECKING:
    from core.interventions.model import InterventionsModel
    from core.pictures import Topic


class InterventionsFamily(Family):
    presets = PRESETS

    def prepare(self, task: InterventionsTask, given: object = None) -> Prepared:
        from core.interventions.preparation import prepare

        return prepare(task, given)

    def space(self, search: Bundle) -> InterventionsSpace:
        return InterventionsSpace(Problem.from_bundle(search).settings)

    def trainer(self, search: Bundle) -> InterventionsTrainer:
        return InterventionsTrainer(Problem.from_bundle(search))

    def assemble(self, search: Bundle, fitted: Sequence[Bundle]) -> InterventionsModel:
        from core.interventions.model import InterventionsModel

        return InterventionsModel.assemble(Problem.from_bundle(search), fitted)

    def assess(self, model: InterventionsModel, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        return assess(model.ensemble, Rows.from_arrays(search.arrays), Rows.from_arrays(test.arrays))

    def load(self, model: Bundle) -> InterventionsModel:
        from core.interventions.model import InterventionsModel

        return InterventionsModel.from_bundle(model)

    def pictures(self, findings: Findings) -> Sequence[Topic]:
        from core.interventions.pictures import topics

        return topics(findings)
