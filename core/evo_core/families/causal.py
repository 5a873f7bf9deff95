"""The family `causal`: the table pipeline, or under the preset `paper`, Wiering's own protocol."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.interface import Family, Findings, Model, Prepared, Space, TableTask
from evo_core.families.paper.family import PaperFamily, PaperSettings
from evo_core.families.tabular.family import TabularFamily

if TYPE_CHECKING:
    from evo_core.plots import Topic


class CausalFamily(Family):
    """Models in which any column may be an input, an output or unused."""

    presets = {**TabularFamily.presets, **PaperFamily.presets}  # noqa: RUF012

    def __init__(self) -> None:
        self._pipeline, self._paper = TabularFamily(), PaperFamily()

    def _of(self, bundle: Bundle) -> Any:
        return self._paper if bundle.meta.get("preset") == "paper" else self._pipeline

    def prepare(self, task: TableTask, given: object = None) -> Prepared:
        return (self._paper if isinstance(task.model, PaperSettings) else self._pipeline).prepare(task, given)

    def space(self, search: Bundle) -> Space[Any]:
        space: Space[Any] = self._of(search).space(search)
        return space

    def trainer(self, search: Bundle) -> Any:
        return self._paper.trainer(search)

    def assemble(self, search: Bundle, fitted: Sequence[Bundle]) -> Model:
        return self._paper.assemble(search, fitted)

    def cross_validation(self, search: Bundle) -> Any:
        return self._of(search).cross_validation(search)

    def assess(self, model: Any, search: Bundle, test: Bundle) -> Any:
        return self._of(search).assess(model, search, test)

    def with_test_rows(self, search: Bundle, test: Bundle) -> Any:
        return self._of(search).with_test_rows(search, test)

    def with_effort(self, search: Bundle, effort: float) -> Bundle:
        if self._of(search) is self._paper:
            raise UserError("The preset `paper` has no larger models to go on to. Give it more generations.")
        return self._pipeline.with_effort(search, effort)

    def training_values(self, search: Bundle) -> Any:
        return self._pipeline.training_values(search)

    def load(self, model: Bundle) -> Any:
        return self._of(model).load(model)

    def plots(self, findings: Findings) -> Sequence[Topic]:
        topics: Sequence[Topic] = self._of(findings.search).plots(findings)
        return topics
