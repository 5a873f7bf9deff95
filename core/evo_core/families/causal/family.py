"""Causal networks behind the family seam.

Workers import this module, so pandas, which only the driver needs, is imported where it is used.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.families.causal.completion import CompletionTrainer
from evo_core.families.causal.crossval import CrossValidator
from evo_core.families.causal.dataset import open_dataset
from evo_core.families.causal.holdout import HoldoutTrainer
from evo_core.families.causal.rich_space import RichSpace
from evo_core.families.causal.settings import PRESETS, PaperSettings
from evo_core.families.causal.space import paper_space
from evo_core.families.interface import Family, Findings, Prepared, Space, TableTask, Trainer

if TYPE_CHECKING:
    from evo_core.families.causal.model import CausalModel
    from evo_core.plots import Topic


class CausalFamily(Family):
    presets = PRESETS

    def prepare(self, task: TableTask, given: object = None) -> Prepared:
        from evo_core.families.causal.preparation import prepare

        return prepare(task, given)

    def space(self, search: Bundle) -> Space[Any]:
        problem = open_dataset(search)
        return paper_space(problem) if isinstance(problem.settings, PaperSettings) else RichSpace(problem)

    def trainer(self, search: Bundle) -> Trainer[Any]:
        problem = open_dataset(search)
        if isinstance(problem.settings, PaperSettings):
            return HoldoutTrainer(problem)
        return CrossValidator(problem) if problem.units.schema.targets else CompletionTrainer(problem)

    def assemble(self, search: Bundle, fitted: Sequence[Bundle]) -> CausalModel:
        from evo_core.families.causal.assembly import assemble

        return assemble(open_dataset(search), fitted)

    def assess(self, model: CausalModel, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        from evo_core.families.causal.assessment import assess

        return assess(model, search.arrays["rows"], test.arrays["values"])

    def load(self, model: Bundle) -> CausalModel:
        from evo_core.families.causal.model import CausalModel

        return CausalModel.from_bundle(model)

    def pictures(self, findings: Findings) -> Sequence[Topic]:
        from evo_core.families.causal.plots import topics

        return topics(findings)
