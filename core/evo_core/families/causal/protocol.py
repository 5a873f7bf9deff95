"""What the protocols of the causal family share: the preparation of a table, and a model that imputes.

Workers import this module, so pandas, which only the driver needs, is imported where it is used.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.encoding import Encoder
from evo_core.data.schema import Schema, Table
from evo_core.errors import UserError
from evo_core.families.causal.networks import Networks
from evo_core.families.causal.roles import CausalSettings
from evo_core.families.interface import Family, Findings, Prepared, TableTask
from evo_core.tabular.assessment import assess
from evo_core.tabular.dataset import Dataset, bundle_test_rows
from evo_core.tabular.model import Estimator, TableModel
from evo_core.types import Floats, Indices

if TYPE_CHECKING:
    import pandas as pd

    from evo_core.plots import Topic

LEAST_DRAWN_ROWS = 20


class CausalModel(TableModel[Estimator]):
    """An ensemble that can also fill in missing values."""

    def impute(self, table: pd.DataFrame) -> pd.DataFrame:
        """Fill in missing values.

        Returns:
            A copy, in which the known cells are unchanged.
        """
        from evo_core.data.frames import filled_frame

        return filled_frame(self.schema, table, self.complete_values)

    def impute_multiple(self, table: pd.DataFrame, draws: int = 5, seed: int = 0) -> list[pd.DataFrame]:
        """Draw several plausible completions of a table, for an analysis that is pooled by Rubin's rules.

        The networks that draw are trained on this table, so give all its rows, and the analysis's outcome.

        Returns:
            Copies of `table`, in which each missing cell has a value that its column holds elsewhere.
        """
        from evo_core.data.frames import filled_frames
        from evo_core.families.causal.shallow.draws import draw_completions

        if draws < 1:
            raise UserError(f"There must be at least one draw, not {draws}.")
        if len(table) < LEAST_DRAWN_ROWS:
            raise UserError(
                f"Multiple imputation learns from the table itself, which needs {LEAST_DRAWN_ROWS} rows."
            )
        return filled_frames(
            self.schema, table, lambda rows: draw_completions(self.schema, rows, draws, seed)
        )

    def complete_values(self, values: Floats) -> Floats:
        """Like `impute`, on parsed rows."""
        decode = self.encoded.encoder.decode
        return self.in_blocks(lambda rows: decode(self.complete(rows)), values, values.shape[1])

    @abstractmethod
    def complete(self, rows: Floats) -> Floats:
        """Like `impute`, on encoded rows."""


class StackedModel(CausalModel[Estimator]):
    """An ensemble of networks with one hidden layer."""

    @abstractmethod
    def best_network(self) -> tuple[Networks, Indices]:
        """A stack that begins with the network for a report to draw, and the column of each of its units."""


class CausalProtocol(Family):
    """One way to search, train and blend causal networks. `CausalFamily` picks among them."""

    name: ClassVar[str]  # stored with the dataset
    settings: ClassVar[type[CausalSettings]]

    @abstractmethod
    def settle(self, task: TableTask, schema: Schema, keys: Indices) -> CausalSettings:
        """Fill in the settings that depend on the table, and refuse a table that does not suit."""

    def learn_encoder(self, task: TableTask, schema: Schema, values: Floats, keys: Indices) -> Encoder:
        """Choose how columns become units."""
        return Encoder.learn(schema, values, np.arange(len(values)), "robust")

    def extend(self, dataset: Dataset[Any], task: TableTask, table: Table, searched: Indices) -> Dataset[Any]:
        """Add whatever else the protocol's workers need."""
        return dataset

    def prepare(self, task: TableTask, given: object = None) -> Prepared:
        from evo_core.data.inference import describe
        from evo_core.data.preparation import split_keys, split_table, too_few
        from evo_core.io.limits import check_coded_size

        table, parts = split_table(task, given)
        all_keys = split_keys(table, task)
        schema, values, keys = table.schema, table.values[parts.train], all_keys[parts.train]
        if (task.split.group or task.split.time) and keys.min() == keys.max():
            raise UserError(too_few(task))
        settings = self.settle(task, schema, keys)
        encoded = EncodedSchema(schema, self.learn_encoder(task, schema, values, keys))
        check_coded_size(len(values), len(encoded.owners))
        dataset = Dataset(settings, task.split, task.seed, encoded, encoded.encoder.encode(values), keys)
        dataset = self.extend(
            dataset.weighted(table, parts.train, task.data.weight), task, table, parts.train
        )
        test = bundle_test_rows(table, parts.validation, all_keys)
        return Prepared(dataset.to_bundle(protocol=self.name), test, describe(schema), schema.notes)

    def dataset(self, search: Bundle) -> Dataset[Any]:
        """Open the dataset of a search."""
        return Dataset.from_bundle(search, self.settings)

    def assess(self, model: Any, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        return assess(model, self.dataset(search), test)

    def with_test_rows(self, search: Bundle, test: Bundle) -> Bundle:
        """The search's data and the test rows together, for a refit."""
        return self.dataset(search).with_test_rows(test).to_bundle(protocol=self.name)

    def plots(self, findings: Findings) -> Sequence[Topic]:
        from evo_core.families.causal.plots import network_plots, topics

        return topics(findings, self.dataset(findings.search), network_plots)
