"""What is stored of a scikit-learn estimator: neither a pickle nor a row, but how to fit it again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.model import Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Recipe(Model):
    """A model that lacks its training rows. `given` takes its run's `search.npz`, and makes it whole."""

    stored: Bundle
    given: Callable[[Bundle], Model]

    def predict(self, table: pd.DataFrame) -> pd.DataFrame:
        raise UserError(
            "A scikit-learn estimator is fitted again from its run's data, which a model file does not hold. "
            "Name the run's folder instead, or run the method with `keep_rows: true`."
        )

    def to_bundle(self) -> Bundle:
        return self.stored
