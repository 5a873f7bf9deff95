"""What every family's model can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.io.settings import ReadOptions

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import NDArray


class Model(ABC):
    """What a search leaves behind. It needs `predict` and `to_bundle`. Using it starts no Ray."""

    writes_files: ClassVar[bool] = False  # whether `evo predict --out` names a folder for `write_files`
    internal_methods: ClassVar[Collection[str]] = ()  # public methods that `evo.Model` does not expose

    def read(self, given: str | NDArray[Any], options: ReadOptions) -> pd.DataFrame:
        """Return the table that a path or an array stands for: a row for each thing to predict.

        Args:
            given: A path, or an array of rows.
            options: How to read a file.
        """
        import pandas as pd

        from evo_core.io.sources import read_source

        if isinstance(given, str):
            # A model that has its training table's `schema` reads later files as that one was read.
            return read_source(given, options, like=getattr(getattr(self, "schema", None), "dialect", None))
        return pd.DataFrame(given).add_prefix("x")  # as the estimators name an array's columns

    @abstractmethod
    def predict(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a row of predictions for each row.

        Args:
            table: The rows, with their columns named as in training.
        """

    def write_files(self, table: pd.DataFrame, folder: Path) -> pd.DataFrame:
        """Return what `predict` does, and write to files what a table cannot hold.

        Args:
            table: The rows.
            folder: Where the files go.
        """
        return self.predict(table)

    def impute(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a copy of a table with its missing values filled.

        Args:
            table: The rows.
        """
        raise UserError("This model cannot fill missing values. That takes a run of the family `causal`.")

    def best(self) -> Self:
        """Return the best single base estimator, if this is an ensemble."""
        return self

    @abstractmethod
    def to_bundle(self) -> Bundle:
        """Return all that `Family.load` needs to make this model again."""
