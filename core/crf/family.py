"""The multiscale CRF behind the family seam.

Workers import this module and need only NumPy and SciPy, so what the driver alone needs is imported late.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from pydantic import JsonValue

from core.bundle import Bundle
from core.crf import shapes
from core.crf.field import Field
from core.crf.measures import MAXIMISED
from core.crf.problem import Problem
from core.crf.settings import PRESETS, ImageSettings, ImageSplit
from core.crf.space import CrfSpace
from core.crf.trainer import CrfTrainer
from core.errors import UserError
from core.family import Family, Findings, Prepared, Task

if TYPE_CHECKING:
    from pathlib import Path

    from core.crf.model import CrfModel
    from core.pictures import Topic


class CrfFamily(Family):
    presets = PRESETS
    maximised = MAXIMISED

    def prepare(self, task: Task[ImageSettings, ImageSplit], given: object = None) -> Prepared:
        _require_extra()
        from core.crf.preparation import prepare

        return prepare(task, given)

    def source_files(self, data: ImageSettings) -> Sequence[Path]:
        if data.source is None or shapes.is_generated(data.source):
            return []
        from core.crf.folder.listing import read_listing

        return read_listing(data.source, data).files()

    def space(self, search: Bundle) -> CrfSpace:
        return CrfSpace(Problem.from_bundle(search))

    def trainer(self, search: Bundle) -> CrfTrainer:
        return CrfTrainer(Problem.from_bundle(search))

    def assess(self, model: CrfModel, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        from core.crf.assessment import assess

        return assess(model.field, Problem.from_bundle(search), test)

    def load(self, model: Bundle) -> CrfModel:
        _require_extra()
        from core.crf.model import CrfModel

        return CrfModel(Field.from_bundle(model))

    def pictures(self, findings: Findings) -> Sequence[Topic]:
        _require_extra()
        from core.crf.pictures import topics

        return topics(findings)


def _require_extra() -> None:
    for module, package in (("skimage", "scikit-image"), ("PIL", "Pillow")):
        if find_spec(module) is None:
            raise UserError(f"The family `crf` needs {package}: install evo with the extra `images`.")
