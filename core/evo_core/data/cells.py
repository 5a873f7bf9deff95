"""One column's cells as text, whichever container they came in."""

import datetime
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from evo_core.data.settings import Missing, ReadOptions, missing_in
from evo_core.errors import quoted
from evo_core.types import Indices, Mask

BLANKS = frozenset({"", "?"})
SHEET_ERRORS = frozenset({"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"})
# `None` and `-` are left out on purpose: they are often real categories.
MARKERS = BLANKS | SHEET_ERRORS | {"NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "\\N"}


class Origin(ReadOptions):
    """What a reader learned about a file. It travels in the frame's `attrs`, as the cells stay as spelt."""

    headerless: bool = False
    untyped: bool = False  # the format has only text, so a label such as `1` may stand for a number
    workbook: bool = False
    decimal_is_sure: bool = False  # the user or the format gave it, and not the look of the numbers
    weight: str | None = None  # the column that holds the format's own row weights
    levels: tuple[tuple[str, str], ...] = ()  # (column, a declared category that looks like a missing value)
    notes: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()  # known to named sources only

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Origin":
        """What is known of a frame's file; the defaults if it has none.

        Args:
            frame: Any frame.
        """
        return cls.model_validate(frame.attrs.get("evo", {}))

    def stamp(self, frame: pd.DataFrame, **changes: object) -> pd.DataFrame:
        """Attach this to a frame, and return the frame.

        Args:
            frame: The cells that were read.
            **changes: Fields to set first.
        """
        frame.attrs["evo"] = self.model_copy(update=changes).model_dump(mode="json", exclude_defaults=True)
        return frame


def spell(cell: object) -> str:
    """A typed cell as a clean CSV file would hold it."""
    if isinstance(cell, float | np.floating):
        return str(cell).removesuffix(".0")
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(sep=" ").removesuffix(" 00:00:00")
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return str(cell)


@dataclass(frozen=True)
class Cells:
    """Text is examined once per distinct cell, in `texts`; `codes` spreads the outcome over the rows."""

    name: str
    series: pd.Series  # indexed by each row's position in the whole table
    origin: Origin
    missing: tuple[str, ...] = ()

    @cached_property
    def _factorized(self) -> tuple[Indices, pd.Series]:
        series = self.series
        if series.dtype == object and pd.api.types.infer_dtype(series) != "string":
            series = series.map(spell, na_action="ignore")  # lists have no hash, and True == 1
        codes, distinct = pd.factorize(series)
        if not isinstance(distinct.dtype, pd.StringDtype):
            distinct = pd.Index([spell(cell) for cell in distinct.array], dtype=str)
        texts = pd.concat([pd.Series(distinct, dtype=str), pd.Series([""], dtype=str)], ignore_index=True)
        return np.where(codes < 0, len(distinct), codes), texts.str.strip()

    @property
    def codes(self) -> Indices:  # (rows,)
        return self._factorized[0]

    @property
    def texts(self) -> pd.Series:  # (distinct,)
        return self._factorized[1]

    @cached_property
    def counts(self) -> Indices:  # (distinct,)
        return np.bincount(self.codes, minlength=len(self.texts))

    @cached_property
    def marked(self) -> Mask:  # (distinct,)
        """Which texts stand for an unknown cell."""
        return self.texts.isin([*MARKERS, *self.missing]).to_numpy()

    def point_at(self, rows: Mask) -> str:
        """Words for the first of some cells, to start an error message with."""
        row = int(rows.argmax())
        text = quoted(self.texts.iloc[self.codes[row]])
        return f"Row {self.series.index[row] + 1} of column {self.name!r} holds {text}"


def cells_at(frame: pd.DataFrame, position: int, name: str, origin: Origin, missing: Missing = ()) -> Cells:
    series = frame.iloc[:, position].reset_index(drop=True)
    if isinstance(series.dtype, pd.SparseDtype):
        series = pd.Series(series.to_numpy())
    series = series.infer_objects() if series.dtype == object else series
    return Cells(name, series, origin, missing_in(missing, name))


def matches(texts: pd.Series, pattern: str) -> Mask:
    return texts.str.fullmatch(f"(?:{pattern})").to_numpy(dtype=bool)
