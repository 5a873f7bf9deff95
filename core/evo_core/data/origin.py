"""What a reader learned about a file. It travels in the frame's `attrs`, as the cells stay as spelt."""

import pandas as pd

from evo_core.data.settings import DecimalMark
from evo_core.types import Record


class Origin(Record):
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    missing: tuple[str, ...] = ()
    headerless: bool = False
    notes: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()  # known to named sources only

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Origin":
        return cls.model_validate(frame.attrs.get("evo", {}))

    def stamp(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame.attrs["evo"] = self.model_dump(mode="json")
        return frame
