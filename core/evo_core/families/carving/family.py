"""The family `carving`: the table pipeline with the learner of that name, on tables, arrays and images.

Workers import this module, so pandas, which only the driver needs, is imported where it is used.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.errors import UserError
from evo_core.families.carving.settings import CarvingData
from evo_core.families.interface import Findings, Prepared, Preset, Selection
from evo_core.families.tabular.family import TabularFamily
from evo_core.families.tabular.pipeline import Pipeline
from evo_core.tabular.settings import CarvingPreset

if TYPE_CHECKING:
    from evo_core.families.carving.model import CarvingModel
    from evo_core.plots import Topic


class CarvingPipeline(Pipeline):
    def assemble(self, selection: Selection, fitted: Sequence[Bundle | None]) -> CarvingModel:
        from evo_core.families.carving.model import CarvingModel

        model = super().assemble(selection, fitted)
        parts = {field.name: getattr(model, field.name) for field in fields(model)}
        return CarvingModel(**parts, image_shape=self.dataset.image_shape)


class CarvingFamily(TabularFamily):
    """Deep networks whose units start as hyperplanes that split off groups of rows."""

    presets: Mapping[str, Preset] = {
        "default": Preset(
            CarvingPreset, {"search": {"population": 12, "generations": 6, "elites": 2}}, CarvingData
        )
    }

    def prepare(self, task: Any, given: object = None) -> Prepared:
        from evo_core.data.inference import describe
        from evo_core.data.preparation import split_keys
        from evo_core.families.carving import preparation as steps
        from evo_core.families.carving.arrays import PARTS, described

        arrays = steps.parted(task, given)
        table, schema, shape = (
            arrays.table,
            arrays.table.schema,
            steps.image_shape_of(arrays, task.data.image_shape),
        )
        training, own, tested = (np.flatnonzero(arrays.parts == part) for part in range(len(PARTS)))
        searched = np.concatenate([steps.sampled(training, split_keys(table, task)[training], task), own])
        if len(own) and (task.model.folds or 1) > 1:
            raise UserError("The file has its own validation part, so leave model.folds out.")
        if np.isnan(table.values[searched, : len(schema.features)]).all():
            raise UserError("Every feature of the training rows is missing.")
        dataset, test = self.split(task, table, searched, tested)
        dataset = replace(
            dataset, values=steps.compact(dataset.values), image_shape=shape, own_validation=len(own)
        )
        test, columns = (
            Bundle({}, {**test.arrays, "values": steps.compact(test.arrays["values"])}),
            describe(schema),
        )
        if shape:
            dataset = replace(
                dataset, encoded=EncodedSchema(schema, steps.pixel_encoder(table, searched)), entity=None
            )
            pixels = f"{schema.features[0].name} to {schema.features[-1].name}"
            columns[: len(schema.features)] = [(pixels, described(shape))]
        notes = list(schema.notes)
        if (task.data.train_rows or 0) > len(training):
            notes.append(
                f"data.train_rows is {task.data.train_rows:,}, but there are only {len(training):,}."
            )
        return Prepared(self.stored(self.settle(dataset, task)), test, columns, notes)

    def cross_validation(self, search: Bundle) -> Pipeline:
        return CarvingPipeline(self.space(search), imputes=False)

    def assess(self, model: Any, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        sections = super().assess(model, search, test)
        for best in model.networks[:1]:
            sections["best_widths"] = {f"layer {k}": width for k, width in enumerate(best.network.widths, 1)}
            sections["best_parameters"] = best.network.size + best.basis.axes.size
        return sections

    def load(self, model: Bundle) -> CarvingModel:
        from evo_core.families.carving.model import CarvingModel

        return CarvingModel.from_bundle(model, self.learners)

    def plots(self, findings: Findings) -> Sequence[Topic]:
        from evo_core.families.carving.plots import topics

        return topics(findings, self.dataset(findings.search))
