"""What a constructed column is made of. A formula is a gene, and its string is part of the stored format."""

import json
import re
from collections.abc import Iterable
from typing import Annotated, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from evo_core.data.schema import Column, Schema
from evo_core.types import Record

Kind = Literal["text", "target", "count", "group", "arithmetic", "effects", "rare"]
DatePart = Literal["date", "year", "month", "day", "weekday", "hour"]
Operator = Literal["ratio", "product", "sum", "difference"]

KINDS: tuple[Kind, ...] = get_args(Kind)
NOT_EXPORTED: frozenset[Kind] = frozenset({"text", "rare"})  # no standard ONNX operator hashes a string
MOST_PARTS = 4

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\w+|.', re.DOTALL)
_SIGNS = {"ratio": "/", "product": "×", "sum": "+", "difference": "−"}


class Part(Record):
    """One column of a key: as it is, in so many bins, a part of its date, or with its rare cells."""

    column: str
    how: Annotated[int, Field(ge=2, le=256)] | DatePart | Literal["rare"] | None = None

    def __str__(self) -> str:
        return _spelt(self.column) + ("" if self.how is None else f":{self.how}")

    def fits(self, column: Column) -> bool:
        if self.how is None or self.how == "rare":
            return self.how is None or column.kind != "numeric"
        return column.kind == "numeric" if isinstance(self.how, int) else column.is_date

    def words(self) -> str:
        if self.how is None or self.how == "rare":
            return self.column
        return (
            f"{self.column} in {self.how} bins"
            if isinstance(self.how, int)
            else f"the {self.how} of {self.column}"
        )


Key = Annotated[
    tuple[Part, ...],
    Field(min_length=1, max_length=MOST_PARTS),
    AfterValidator(lambda parts: tuple(sorted(set(parts), key=str))),
]


class _Formula(Record):
    kind: ClassVar[Kind]
    is_score: ClassVar[bool] = False  # whether its values are predictions: logits, or in the target's units

    @property
    def parts(self) -> tuple[Part, ...]:
        """Of its keys."""
        return ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The user's columns that it reads."""
        return tuple(dict.fromkeys(part.column for part in self.parts))

    @property
    def kinds(self) -> frozenset[Kind]:
        """What must be allowed for it."""
        return frozenset(
            {self.kind, "rare"} if any(part.how == "rare" for part in self.parts) else {self.kind}
        )

    def fits(self, schema: Schema) -> bool:
        """Whether a table has its columns, and they are of the kinds that it needs."""
        features = {column.name: column for column in schema.features}
        if not features.keys() >= set(self.columns):
            return False
        needs = {"text": ["text"], "group": ["numeric"], "arithmetic": ["numeric"] * 2}.get(self.kind, [])
        kinds = [features[name].kind for name in self.columns[: len(needs)]]
        return kinds == needs and all(part.fits(features[part.column]) for part in self.parts)


class Text(_Formula):
    """Sparse linear models on a text's n-grams, stacked into one score."""

    kind = "text"
    is_score = True
    column: str
    only_words: bool = False

    def __str__(self) -> str:
        return f"text({_spelt(self.column)}{':words' * self.only_words})"

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def words(self) -> str:
        return f"what the {'words' if self.only_words else 'words and spelling'} of {self.column} predict"


class _Keyed(_Formula):
    key: Key

    def __str__(self) -> str:
        return f"{self.kind}({_joined(self.key, ',')})"

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.key


class Target(_Keyed):
    """The smoothed mean of the target by a key, and the count behind it."""

    kind = "target"

    def words(self) -> str:
        return f"the target's mean by {_listed(self.key)}"


class Count(_Keyed):
    """The rows that share a key."""

    kind = "count"

    def words(self) -> str:
        return f"the number of rows with the same {_listed(self.key)}"


