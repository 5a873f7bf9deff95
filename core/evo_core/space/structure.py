"""A pydantic model as a tree of parts, which takes a genome apart into flat genes and puts it together.

Each gene is named by a dotted path: `layers.length`, `layers.0.width`, `optimiser` (which member of a
union), `optimiser.Adam.beta`, and `dropout?` (whether an optional value is there).
"""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, Flag
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict, RootModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_json

Values = dict[str, Any]  # by path
Source = Callable[[str], Any]  # gives the value of the gene at a path


class Part(Protocol):
    """A field, or a piece of one."""

    def read(self, value: Any, into: Values) -> None:
        """Put the active genes of `value` into `into`."""

    def build(self, source: Source) -> Any:
        """The value that the genes of `source` make. Only active genes are asked for."""


def label(choice: Any) -> Any:
    """What stands for `choice` in a gene, in JSON and in a table."""
    if isinstance(choice, Enum):
        return choice.value if isinstance(choice.value, str | int | float | None) else choice.name
    if isinstance(choice, str | int | float | None):
        return choice
    return choice.item() if isinstance(choice, np.generic) else getattr(choice, "__name__", repr(choice))


@dataclass
class Typed:
    """Converts and checks values of one annotation."""

    annotation: Any

    @cached_property
    def _adapter(self) -> TypeAdapter[tuple[Any]]:
        config = ConfigDict(arbitrary_types_allowed=True)  # a tuple may have a config; a model may not
        return TypeAdapter(tuple[self.annotation], config=config)  # type: ignore[name-defined]

    def from_json(self, value: Any) -> Any:
        return self._adapter.validate_json(to_json([value]))[0]

    def accepts(self, value: Any, strict: bool) -> bool:
        try:
            self._adapter.validate_python((value,), strict=strict)
        except ValidationError:
            return False
        return True


@dataclass
class Leaf:
    """One gene."""

    path: str
    choices: Mapping[Any, Any] | None = None  # by label, where labels are not the values

    def read(self, value: Any, into: Values) -> None:
        if self.choices and label(value) not in self.choices:  # `use_enum_values` leaves only the value
            value = next((c for c in self.choices.values() if getattr(c, "value", c) == value), value)
        into[self.path] = label(value) if self.choices else value

    def build(self, source: Source) -> Any:
        return self.choices[source(self.path)] if self.choices else source(self.path)


@dataclass
class Fields:
    """A model. Its validators run as it is built."""

    model: type[BaseModel]
    defaults: Mapping[str, Any]  # of the fields that have one, by name
    parts: Mapping[str, Part]
    kept: Mapping[str, tuple[str, FieldInfo]]  # fields that are not searched: genes only when off the default

    def read(self, value: Any, into: Values) -> None:
        for name, part in self.parts.items():
            part.read(getattr(value, name), into)
        for name, (path, field) in self.kept.items():
            default = field.get_default(call_default_factory=True, validated_data=vars(value))
            if to_json(getattr(value, name), fallback=type_name) != to_json(default, fallback=type_name):
                into[path] = getattr(value, name)

    def build(self, source: Source) -> Any:
        values = {name: part.build(source) for name, part in self.parts.items()}
        for name, (path, _) in self.kept.items():
            if (value := source(path)) is not ...:
                values[name] = value
        if issubclass(self.model, RootModel):
            return self.model(**values)
        return self.model.model_validate(values, by_alias=False, by_name=True)


def type_name(value: object) -> str:
    """Stands in JSON for a `value` that has no JSON."""
    return type(value).__name__


@dataclass
class Items:
    """A list or a tuple. If its length varies, that is the gene `length`, and later items are inactive."""

    path: str
    container: Callable[[Any], Any]
    items: Sequence[Part]
    length: str | None = None

    def read(self, value: Any, into: Values) -> None:
        if self.length:
            into[self.length] = len(value)
        for part, item in zip(self.items, value, strict=len(value) > len(self.items)):
            part.read(item, into)

    def build(self, source: Source) -> Any:
        items = self.items[: source(self.length)] if self.length else self.items
        return self.container([part.build(source) for part in items])


@dataclass
class Subset:
    """A set, with a gene for each choice that it may hold."""

    path: str
    container: Callable[[Any], Any]
    choices: Mapping[str, Any]  # by path
    least: int
    most: int

    def read(self, value: Any, into: Values) -> None:
        held = set(map(label, value))
        into.update({path: label(choice) in held for path, choice in self.choices.items()})

    def build(self, source: Source) -> Any:
        wanted = [path for path in self.choices if source(path)]
        if not self.least <= len(wanted) <= self.most:
            # Lots say which choices go or come. They depend on the genes alone, and favour no choice.
            lots = np.random.default_rng(zlib.crc32(" ".join(wanted).encode())).random(len(self.choices))
            order = sorted(zip(self.choices, lots, strict=True), key=lambda p: (p[0] not in wanted, p[1]))
            wanted = [path for path, _ in order[: min(max(len(wanted), self.least), self.most)]]
        return self.container([self.choices[path] for path in wanted])


@dataclass
class Flags:
    """Any combination of a `Flag`'s members, with a gene for each. A text may also give it whole."""

    path: str
    kind: type[Flag]
    choices: Mapping[str, Flag]  # by path

    def read(self, value: Any, into: Values) -> None:
        into.update({path: member in self.kind(value) for path, member in self.choices.items()})

    def build(self, source: Source) -> Any:
        if (whole := source(self.path)) is not ...:
            return whole
        return self.kind(sum(member.value for path, member in self.choices.items() if source(path)))


@dataclass
class Maybe:
    """A value or None."""

    switch: str
    part: Part

    def read(self, value: Any, into: Values) -> None:
        into[self.switch] = value is not None
        if value is not None:
            self.part.read(value, into)

    def build(self, source: Source) -> Any:
        return self.part.build(source) if source(self.switch) else None


@dataclass
class Either:
    """A union. The gene at `path` names the member, so members that look alike in JSON stay apart."""

    path: str
    members: Mapping[str, tuple[Any, Typed, Part | None]]  # by name: the class, the annotation and the part

    def read(self, value: Any, into: Values) -> None:
        names = [name for name, (kind, _, _) in self.members.items() if kind is type(value)]
        if len(names) != 1:
            names = names or list(self.members)
            names = [
                n for strict in (True, False) for n in names if self.members[n][1].accepts(value, strict)
            ]
        into[self.path] = names[0]
        if part := self.members[names[0]][2]:
            part.read(value, into)

    def build(self, source: Source) -> Any:
        part = self.members[source(self.path)][2]
        return part.build(source) if part else None
