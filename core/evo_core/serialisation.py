"""Dataclasses to bundles and back, so that no family writes a serialiser of its own.

A field is stored under its name, which is therefore part of the file format:

- an array among the bundle's arrays, and a mapping of arrays as `name/key`;
- a dataclass by its own fields, beside those of its owner;
- anything else, pydantic models included, as JSON.

`field(metadata={"key": ...})` stores a field under another name than its own.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import BaseModel, TypeAdapter

from evo_core.bundle import Bundle

Stored = TypeVar("Stored")


def pack(value: Any, without: Collection[str] = ()) -> Bundle:
    """Store a dataclass.

    Returns:
        The bundle that `unpack` opens.

    >>> from evo_core.data.splits import Fold
    >>> unpack(Fold, pack(Fold(np.arange(3), np.arange(3, 5))))
    Fold(train=array([0, 1, 2]), validation=array([3, 4]))
    """
    meta: dict[str, Any] = {}
    arrays: dict[str, Any] = {}
    for name, key, hint in _fields(type(value), without):
        item = getattr(value, name)
        if is_dataclass(item):
            inner = pack(item)
        elif _is_array(hint):
            inner = Bundle({}, {key: item})
        elif _is_array_mapping(hint):
            inner = Bundle({}, {f"{key}/{each}": array for each, array in item.items()})
        elif isinstance(item, BaseModel):
            inner = Bundle({key: item.model_dump(mode="json")})
        else:
            inner = Bundle({key: _adapter(hint).dump_python(item, mode="json")})
        if twice := (meta.keys() & inner.meta.keys()) | (arrays.keys() & inner.arrays.keys()):
            raise TypeError(f"{type(value).__name__} would store {sorted(twice)} twice.")
        meta |= inner.meta
        arrays |= inner.arrays
    return Bundle(meta, arrays)


def unpack(kind: type[Stored], bundle: Bundle, **given: Any) -> Stored:
    """Open what `pack` stored. A field that an older bundle lacks takes its default.

    Returns:
        An instance of `kind`. It shares the bundle's arrays.
    """
    values = dict(given)
    for name, key, hint in _fields(kind, given):
        if isinstance(hint, type) and is_dataclass(hint):
            values[name] = unpack(hint, bundle)
        elif _is_array_mapping(hint):
            values[name] = bundle.arrays_under(f"{key}/")
        elif _is_array(hint):
            values |= {name: bundle.arrays[key]} if key in bundle.arrays else {}
        elif key in bundle.meta:
            is_model = isinstance(hint, type) and issubclass(hint, BaseModel)
            validate = hint.model_validate if is_model else _adapter(hint).validate_python
            values[name] = validate(bundle.meta[key])
    return kind(**values)


def _fields(kind: Any, without: Collection[str]) -> Iterator[tuple[str, str, Any]]:
    """Each field's name, stored key and type."""
    hints = _hints(kind)
    for field in fields(kind):
        if field.name not in without:
            yield field.name, field.metadata.get("key", field.name), hints[field.name]


_hints = cache(get_type_hints)


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint)


def _is_array(hint: Any) -> bool:
    origin = get_origin(hint) or hint
    if hasattr(origin, "__value__"):  # NDArray is a type alias in some versions of NumPy
        return _is_array(origin.__value__)
    return origin is np.ndarray


def _is_array_mapping(hint: Any) -> bool:
    return get_origin(hint) in (dict, Mapping) and _is_array(get_args(hint)[1])