class Group(_Keyed):
    """A number's mean by a key, or the row's deviation from it."""

    kind = "group"
    column: str
    statistic: Literal["mean", "deviation"]

    def __str__(self) -> str:
        return f"{self.statistic}({_spelt(self.column)};{_joined(self.key, ',')})"

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.column, *super().columns)))

    def words(self) -> str:
        what = f"the mean of {self.column}" if self.statistic == "mean" else f"{self.column} less its mean"
        return f"{what} by {_listed(self.key)}"


class Arithmetic(_Formula):
    """Two numbers and an operator."""

    kind = "arithmetic"
    operator: Operator
    operands: tuple[str, str]

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.operator != "ratio" and self.operands[0] > self.operands[1]:
            raise ValueError(f"the columns of a {self.operator} must be in alphabetical order")
        return self

    def __str__(self) -> str:
        return f"{self.operator}({_joined(map(_spelt, self.operands), ',')})"

    @property
    def columns(self) -> tuple[str, ...]:
        return self.operands

    def words(self) -> str:
        return f" {_SIGNS[self.operator]} ".join(self.operands)


class Effects(_Formula):
    """One linear model with a random effect for each value of each key."""

    kind = "effects"
    is_score = True
    keys: Annotated[
        tuple[Key, ...],
        Field(min_length=1),
        AfterValidator(lambda keys: tuple(sorted(set(keys), key=lambda key: (len(key), _joined(key, "*"))))),
    ]

    def __str__(self) -> str:
        return f"effects({_joined((_joined(key, '*') for key in self.keys), ',')})"

    @property
    def parts(self) -> tuple[Part, ...]:
        return tuple(dict.fromkeys(part for key in self.keys for part in key))

    def words(self) -> str:
        crosses = sum(len(key) > 1 for key in self.keys)
        names = ", ".join(self.columns) if len(self.columns) <= 4 else f"{len(self.columns)} columns"
        return (
            f"what the joint effects of {names}{f' and {crosses} of their crosses' * (crosses > 0)} predict"
        )


Formula = Text | Target | Count | Group | Arithmetic | Effects


def parse(text: str) -> Formula:
    """The formula that a string spells.

    >>> parse('deviation(price;"sold on":month,region)').words()
    'price less its mean by the month of sold on and region'
    """
    name, *tokens = _TOKEN.findall(text) or [""]
    formula: Formula | None = None
    if len(tokens) > 2 and all(map(str.strip, tokens)):
        keys = [tuple(map(_part, _split(each, "*"))) for each in _split(tokens[1:-1], ",;")]
        parts = tuple(key[0] for key in keys)
        if name == "text":
            formula = Text(column=parts[0].column, only_words=tokens[-3:] == [":", "words", ")"])
        elif name in ("target", "count"):
            formula = Target(key=parts) if name == "target" else Count(key=parts)
        elif name in ("mean", "deviation"):
            formula = Group(statistic=name, column=parts[0].column, key=parts[1:])
        elif name in _SIGNS:
            formula = Arithmetic.model_validate({"operator": name, "operands": [p.column for p in parts]})
        elif name == "effects":
            formula = Effects(keys=tuple(keys))
    if formula is None or sorted(_TOKEN.findall(str(formula))) != sorted([name, *tokens]):
        raise ValueError(f"{text!r} is not the formula of a constructed column.")
    return formula


def _split(tokens: list[str], marks: str) -> list[list[str]]:
    pieces: list[list[str]] = [[]]
    for token in tokens:
        if token in marks:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return pieces


def _part(tokens: list[str]) -> Part:
    name, how = "".join(tokens[:1]), "".join(tokens[2:])
    column = json.loads(name) if name.startswith('"') else name
    return Part.model_validate({"column": column, "how": None if how in ("", "words") else how})


def _spelt(name: str) -> str:
    return name if re.fullmatch(r"\w+", name) else json.dumps(name, ensure_ascii=False)


def _joined(items: Iterable[object], mark: str) -> str:
    return mark.join(map(str, items))


def _listed(key: tuple[Part, ...]) -> str:
    *first, last = (part.words() for part in key)
    return f"{', '.join(first)} and {last}" if first else last
