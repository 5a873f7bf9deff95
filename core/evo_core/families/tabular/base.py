"""What the families of tables share: preparing a table, and measuring a model on its test rows.

Workers import this module, so pandas, which only the driver needs, is imported where it is used.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.encoding import Encoder
from evo_core.data.schema import Table
from evo_core.errors import UserError
from evo_core.families.interface import Family, Prepared, TableTask
from evo_core.randomness import stream
from evo_core.tabular.assessment import assess
from evo_core.tabular.dataset import Dataset, bundle_test_rows
from evo_core.types import Floats, Indices, Record

MOST_UNLABELLED_ROWS = 100_000


class FamilyOfTables(Family):
    """A family whose search gets a `Dataset`."""

    @abstractmethod
    def settings_type(self, search: Bundle) -> type[Record]:
        """The class of a stored dataset's settings."""

    def settle(self, dataset: Dataset[Any], task: TableTask) -> Dataset[Any]:
        """Fill in the settings that depend on the table, and refuse a table that does not suit."""
        return dataset

    def learn_encoder(self, task: TableTask, table: Table, searched: Indices, keys: Indices) -> Encoder:
        """Choose how columns become units."""
        return Encoder.learn(table.schema, table.values, searched, "robust", table.weights)

    def prepare(self, task: TableTask, given: object = None) -> Prepared:
        from evo_core.data.inference import describe
        from evo_core.data.preparation import split_table

        table, parts = split_table(task, given)
        dataset, test = self.split(task, table, parts.train, parts.validation)
        return Prepared(
            self.stored(self.settle(dataset, task)), test, describe(table.schema), table.schema.notes
        )

    def split(
        self, task: TableTask, table: Table, searched: Indices, tested: Indices
    ) -> tuple[Dataset[Any], Bundle]:
        """The dataset of some rows, not yet settled, and the test rows."""
        from evo_core.data.preparation import split_keys, too_few
        from evo_core.io.limits import check_coded_size

        keys = split_keys(table, task)
        if (task.split.group or task.split.time) and not np.ptp(keys[searched]):
            raise UserError(too_few(task))
        encoded = EncodedSchema(table.schema, self.learn_encoder(task, table, searched, keys[searched]))
        check_coded_size(len(searched), len(encoded.owners))
        dataset = Dataset(
            settings=task.model,
            split=task.split,
            seed=task.seed,
            encoded=encoded,
            values=table.values[searched],
            keys=keys[searched],
            texts=table.texts.only(searched),
            entity=table.entity,
            moment=table.moment,
        )
        dataset.decision_settings.check_classes(table.schema)
        if table.weights is not None:
            dataset = replace(dataset, row_weights=table.weights[searched], weight_column=task.data.weight)
        if table.unlabelled is not None:
            some = stream(task.seed, "unlabelled").permutation(len(table.unlabelled))[:MOST_UNLABELLED_ROWS]
            dataset = replace(dataset, unlabelled=table.unlabelled[some])
        return dataset, bundle_test_rows(table, tested, keys)

    def stored(self, dataset: Dataset[Any]) -> Bundle:
        return dataset.to_bundle()

    def dataset(self, search: Bundle) -> Dataset[Any]:
        return Dataset.from_bundle(search, self.settings_type(search))

    def assess(self, model: Any, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        return assess(model, self.dataset(search), test)

    def training_values(self, search: Bundle) -> Floats:
        """The parsed rows of a search: (rows, features + targets)."""
        return np.asarray(search.arrays["values"], float)
