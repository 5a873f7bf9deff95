"""Causal networks behind the family seam.

Workers import this module, so pandas, which only the driver needs, is imported where it is used.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue

from core.bundle import Bundle
from core.causal.completion import CompletionTrainer
from core.causal.crossval import CrossValidator
from core.causal.holdout import HoldoutTrainer
from core.causal.problem import open_problem
from core.causal.rich_space import RichSpace
from core.causal.settings import PRESETS, PaperSettings
from core.causal.space import paper_space
from core.family import Family, Findings, Prepared, Space, TableTask, Trainer

if TYPE_CHECKING:
    from core.causal.model import CausalModel
    from core.pictures import Topic


class CausalFamily(Family):
    presets = PRESETS

    def prepare(self, task: TableTask, given: object = None) -> Prepared:
        from core.causal.preparation import prepare

        return prepare(task, given)

    def space(self, search: Bundle) -> Space[Any]:
        problem = open_problem(search)
        return paper_space(problem) if isinstance(problem.settings, PaperSettings) else RichSpace(problem)

    def trainer(self, search: Bundle) -> Trainer[Any]:
        problem = open_problem(search)
        if isinstance(problem.settings, PaperSettings):
            return HoldoutTrainer(problem)
        return CrossValidator(problem) if problem.units.schema.targets else CompletionTrainer(problem)

    def assemble(self, search: Bundle, fitted: Sequence[Bundle]) -> CausalModel:
        from core.causal.assembly import assemble

        return assemble(open_problem(search), fitted)

    def assess(self, model: CausalModel, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        from core.causal.assessment import assess

        return assess(model, search.arrays["rows"], test.arrays["values"])

    def load(self, model: Bundle) -> CausalModel:
        from core.causal.model import CausalModel

        return CausalModel.from_bundle(model)

    def pictures(self, findings: Findings) -> Sequence[Topic]:
        from core.causal.pictures import topics

        return topics(findings)
