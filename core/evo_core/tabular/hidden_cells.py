"""How a table without a target is scored: each known cell is hidden once, a fifth at a time, and filled."""

import numpy as np

from evo_core.data.encoded_schema import EncodedSchema
from evo_core.randomness import stream
from evo_core.types import Floats

TURNS = 5


class HiddenCells:
    def __init__(self, encoded: EncodedSchema, values: Floats, seed: int) -> None:
        columns = np.tile(np.arange(values.shape[1]), (len(values), 1))
        is_hidden = (
            stream(seed, "hidden cells").permuted(columns, axis=1) % TURNS == np.arange(TURNS)[:, None, None]
        )
        units = encoded.encoder.encode(values)
        self.asked = (is_hidden[:, :, encoded.owners] & ~np.isnan(units)).reshape(-1, units.shape[1])
        self.values = np.where(is_hidden, np.nan, values).reshape(-1, values.shape[1])  # the rows to fill
        self.truth = self.answers(np.tile(units, (TURNS, 1)))

    def answers(self, filled: Floats) -> Floats:
        """Of the filled rows' units, the hidden ones: (1, cells)."""
        return np.asarray(filled[self.asked][None], float)
