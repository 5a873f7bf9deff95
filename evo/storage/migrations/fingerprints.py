"""The digests of a user's code as format 2 took them, with which a run of that format is checked once."""

import dis
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, get_args

import numpy as np
from pydantic import BaseModel

from evo_core.families.interface import Family
from evo_core.families.objective import ObjectiveFamily

GENOME = "the genome's "  # begins the names of digests that concern the space alone, and no score
OURS = ("evo", "evo_core", "evo_workers")
LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
OPAQUE = "<not recorded>"
DEEPEST = 8  # levels of containers and attributes


def changed_since_format_2(stored: Mapping[str, str], family: Family) -> list[str]:
    """Return the names whose values have changed, or of which that format recorded nothing."""
    now = _fingerprint(family)
    return [name for name, was in stored.items() if now.get(name) != was]


def _fingerprint(family: Family) -> dict[str, str]:
    if isinstance(family, ObjectiveFamily):
        genome = {GENOME + name: digest for name, digest in _Walk("class", family.genome).digests.items()}
        return _Walk("the objective", family.objective, family.genome).digests | genome
    return {} if _package(type(family)) in OURS else _Walk("the family", type(family)).digests


def _package(thing: object) -> str:
    return str(getattr(thing, "__module__", None) or getattr(thing, "__name__", "")).partition(".")[0]


class _Walk:
    def __init__(self, name: str, root: object, *skipped: object) -> None:
        self.digests: dict[str, str] = {}
        self._home, self._seen = _package(root), {id(thing): thing for thing in skipped}
        self._note(name, root)

    def _note(self, name: str, value: object) -> None:
        self._store(name, self._describe(value, 0))

    def _store(self, name: str, description: object) -> None:
        digest = hashlib.blake2b(repr(description).encode(errors="replace"), digest_size=8).hexdigest()
        digest = "unknown" if OPAQUE in repr(description) else digest
        while self.digests.setdefault(name, digest) != digest:
            name += "'"  # two things share a name

    def _is_own(self, thing: object) -> bool:
        """An installed package counts as the user's if the objective or the family is in it."""
        package = _package(thing)
        path = getattr(sys.modules.get(package), "__file__", None) or ""
        is_library = package in (*OURS, *sys.stdlib_module_names) or path.startswith(LIBRARIES)
        return not is_library or (package == self._home and package not in sys.stdlib_module_names)

    def _describe(self, value: Any, depth: int) -> object:
        inner = partial(self._describe, depth=depth + 1)
        if isinstance(
            value, int | float | complex | str | bytes | Enum | PurePath | range | np.generic | None
        ):
            return repr(value)
        if depth > DEEPEST or isinstance(value, ModuleType):
            return None
        if isinstance(value, FunctionType | type):
            self._visit(value)
            return value.__name__
        if isinstance(value, CodeType):
            return [
                (step.opname, inner(step.argval))
                for step in dis.get_instructions(value)
                if step.opname != "NOP"
            ]
        if isinstance(value, MethodType):
            return inner([value.__func__, value.__self__])
        if isinstance(value, partial):
            return inner([value.func, value.args, value.keywords])
        if isinstance(value, dict):
            return sorted(repr((inner(key), inner(item))) for key, item in list(value.items()))
        if isinstance(value, list | tuple | set | frozenset):
            items = [repr(inner(item)) for item in value]
            return items if isinstance(value, list | tuple) else sorted(items)
        if _package(type(value)) == "pandas" and hasattr(value, "iloc"):
            with suppress(TypeError):  # cells that cannot be hashed
                return inner(sys.modules["pandas"].util.hash_pandas_object(value).to_numpy())
        if hasattr(type(value), "__array__"):
            with suppress(Exception):  # a tensor on a GPU, for one
                array = np.asarray(value)
                content = (
                    repr(inner(array.ravel().tolist())).encode() if array.dtype == object else array.tobytes()
                )
                return array.shape, hashlib.blake2b(content).hexdigest()
        return inner([type(value), self._contents(value)])

    def _contents(self, value: Any) -> object:
        """A library's objects hold handles and caches that differ from process to process."""
        if self._is_own(type(value)) or type(value).__name__ in ("Namespace", "SimpleNamespace"):
            return getattr(value, "__dict__", None)
        if hasattr(type(value), "get_params"):  # scikit-learn
            return value.get_params(deep=False)
        holds_no_data = type(value).__module__ in (
            "builtins",
            "numpy",
            "logging",
            "typing",
            "_thread",
            "types",
        )
        holds_no_data |= callable(value) and not hasattr(value, "__dict__")
        is_field = type(value).__module__.startswith("pydantic")
        return inspect.getattr_static(value, "__wrapped__", None if holds_no_data or is_field else OPAQUE)

    def _visit(self, thing: FunctionType | type) -> None:
        if id(thing) in self._seen:
            return
        self._seen[id(thing)] = thing
        if isinstance(thing, FunctionType) and hasattr(thing, "__wrapped__"):
            self._describe(thing.__wrapped__, 0)
        if not self._is_own(thing):
            return
        if isinstance(thing, type):
            self._note(f"class {thing.__name__}", [thing.__bases__, dict(_members(thing))])
            return
        self._note(f"{thing.__name__}()", [thing.__code__, thing.__defaults__, thing.__kwdefaults__])
        for name, value in self._inputs(thing):
            self._note(name, value)

    def _inputs(self, function: FunctionType) -> Iterator[tuple[str, object]]:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                yield name, cell.cell_contents
        steps = list(_steps(function.__code__))
        for name in dict.fromkeys(step.argval for step in steps if step.opname == "LOAD_GLOBAL"):
            if name in function.__globals__:
                yield name, (value := function.__globals__[name])
                if isinstance(value, ModuleType) and self._is_own(value):
                    used = (step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD"))
                    yield from ((f"{name}.{each}", vars(value)[each]) for each in used if each in vars(value))


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield from _steps(step.argval) if isinstance(step.argval, CodeType) else [step]


def _members(kind: type) -> Iterator[tuple[str, object]]:
    members: Mapping[str, Any] = vars(kind)
    for name, member in members.items():
        member = getattr(member, "fget", member) if isinstance(member, property) else member
        member = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        is_written = isinstance(member, FunctionType) and not member.__code__.co_filename.startswith(
            "<string"
        )
        if is_written or not name.startswith("_"):
            yield name, member
    if issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            bounds = [
                repr(mark).replace(".space.kinds.", ".genes.kinds.")
                for mark in field.metadata
                if " at 0x" not in repr(mark)
            ]
            yield f"field {name}", [_types(field.annotation), bounds, field.default]


def _types(annotation: object) -> object:
    return [_types(argument) for argument in get_args(annotation)] or annotation
