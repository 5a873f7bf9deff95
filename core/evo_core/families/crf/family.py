"""The multiscale CRF behind the family seam.

Workers import this module and need only NumPy and SciPy, so what the driver alone needs is imported late.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.crf import shapes
from evo_core.families.crf.dataset import Dataset
from evo_core.families.crf.field import Field
from evo_core.families.crf.measures import MAXIMISED
from evo_core.families.crf.settings import PRESETS, ImageSettings, ImageSplit
from evo_core.families.crf.space import CrfSpace
from evo_core.families.crf.trainer import CrfTrainer
from evo_core.families.interface import Family, Findings, Prepared, Task

if TYPE_CHECKING:
    from pathlib import Path

    from evo_core.families.crf.model import CrfModel
    from evo_core.plots import Topic


class CrfFamily(Family):
    presets = PRESETS
    maximised = MAXIMISED

    def prepare(self, task: Task[ImageSettings, ImageSplit], given: object = None) -> Prepared:
        _require_extra()
        from evo_core.families.crf.preparation import prepare

        return prepare(task, given)

    def source_files(self, data: ImageSettings) -> Sequence[Path]:
        if data.source is None or shapes.is_generated(data.source):
            return []
        from evo_core.families.crf.folder.listing import read_listing

        return read_listing(data.source, data).files()

    def space(self, search: Bundle) -> CrfSpace:
        return CrfSpace(Dataset.from_bundle(search))

    def trainer(self, search: Bundle) -> CrfTrainer:
        return CrfTrainer(Dataset.from_bundle(search))

    def assess(self, model: CrfModel, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        from evo_core.families.crf.assessment import assess

        return assess(model.field, Dataset.from_bundle(search), test)

    def load(self, model: Bundle) -> CrfModel:
        _require_extra()
        from evo_core.families.crf.model import CrfModel

        return CrfModel(Field.from_bundle(model))

    def pictures(self, findings: Findings) -> Sequence[Topic]:
        _require_extra()
        from evo_core.families.crf.plots import topics

        return topics(findings)


def _require_extra() -> None:
    for module, package in (("skimage", "scikit-image"), ("PIL", "Pillow")):
        if find_spec(module) is None:
            raise UserError(f"The family `crf` needs {package}: install evo with the extra `images`.")
