"""Carved networks behind the family seam.

Workers import this module, so pandas, which only the driver needs, is imported where it is used.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import JsonValue

from core.bundle import Bundle
from core.carving.problem import Problem
from core.carving.settings import PRESETS, CarvingTask
from core.carving.space import CarvingSpace
from core.carving.trainer import CarvingTrainer
from core.family import Family, Findings, Prepared

if TYPE_CHECKING:
    from core.carving.model import CarvingModel
    from core.pictures import Topic


class CarvingFamily(Family):
    presets = PRESETS

    def prepare(self, task: CarvingTask, given: object = None) -> Prepared:
        from core.carving.preparation import prepare

        return prepare(task, given)

    def space(self, search: Bundle) -> CarvingSpace:
        return CarvingSpace(Problem.from_bundle(search))

    def trainer(self, search: Bundle) -> CarvingTrainer:
        return CarvingTrainer(Problem.from_bundle(search))

    def assemble(self, search: Bundle, fitted: Sequence[Bundle]) -> CarvingModel:
        from core.carving.model import CarvingModel

        return CarvingModel.assemble(Problem.from_bundle(search), fitted)

    def assess(self, model: CarvingModel, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        from core.carving.assessment import assess

        return assess(model, Problem.from_bundle(search), test.arrays["values"].astype(float))

    def load(self, model: Bundle) -> CarvingModel:
        from core.carving.model import CarvingModel

        return CarvingModel.from_bundle(model)

    def pictures(self, findings: Findings) -> Sequence[Topic]:
        from core.carving.pictures import topics

        return topics(findings)
