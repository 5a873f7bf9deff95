"""The `data:` section of a config."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from evo_core.types import DataSettings, Record

Kind = Literal["numeric", "categorical", "text"]
Clock = Literal["h:m", "m:s"]  # what a time of two parts, such as 12:30, holds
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
Missing = Texts | dict[Text, Texts]


def missing_in(missing: Missing, name: str) -> tuple[str, ...]:
    """The spellings of a missing value that apply to one column."""
    return (*missing.get("*", ()), *missing.get(name, ())) if isinstance(missing, Mapping) else missing


def user_path(typed: str | os.PathLike[str]) -> Path:
    """A path with `~` expanded. Unlike `Path.expanduser`, it leaves a name such as `~$book.xlsx` alone."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111


class ReadOptions(Record):
    """How one file is written. None means that it is worked out from the file."""

    encoding: str = Field(default="utf-8", description="The encoding of a text file.")
    separator: str | None = Field(
        default=None, description="One character, or `tab`, `space`, `comma` or `semicolon`."
    )
    decimal: DecimalMark | None = Field(default=None, description="The decimal mark.")
    header: bool | None = Field(default=None, description="Whether the table's first row names the columns.")
    sheet: Text | None = Field(default=None, description="The name of a workbook's sheet.")
    day_first: bool | None = Field(default=None, description="Whether 01/02/2024 is in February.")
    last_year: int | None = Field(
        default=None, ge=100, le=9999, description="The latest year that a two-digit year stands for."
    )
    missing: Missing = Field(
        default=(),
        description="Further spellings of a missing value: a list for all columns, or a list for each "
        "column by name, where `*` stands for all.",
    )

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

    target: Texts = Field(default=(), description="The column or columns to predict.")
    task: Literal["auto", "classification", "regression", "completion"] = Field(
        default="auto", description="What to learn. `completion` has no target, and fills missing values."
    )
    types: dict[Text, Kind] = Field(
        default_factory=dict, description="A type for each named column, in place of the inferred one."
    )
    drop: Texts = Field(default=(), description="Columns to leave out.")
    weight: Text | None = Field(default=None, description="A column of row weights. It is not a feature.")
    not_missing: Texts = Field(
        default=(), description="Usual spellings of a missing value, such as `N/A`, that are categories here."
    )
    blank: float = Field(
        default=0.0, ge=0, lt=1, description="The share of feature cells to make missing, for experiments."
    )
