"""A model that also fills in missing values.

Workers import this module, so pandas, which only the driver needs, is imported where it is used.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

from evo_core.errors import UserError
from evo_core.learners.shallow.draws import draw_completions
from evo_core.tabular.model import Estimator, TableModel
from evo_core.types import Floats

if TYPE_CHECKING:
    import pandas as pd

LEAST_DRAWN_ROWS = 20


class ImputingModel(TableModel[Estimator]):
    """An ensemble that can also fill in missing values."""

    def impute(self, table: pd.DataFrame) -> pd.DataFrame:
        """Fill in missing values.

        Returns:
            A copy, in which the known cells are unchanged.
        """
        return self.filled(table, self.complete_values)

    def impute_multiple(self, table: pd.DataFrame, draws: int = 5, seed: int = 0) -> list[pd.DataFrame]:
        """Draw several plausible completions of a table, for an analysis that is pooled by Rubin's rules.

        The networks that draw are trained on this table, so give all its rows, and the analysis's outcome.

        Returns:
            Copies of `table`, in which each missing cell has a value that its column holds elsewhere.
        """
        from evo_core.data.frames import filled_frames

        if draws < 1:
            raise UserError(f"There must be at least one draw, not {draws}.")
        if len(table) < LEAST_DRAWN_ROWS:
            raise UserError(
                f"Multiple imputation learns from the table itself, which needs {LEAST_DRAWN_ROWS} rows."
            )
        return filled_frames(
            self.schema, table, lambda rows: draw_completions(self.schema, rows, draws, seed)
        )

    @abstractmethod
    def complete_values(self, values: Floats) -> Floats:
        """Like `impute`, on parsed rows."""
