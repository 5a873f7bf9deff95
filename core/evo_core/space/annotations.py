"""Reads a pydantic model's annotations as genes, and applies a caller's overrides to them."""

import json
import math
import re
from collections import abc, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, Flag
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_json

from evo_core.errors import UserError, suggest
from evo_core.space.kinds import Gene, Log, Number, Pick
from evo_core.space.structure import Either, Fields, Flags, Items, Leaf, Maybe, Part, Subset, Typed, label

MOST_GENES = 10_000
LIMITS = ("ge", "gt", "le", "lt", "multiple_of", "min_length", "max_length")
SEQUENCES = {list: list, tuple: tuple, deque: deque, abc.Sequence: list, abc.MutableSequence: list}
SETS = {set: set, frozenset: frozenset, abc.Set: frozenset, abc.MutableSet: set}


class Unsearchable(UserError):
    """A field's type does not say which values to try."""


class Blueprint:
    """The genes of a model, and the tree that makes genomes of them."""

    def __init__(self, model: type[BaseModel], overrides: Mapping[str, Any]) -> None:
        self.genes: dict[str, Gene] = {}
        self.types: dict[str, Typed] = {}  # of the values that JSON alone does not restore
        self.models: dict[str, Fields] = {}  # the model and those in it, by path
        self.lists: dict[str, str] = {}  # the path of each list of varying length, by that of its length
        self.inherited: dict[str, Any] = {}  # what an outer default gives to fields that are not searched
        self.unsearched: list[str] = []  # fields that keep their defaults without saying so
        self._name, self._overrides, self._unused = model.__name__, overrides, dict.fromkeys(overrides)
        self._open: list[type] = []
        self.root = self._fields(model, "", ...)
        for path in self._unused:
            raise UserError(f"{self._name} has no gene {path!r}. {suggest(path, self.genes)}")

    def _fields(self, model: type[BaseModel], prefix: str, outer: Any) -> Fields:
        """`outer` is the default of the field that holds the model, whose values win over the class's."""
        if model in self._open:
            raise self._unsearchable(prefix[:-1], "it contains itself. Use a list with a max_length")
        model.model_rebuild(raise_errors=False)
        self._open.append(model)
        parts, defaults, kept, depth = {}, {}, {}, len(self._open)
        for name, field in model.model_fields.items():
            path, has_outer = prefix + name, isinstance(outer, model)
            if (default := getattr(outer, name) if has_outer else _default(field)) is not ...:
                defaults[name] = default
            is_optional = has_outer or not field.is_required()
            is_frozen = field.frozen and is_optional and not self._is_overridden(path)
            try:
                if not is_frozen:
                    parts[name] = self._part(field.annotation, field.metadata, path, default)
                    continue
            except Unsearchable:
                if not is_optional or _limits(field.metadata)["log"]:
                    raise
                self._forget(path)
                del self._open[depth:]
                self.unsearched += [] if field.frozen else [path]
            kept[name], self.types[path] = (path, field), Typed(field.annotation)
            if has_outer and default is not _default(field):
                self.inherited[path] = self._storable(default, path)
        self._open.pop()
        self.models[prefix[:-1]] = Fields(model, defaults, parts, kept)
        return self.models[prefix[:-1]]

    def _storable(self, value: Any, path: str) -> Any:
        try:
            self.types[path].from_json(json.loads(to_json(value)))
        except ValueError:
            raise self._unsearchable(path, "JSON cannot hold its value") from None
        return value

    def _forget(self, path: str) -> None:
        for found in (self.genes, self.types, self.models, self.lists, self.inherited):
            for name in [name for name in found if is_under(name, path)]:
                del found[name]
        self.unsearched = [name for name in self.unsearched if not is_under(name, path)]

    def _is_overridden(self, path: str) -> bool:
        return any(is_under(given, each) for given in self._overrides for each in (path, _starred(path)))

    def _part(self, annotation: Any, metadata: Sequence[Any], path: str, default: Any) -> Part:
        kind, metadata = _unwrapped(annotation, metadata)
        origin, arguments, limits = get_origin(kind), get_args(kind), _limits(metadata)
        members = [member for member in arguments if member is not NoneType] if _is_union(kind) else []
        if len(members) > 1:
            return self._either(arguments, metadata, path, default)
        choices, override = _choices(kind), self._override(path)
        if choices and isinstance(kind, type) and issubclass(kind, Flag) and override is ...:
            self.types[path] = Typed(kind)
            return Flags(path, kind, self._switches({str(flag.name): flag for flag in choices}, path))
        if choices:
            return self._pick(choices, path)
        narrows = isinstance(override, tuple | list | Mapping) and (kind in (int, float) or members)
        if override is not ... and not narrows:
            if not (
                isinstance(override, Gene) or Typed(Annotated[kind, *metadata, None]).accepts(override, False)
            ):
                raise UserError(f"{path!r} cannot be {override!r}.")
            self.types[path] = Typed(kind)
            self._add(path, override if isinstance(override, Gene) else Pick((override,)), overridden=True)
            return Leaf(path)
        if members:
            self._add(f"{path}?", Pick((True, False)))
            return Maybe(f"{path}?", self._part(members[0], metadata, path, default))
        if kind in (int, float):
            self._add(path, self._number(kind, limits, path))
            return Leaf(path)
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            if limits["log"]:
                raise UserError(f"{self._name}.{path} is a model. Put evo.Log on the numbers in it.")
            return self._fields(kind, f"{path}.", default)
        if origin is tuple and hasattr(kind, "__args__") and ... not in arguments:  # a bare Tuple has none
            return Items(path, tuple, self._items(arguments, limits, path, default))
        if origin in SEQUENCES and arguments:
            return self._list(SEQUENCES[origin], arguments[0], limits, path, default)
        if origin in SETS and arguments and (choices := tuple(self._members(arguments[0], path))):
            return self._set(SETS[origin], choices, limits, path)
        raise self._unsearchable(
            path,
            f"its type is {getattr(kind, '__name__', kind)}. Use a bounded number, a bool, a Literal, an "
            "Enum, a model, or a list, tuple or union of those",
        )

    def _pick(self, choices: Sequence[Any], path: str) -> Leaf:
        labels = tuple(map(label, choices))
        self._add(path, Pick(labels))
        if all(name is choice for name, choice in zip(labels, choices, strict=True)):
            return Leaf(path)
        if len(set(labels)) < len(labels) or any(" at 0x" in str(name) for name in labels):
            raise self._unsearchable(path, "its choices have no names that tell them apart. Use an Enum")
        return Leaf(path, dict(zip(labels, choices, strict=True)))

    def _number(self, kind: type, limits: Mapping[str, Any], path: str) -> Number:
        def inside(bound: float, towards: float) -> float:
            if kind is float or not math.isfinite(bound):
                return math.nextafter(bound, towards)
            return math.floor(bound) + 1 if towards > 0 else math.ceil(bound) - 1

        low = max(
            limits.get("ge", -math.inf), inside(limits["gt"], math.inf) if "gt" in limits else -math.inf
        )
        high = min(
            limits.get("le", math.inf), inside(limits["lt"], -math.inf) if "lt" in limits else math.inf
        )
        step = limits.get("multiple_of", 1 if kind is int else None)
        if isinstance(given := self._override(path), tuple | list) and len(given) == 2:
            if not low <= given[0] <= given[1] <= high:
                raise UserError(f"The range of {path!r} must ascend within {low:g} to {high:g}, not {given}.")
            low, high = given
        if not (math.isfinite(low) and math.isfinite(high)):
            raise self._unsearchable(path, "it needs both bounds, as in Field(ge=0, le=1)")
        if limits["log"] and min(abs(low), abs(high)) == math.ulp(0):  # the bound was gt=0 or lt=0
            low, high = min(low, 0), max(high, 0)
        try:
            return Number(low, high, limits["log"], step and kind(step))
        except UserError as error:
            raise UserError(f"{self._name}.{path} cannot be searched: {error}.") from None

    def _list(self, container: type, item: Any, limits: Mapping[str, Any], path: str, default: Any) -> Items:
        if "max_length" not in limits:
            raise self._unsearchable(path, "it needs a greatest length, as in Field(max_length=6)")
        least, most, length = limits.get("min_length", 0), limits["max_length"], f"{path}.length"
        if least > most:
            raise UserError(f"{self._name}.{path} cannot be searched: min_length exceeds max_length.")
        if least < most:
            self._add(length, self._number(int, {"ge": least, "le": most, "log": False}, length))
            self.lists[length] = path
        items = self._items((item for _ in range(most)), limits, path, default)
        return Items(path, container, items, length if least < most else None)

    def _items(self, items: Iterable[Any], limits: Mapping[str, Any], path: str, default: Any) -> list[Part]:
        defaults = dict(enumerate(default)) if isinstance(default, Sequence) else {}
        marks = [Log] * limits["log"]
        return [
            self._part(item, marks, f"{path}.{at}", defaults.get(at, ...)) for at, item in enumerate(items)
        ]

    def _members(self, annotation: Any, path: str) -> Sequence[Any]:
        """What a set can hold, if that is a few choices or integers."""
        kind, metadata = _unwrapped(annotation, ())
        if kind is not int:
            return _choices(kind)
        gene = self._number(int, _limits(metadata), path)
        return [gene.at(place) for place in gene.axes(path)[0].grid]

    def _set(self, container: type, choices: Sequence[Any], limits: Mapping[str, Any], path: str) -> Subset:
        least, most = limits.get("min_length", 0), min(limits.get("max_length", math.inf), len(choices))
        if least > most:
            raise UserError(f"{self._name}.{path} cannot be searched: it cannot hold {least} values.")
        share = (least + most + 1) / 2 / (len(choices) + 1)  # so that random sets have every allowed size
        paths = self._switches({str(label(choice)): choice for choice in choices}, path, share)
        return Subset(path, container, paths, least, most)

    def _switches(self, choices: Mapping[str, Any], path: str, share: float = 0.5) -> dict[str, Any]:
        for name in choices:
            self._add(f"{path}.{name}", Pick((True, False), None if share == 0.5 else (share, 1 - share)))
        return {f"{path}.{name}": choice for name, choice in choices.items()}

    def _either(self, annotations: Sequence[Any], metadata: Sequence[Any], path: str, default: Any) -> Either:
        kinds: dict[str, tuple[Any, Any]] = {}
        for annotation in annotations:
            kind = _unwrapped(annotation, ())[0]
            name = "None" if kind is NoneType else "union" if _is_union(kind) else kind.__name__
            kinds[f"{name}_{len(kinds) + 1}" if name in kinds else name] = kind, annotation
        self._add(path, Pick(tuple(kinds)))
        members = {}
        for name, (kind, annotation) in kinds.items():
            part = None if kind is NoneType else self._part(annotation, metadata, f"{path}.{name}", default)
            members[name] = get_origin(kind) or kind, Typed(annotation), part
        return Either(path, members)

    def _add(self, path: str, gene: Gene, overridden: bool = False) -> None:
        if len(self.genes) == MOST_GENES:
            raise UserError(f"{self._name} has over {MOST_GENES:,} genes, at {path}. Shorten its lists.")
        override = ... if overridden else self._override(path)
        self.genes[path] = gene if override is ... else _narrowed(path, gene, override)

    def _override(self, path: str) -> Any:
        """What the caller gave for `path`, or else for every position in its list, or else `...`."""
        given = [p for p in (path, _starred(path)) if p in self._overrides]
        for each in given:
            self._unused.pop(each, None)
        return self._overrides[given[0]] if given else ...

    def _unsearchable(self, path: str, reason: str) -> Unsearchable:
        return Unsearchable(f"{self._name}.{path} cannot be searched: {reason}.")


