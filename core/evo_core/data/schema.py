"""What a table's columns mean. A schema is stored with every model, so its fields are a file format."""

from dataclasses import dataclass, field
from typing import Literal

from evo_core.data.settings import Kind
from evo_core.types import Floats, Indices, Record

Task = Literal["classification", "regression", "completion"]


class Column(Record):
    name: str
    kind: Kind
    categories: tuple[str, ...] = ()  # as spelt in the data; numbers by value, then text
    date_format: str | None = None  # set for dates, whose values are days since 1970 in UTC
    unit: str = ""  # written beside the numbers, such as "$" or "kg"
    missing: tuple[str, ...] = ()  # the user's own spellings of an unknown cell
    headerless_positions: tuple[tuple[int, int], ...] = ()  # (a file's width, this column's index in it)


class Schema(Record):
    features: tuple[Column, ...]
    targets: tuple[Column, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.features + self.targets

    @property
    def task(self) -> Task:
        if not self.targets:
            return "completion"
        return "classification" if self.targets[0].kind == "categorical" else "regression"


@dataclass(frozen=True)
class Table:
    schema: Schema
    values: Floats  # (rows, features + targets); NaN is unknown, and a category is its index
    rows: Indices  # (rows,) each row's position in the frame that it came from
    aside: dict[str, Indices] = field(default_factory=dict)  # (rows,) dense ranks of groups or times
