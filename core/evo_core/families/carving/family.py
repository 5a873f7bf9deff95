"""The family `carving`.

Workers import this module, so pandas, which only the driver needs, is imported where it is used.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.families.carving.dataset import CarvingDataset
from evo_core.families.carving.settings import PRESETS, CarvingTask
from evo_core.families.carving.space import CarvingSpace
from evo_core.families.carving.trainer import CarvingTrainer
from evo_core.families.interface import Family, Findings, Prepared
from evo_core.tabular.metrics import MAXIMISED

if TYPE_CHECKING:
    from evo_core.families.carving.model import CarvingModel
    from evo_core.plots import Topic


class CarvingFamily(Family):
    """Deep networks whose units start as hyperplanes that split off groups of rows."""

    presets, maximised = PRESETS, MAXIMISED

    def prepare(self, task: CarvingTask, given: object = None) -> Prepared:
        from evo_core.families.carving.preparation import prepare

        return prepare(task, given)

    def space(self, search: Bundle) -> CarvingSpace:
        return CarvingSpace(CarvingDataset.open(search))

    def trainer(self, search: Bundle) -> CarvingTrainer:
        return CarvingTrainer(CarvingDataset.open(search))

    def assemble(self, search: Bundle, fitted: Sequence[Bundle]) -> CarvingModel:
        from evo_core.families.carving.model import CarvingModel

        return CarvingModel.assemble(CarvingDataset.open(search), fitted)

    def assess(self, model: CarvingModel, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        from evo_core.families.carving.model import assess

        return assess(model, CarvingDataset.open(search), test)

    def with_test_rows(self, search: Bundle, test: Bundle) -> Bundle:
        """The search's data and the test rows together, for a refit."""
        return CarvingDataset.open(search).with_test_rows(test).to_bundle()

    def load(self, model: Bundle) -> CarvingModel:
        from evo_core.families.carving.model import CarvingModel

        return CarvingModel.from_bundle(model)

    def plots(self, findings: Findings) -> Sequence[Topic]:
        from evo_core.families.carving.plots import topics

        return topics(findings)
