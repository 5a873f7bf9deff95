"""The final model of the family `carving`."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evo_core.batches import row_blocks
from evo_core.data.frames import parsed, texts_of
from evo_core.data.texts import Texts
from evo_core.errors import DataWarning, UserError
from evo_core.families.carving.archive import is_archive
from evo_core.families.carving.arrays import is_odd_scale, rows_to_predict
from evo_core.io.settings import ReadOptions
from evo_core.learners.carving.predictor import CarvedNetwork
from evo_core.tabular.ensemble_model import EnsembleModel
from evo_core.threads import one_blas_thread
from evo_core.types import Floats


@dataclass(frozen=True, kw_only=True)
class CarvingModel(EnsembleModel):
    """An ensemble that also reads arrays, and gives its best network's hidden features."""

    image_shape: tuple[int, ...] = ()

    @property
    def networks(self) -> list[CarvedNetwork]:
        """Each carved member's, the best genome's first."""
        return [first for each in self.estimators if isinstance(first := each.predictors[0], CarvedNetwork)]

    def read(self, given: str | NDArray[Any], options: ReadOptions) -> pd.DataFrame:
        if isinstance(given, str) and not is_archive(given):
            return super().read(given, options)
        features, image_shape = self.encoded.schema.features, self.image_shape
        # Pixels go by position. Other columns go by name, and an array's are called x0, x1, ...
        frame = pd.DataFrame(rows_to_predict(given, image_shape)).add_prefix("x")
        return frame.set_axis([column.name for column in features], axis=1) if image_shape else frame

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """The activations of the best network's last hidden layer.

        Returns:
            The columns `h0`, `h1` and so on.
        """
        if not self.networks:
            raise UserError("This model has no carved network to take the features from.")
        best, values, texts = (
            self.networks[0],
            parsed(table, self.schema.features),
            texts_of(table, self.schema),
        )
        self._check_scale(values)
        hidden = np.empty((len(values), best.network.widths[-1]))
        with one_blas_thread():
            for block in row_blocks(len(values), len(self.encoded.owners)):
                rows = self.rows(values[block], texts.only(np.arange(len(values))[block]))
                hidden[block] = best.hidden(rows, len(best.network.widths))
        return pd.DataFrame(hidden, index=table.index).add_prefix("h")

    def average(self, features: Floats, texts: Texts | None = None) -> Floats:
        self._check_scale(features)
        return super().average(features, texts)

    def _check_scale(self, pixels: Floats) -> None:
        if not self.image_shape or np.isnan(pixels).all():
            return
        coding, low, high = self.encoded.encoder.codings[0], np.nanmin(pixels), np.nanmax(pixels)
        if is_odd_scale(float(high - low), coding.scale):
            learned = f"{coding.centres[0]:g} to {coding.centres[0] + coding.scale:g}"
            message = f"These pixels run from {low:g} to {high:g}, but the model learned from {learned}."
            warnings.warn(f"{message} Scale them alike.", DataWarning, stacklevel=2)
