"""A finished run's model. Using it starts no Ray."""

import os
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import evo_core.families.interface
from evo.storage.run_folder import RunFolder
from evo.storage.store import Location, open_store
from evo_core.data.settings import ReadOptions
from evo_core.errors import UserError

Table = pd.DataFrame | NDArray[Any] | Location


class Model:
    """Get one from `load_model`. A table is a DataFrame or the path of a file; columns match by name."""

    def __init__(self, model: evo_core.families.interface.Model) -> None:
        self._model = model

    def predict(self, table: Table) -> pd.DataFrame:
        """A row per row of `table`: a column per target, then `p_<class>` for each class."""
        return self._model.predict(self._read(table))

    def impute(self, table: Table) -> pd.DataFrame:
        """A copy of `table` with its unknown cells filled. It may lack the target columns."""
        return self._model.impute(self._read(table))

    def best(self) -> "Model":
        """The best single network in place of the ensemble."""
        return Model(self._model.best())

    def log_prob(self, table: Table) -> pd.Series:
        """Interventions: the log-probability of each row's measurements, given its actions."""
        return cast(pd.Series, self._method("log_prob", "interventions")(self._read(table)))

    def sample(self, actions: Table, n: int = 1, *, seed: int = 0) -> pd.DataFrame:
        """Interventions: `n` rows of measurements for each row of `actions`."""
        return cast(pd.DataFrame, self._method("sample", "interventions")(self._read(actions), n, seed))

    def edge_probabilities(self) -> pd.DataFrame:
        """Interventions: the probability of an arrow from each row's name to each column's."""
        return cast(pd.DataFrame, self._method("edge_probabilities", "interventions")())

    def transform(self, table: Table) -> pd.DataFrame:
        """Carving: the last hidden layer's activations, a row per row of `table`."""
        return cast(pd.DataFrame, self._method("transform", "carving")(self._read(table)))

    def masks(self, images: Table) -> list[NDArray[np.uint8]]:
        """CRF: for each image, the class id of each of its pixels."""
        return cast(list[NDArray[np.uint8]], self._method("masks", "crf")(self._read(images)))

    def _read(self, given: Table) -> pd.DataFrame:
        if isinstance(given, pd.DataFrame):
            return given
        return self._model.read(given if isinstance(given, np.ndarray) else os.fspath(given), ReadOptions())

    def _method(self, name: str, family: str) -> Any:
        if not hasattr(self._model, name):
            raise UserError(f"This model has no `{name}`. That takes a run of the family `{family}`.")
        return getattr(self._model, name)


def load_model(folder: Location) -> Model:
    return Model(RunFolder(open_store(folder)).model())
