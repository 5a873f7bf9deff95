"""The `data:` section of a config."""

import io
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from evo_core.types import DataSettings, Record

Kind = Literal["numeric", "categorical"]
DecimalMark = Literal[".", ","]

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _as_text(value: object) -> object:
    """YAML reads a column called 2024 as a number."""
    return str(value) if isinstance(value, int | float) else value


def _as_several(value: object) -> object:
    if value is None:
        return ()
    return (value,) if isinstance(value, str | int | float) else value


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_as_several)]


class ReadOptions(Record):
    """How one file is written. None means that it is worked out from the file."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: DecimalMark | None = None
    header: bool | None = None
    sheet: Text | None = None
    day_first: bool | None = None  # whether 01/02/2024 is in February
    missing: Texts = ()  # further spellings of an unknown cell

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not a text encoding; try utf-8, cp1252 or utf-16") from None
        return encoding

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator is None:
            return None
        separator = _SEPARATOR_NAMES.get(separator, separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise ValueError("give one character, or tab, space, comma or semicolon")
        return separator


class TableSettings(DataSettings, ReadOptions):
    """Which table to learn from, and what its columns mean."""

    target: Texts = ()
    task: Literal["auto", "classification", "regression", "completion"] = "auto"
    types: dict[Text, Kind] = Field(default_factory=dict)
    drop: Texts = ()
    not_missing: Texts = ()  # usual spellings of an unknown cell that are categories here
    blank: float = Field(default=0.0, ge=0, lt=1)  # share of feature cells to make unknown