def is_under(name: str, path: str) -> bool:
    """Whether the gene called `name` belongs to the field at `path`."""
    return name == path or name.startswith((f"{path}.", f"{path}?"))


def _starred(path: str) -> str:
    return re.sub(r"(?<=\.)\d+(?=[.?]|$)", "*", path)


def _default(field: FieldInfo) -> Any:
    """A field's default, or `...` if it has none or that depends on other fields."""
    if field.is_required() or field.default_factory_takes_validated_data:
        return ...
    return field.get_default(call_default_factory=True) if field.default_factory else field.default


def _narrowed(path: str, gene: Any, override: Any) -> Gene:
    if isinstance(override, Pick):
        override = dict(zip(override.choices, override.weights or [1] * len(override.choices), strict=True))
    if isinstance(override, Gene):
        return override
    if isinstance(gene, Number) and isinstance(override, tuple | list):
        if len(override) != 2:
            raise UserError(f"The range of {path!r} is (low, high), not {override}.")
        return replace(gene, low=override[0], high=override[1])
    if not isinstance(override, Mapping):
        override = dict.fromkeys(override if isinstance(override, tuple | list) else [override], 1)
    weights = {label(choice): weight for choice, weight in override.items() if weight != 0}
    if isinstance(gene, Pick) and None in weights and "None" in gene.choices:
        weights["None"] = weights.pop(None)
    for choice in weights:
        if gene.nearest(choice) != choice:
            hint = suggest(str(choice), map(str, gene.choices)) if isinstance(gene, Pick) else ""
            raise UserError(f"{path!r} cannot be {choice!r}. {hint}".strip())
    if not weights:
        raise UserError(f"{path!r} is left with no choice.")
    return Pick(tuple(weights), tuple(weights.values()))


def _is_union(kind: Any) -> bool:
    return get_origin(kind) in (Union, UnionType)


def _choices(kind: Any) -> tuple[Any, ...]:
    if get_origin(kind) is Literal:
        return get_args(kind)
    if isinstance(kind, type) and issubclass(kind, Enum):
        return tuple(kind)
    return (False, True) if kind is bool else (None,) if kind is NoneType else ()


def _unwrapped(annotation: Any, metadata: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The bare type inside `Annotated`, `NewType` and type aliases, and all that is said about it."""
    if get_origin(annotation) is Annotated:
        kind, *more = get_args(annotation)
        said = [each for m in more for each in (m.metadata if isinstance(m, FieldInfo) else [m])]
        return _unwrapped(kind, [*said, *metadata])
    inner = getattr(annotation, "__supertype__", None) or getattr(annotation, "__value__", None)
    return _unwrapped(inner, metadata) if inner else (annotation, list(metadata))


def _limits(metadata: Sequence[Any]) -> dict[str, Any]:
    limits = {
        name: getattr(m, name) for m in metadata for name in LIMITS if getattr(m, name, None) is not None
    }
    return limits | {"log": any(m is Log or isinstance(m, Log) for m in metadata)}
