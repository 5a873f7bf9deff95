"""Names for the arrays and records that every package passes around."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

Floats = NDArray[np.floating]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


class Record(BaseModel):
    """An immutable value that refuses unknown keys, so that a misspelt setting is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")


class DataSettings(Record):
    """What every family's `data` section has."""

    source: str | None = Field(None, description="The path of the data, or a name such as `sklearn:iris`.")
