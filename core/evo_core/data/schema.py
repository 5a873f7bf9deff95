"""What a table's columns mean. A schema is stored with every model, so its fields are a file format."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from evo_core.data.texts import Texts
from evo_core.io.settings import Clock, DecimalMark, Kind, ReadOptions
from evo_core.types import Floats, Indices, Record

Task = Literal["classification", "regression", "completion"]
LabelType = Literal["bool", "int", "float", "str"]


class Column(Record):
    """One column, and how its cells were written in training."""

    name: str
    kind: Kind
    categories: tuple[str, ...] = ()  # as spelt in the data; numbers by value, then text
    date_format: str | None = None  # set for dates, whose values are days since 1970 in UTC
    unit: str = ""  # written beside the numbers, such as "$" or "kg"
    missing: tuple[str, ...] = ()  # the user's own spellings of a missing value
    headerless_positions: tuple[tuple[int, int], ...] = ()  # (a file's width, this column's index in it)

    decimal: DecimalMark | None = None
    day_first: bool | None = None
    last_year: int | None = None  # the latest year that two digits stand for
    clock: Clock | None = None  # set for durations and times of day, whose values are in days
    range: tuple[float, float] | None = None  # of the numbers in training, rounded outwards
    whole: bool = False  # every number in training was whole
    constant: bool = False  # all training rows held one value, or all none; later ones are not looked at
    label_type: LabelType | None = None  # of the categories; None for a text file, where the spelling tells
    key: bool = False  # it may serve as an ID; a cell that is none of the categories is then hashed
    rare: int = 0  # how many different cells were hashed in training

    @property
    def is_date(self) -> bool:
        """Whether the values are days since 1970."""
        return self.date_format is not None


class Schema(Record):
    """The columns that a model uses, and the notes on how they were inferred."""

    features: tuple[Column, ...]
    targets: tuple[Column, ...] = ()
    notes: tuple[str, ...] = ()
    dialect: ReadOptions = ReadOptions()  # how the training file was written

    @property
    def columns(self) -> tuple[Column, ...]:
        """The features, then the targets."""
        return self.features + self.targets

    @property
    def text_columns(self) -> tuple[int, ...]:
        """The indices of the features that hold text."""
        return tuple(index for index, column in enumerate(self.features) if column.kind == "text")

    @property
    def task(self) -> Task:
        """What the targets ask for."""
        if not self.targets:
            return "completion"
        return "classification" if self.targets[0].kind == "categorical" else "regression"


@dataclass(frozen=True)
class Table:
    """A table as numbers."""

    schema: Schema
    values: Floats  # (rows, features + targets); NaN is missing, a category its index or a hash below 0
    rows: Indices  # (rows,) each row's position in the frame that it came from
    aside: dict[str, Indices] = field(default_factory=dict)  # (rows,) dense ranks of groups or times
    weights: Floats | None = None  # (rows,) positive
    unlabelled: Floats | None = None  # (other rows, features): the rows without a target, if there are any
    copies: Indices | None = None  # (rows,) equal for copies of a row; `split_table` sets it
    texts: Texts = field(default_factory=Texts)  # in `values`, a text column is coded as categories are
    entity: int | None = None  # the feature that names a repeated customer or the like, under a random split
    moment: int | None = None  # the feature that dates each row, under a random split

    def only(self, rows: Indices) -> Self:
        """Some of the rows, in the given order."""
        return replace(
            self,
            values=self.values[rows],
            rows=self.rows[rows],
            aside={name: ranks[rows] for name, ranks in self.aside.items()},
            weights=None if self.weights is None else self.weights[rows],
            copies=None if self.copies is None else self.copies[rows],
            texts=self.texts.only(rows),
        )
