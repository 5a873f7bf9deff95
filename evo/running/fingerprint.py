"""Digests of a user's objective or family, so that a resume can tell that its scores no longer hold.

They cover the user's functions and classes that the code names, and the values that those read from globals,
closures and attributes. Comments, layout, docstrings, libraries and files are no part of them.
"""

import dis
import inspect
import io
import logging
import sys
import sysconfig
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from numbers import Number
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
from joblib.hashing import NumpyHasher
from pydantic import BaseModel

from evo_core.families.interface import Family
from evo_core.families.objective import ObjectiveFamily
from evo_core.space.annotations import Blueprint
from evo_core.space.structure import Fields

GENOME = "the genome's "  # begins the names of digests that concern the space alone, and no score
PYTHON = "the version of Python"  # another's bytecode does not compare
UNKNOWN = "unknown"  # the digest of a value that cannot be hashed, which equals no other
OURS = ("evo", "evo_core", "evo_workers")
LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
WITHOUT_DATA = (type(threading.Lock()), type(threading.RLock()), logging.Logger)


class Fingerprint(dict[str, str]):
    """A digest for each name that the scores depend on."""

    def __init__(self) -> None:
        super().__init__()
        self.tallies: set[str] = (
            set()
        )  # numbers and empty collections: counters and caches, if a run changes them
        self.lengths: dict[str, int] = {}  # of lists and sets: logs, if a run makes them longer


def fingerprint(family: Family) -> Fingerprint:
    """Return the digests of a user's objective or family. A built-in family has none."""
    if isinstance(family, ObjectiveFamily) and family.genome:
        walk, blueprint = _Walk(family.objective), Blueprint(family.genome, {})
        walk.seen |= {id(fields.model): fields.model for fields in blueprint.models.values()}
        walk.note("the objective", family.objective)
        _note_genome(walk, blueprint)
    elif _package(type(family)) in OURS:
        return Fingerprint()
    else:
        (walk := _Walk(type(family))).note("the family", type(family))
    walk.digests[PYTHON] = "{}.{}".format(*sys.version_info)
    return walk.digests


def changed(stored: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Return the names whose value is none of the stored ones, or cannot be compared.

    A name is gone only if what named it has changed, or has left the genome. That is no further change.
    """
    names = []
    for name, digests in stored.items():
        digest = now.get(name) or now.get(GENOME + name)  # a fixed field may have become a gene
        if digest == UNKNOWN or (digest not in digests.split() and (digest or name.startswith(GENOME))):
            names.append(name)
    return [PYTHON] if PYTHON in names else names


def _note_genome(walk: "_Walk", blueprint: Blueprint) -> None:
    """The objective can see a genome's methods, its fixed fields and its classes, but not its bounds."""
    root, validators = blueprint.root.model, []
    classes: dict[type, Fields] = {fields.model: fields for fields in blueprint.models.values()}
    for path, fields in blueprint.models.items():
        if path:
            walk.note(f"the class of {path}", fields.model.__name__)
    for model, fields in classes.items():
        assert issubclass(model, BaseModel)
        owner, decorators = "genome" if model is root else model.__name__, model.__pydantic_decorators__
        checks = {*decorators.validators, *decorators.field_validators, *decorators.model_validators}
        members = {name: m for base in model.__mro__[::-1] if walk.is_own(base) for name, m in _members(base)}
        for name, member in members.items():
            if name in checks and not model.__private_attributes__:  # what else it sets is in the genes
                validators.append(member)
            else:
                walk.note(f"{owner}.{name}", member)
        for name, attribute in model.__private_attributes__.items():
            walk.note(f"{owner}.{name}", [attribute.default, attribute.default_factory])
        for name, default in fields.defaults.items():
            value = default if not isinstance(default, BaseModel) else dict(default)
            walk.note(f"{GENOME * (name in fields.parts)}default of {owner}.{name}", value)
    walk.prefix = GENOME
    walk.note(f"class {root.__name__}", [repr(blueprint.genes), validators])


def _package(thing: object) -> str:
    module = thing.__globals__.get("__name__") if isinstance(thing, FunctionType) else None
    return str(module or getattr(thing, "__module__", None) or getattr(thing, "__name__", "")).partition(".")[
        0
    ]


class _Hasher(NumpyHasher):  # type: ignore[misc]
    """joblib's hash, of what a function puts in the place of each object."""

    def __init__(self, stand_in: Callable[[Any], object]) -> None:
        super().__init__("sha1", coerce_mmap=True)
        self._stand_in = stand_in

    def save(self, obj: object) -> None:
        super().save(obj if type(obj) in (int, float, str, tuple, list) else self._stand_in(obj))


class _Walk:
    def __init__(self, root: object) -> None:
        self.digests, self.prefix, self._home = Fingerprint(), "", _package(root)
        self.seen: dict[int, object] = {}
        self._hashed: dict[int, tuple[object, str]] = {}  # a table that ten functions read is hashed once
        self._named: deque[FunctionType | type] = deque()  # code that is yet to be visited

    def note(self, name: str, value: object) -> None:
        """Record the digest of a value, and those of all the code that it leads to."""
        self._record(name, value)
        while self._named:
            self._visit(self._named.popleft())

    def _record(self, name: str, value: object) -> None:
        if id(value) not in self._hashed:
            self._hashed[id(value)] = value, UNKNOWN
            with suppress(Exception):  # which one is up to the object that cannot be pickled
                self._hashed[id(value)] = value, _Hasher(self._stand_in).hash(value)[:20]
        name, digest = self.prefix + name, self._hashed[id(value)][1]
        while self.digests.setdefault(name, digest) != digest:
            name += "'"  # two things share a name
        if isinstance(value, Number | None) or (isinstance(value, dict) and not value):
            self.digests.tallies.add(name)
        elif isinstance(value, list | set | deque):
            self.digests.lengths[name] = len(value)

    def is_own(self, thing: object) -> bool:
        """An installed package counts as the user's if the objective or the family is in it."""
        package = _package(thing)
        path = getattr(sys.modules.get(package), "__file__", None) or ""
        is_library = package in (*OURS, *sys.stdlib_module_names) or path.startswith(LIBRARIES)
        return not is_library or (package == self._home and package not in (*OURS, *sys.stdlib_module_names))

    def _stand_in(self, value: Any) -> object:
        """Pickle knows code by its name alone, and some data by more than its content."""
        if isinstance(value, FunctionType | type):
            self._named.append(value)
            is_library = not self.is_own(value) and _package(value) not in OURS
            return f"{_package(value) * is_library}.{value.__name__}"
        if isinstance(value, CodeType):
            return [
                (step.opname, step.argval) for step in dis.get_instructions(value) if step.opname != "NOP"
            ]
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, WITHOUT_DATA) or (isinstance(value, io.IOBase) and _is_output(value)):
            return None
        if isinstance(value, frozenset | MappingProxyType):
            return set(value) if isinstance(value, frozenset) else dict(value)
        if isinstance(value, np.ma.MaskedArray):
            return value.data, value.mask
        if _package(type(value)) == "pandas" and hasattr(value, "axes"):
            with suppress(TypeError):  # cells that cannot be hashed are pickled
                cells = sys.modules["pandas"].util.hash_pandas_object(value).to_numpy()
                table = value.to_frame() if value.ndim == 1 else value
                return cells, [*table.columns], [*table.index.names], [*table.dtypes]
        if hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray):
            return np.asarray(value)  # a tensor's pickle holds its address
        wrapped = None if self.is_own(type(value)) else inspect.getattr_static(value, "__wrapped__", None)
        return (type(value), wrapped) if isinstance(wrapped, FunctionType) else value

    def _visit(self, thing: FunctionType | type) -> None:
        if id(thing) in self.seen:
            return
        self.seen[id(thing)] = thing
        if isinstance(thing, type):
            if self.is_own(thing):
                fields = getattr(thing, "__pydantic_fields__", {}).items()
                defaults = {name: (field.default, field.default_factory) for name, field in fields}
                members = dict(_members(thing))
                for name in [
                    name for name, m in members.items() if isinstance(m, Number | list | set | dict)
                ]:
                    self._record(f"{thing.__name__}.{name}", members.pop(name))  # each may be a tally
                self._record(f"class {thing.__name__}", (thing.__bases__, members, defaults))
        elif self.is_own(thing):
            self._record(f"{thing.__name__}()", (thing.__code__, thing.__defaults__, thing.__kwdefaults__))
            for name, value in (*_enclosed(thing), *self._globals(thing)):
                self._record(name, value)
        elif hasattr(thing, "__wrapped__"):
            self._stand_in(thing.__wrapped__)
        else:  # a library may have made it around the user's data
            for name, value in _enclosed(thing):
                self._record(name, value)

    def _globals(self, function: FunctionType) -> Iterator[tuple[str, object]]:
        steps = list(_steps(function.__code__))
        used = dict.fromkeys(
            s.argval for s in steps if s.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
        )
        loaded = dict.fromkeys(step.argval for step in steps if step.opname == "LOAD_GLOBAL")
        found = deque((name, function.__globals__[name]) for name in loaded if name in function.__globals__)
        found.extend(each for each in _enclosed(function) if isinstance(each[1], ModuleType))
        found.extend(self._imported(function, steps))
        modules = set()
        while found:
            name, value = found.popleft()
            yield name, value
            if isinstance(value, ModuleType) and self.is_own(value) and value not in modules:
                modules.add(value)
                found.extend((f"{name}.{each}", vars(value)[each]) for each in used if each in vars(value))

    def _imported(self, function: FunctionType, steps: list[dis.Instruction]) -> Iterator[tuple[str, object]]:
        """The user's modules that a function imports in its body. No library is imported for this."""
        for at, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                level, members = steps[at - 2].argval, steps[at - 1].argval
                with suppress(Exception):  # the function may never get to an import that fails here
                    top = None if level else find_spec(step.argval.partition(".")[0])
                    if level or (top and top.name not in OURS and not _is_library(top)):
                        module = __import__(
                            step.argval, function.__globals__, None, members or ["__name__"], level
                        )
                        yield module.__name__, module


def _is_library(spec: ModuleSpec) -> bool:
    places = [spec.origin or "", *(spec.submodule_search_locations or ())]
    return spec.name in sys.stdlib_module_names or any(place.startswith(LIBRARIES) for place in places)


def _is_output(stream: io.IOBase) -> bool:
    return stream in (sys.stdout, sys.stderr) or not set(getattr(stream, "mode", "r")) & set("r+")


def _enclosed(function: FunctionType) -> Iterator[tuple[str, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            yield name, cell.cell_contents


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        if step.opname != "EXTENDED_ARG":
            yield from _steps(step.argval) if isinstance(step.argval, CodeType) else [step]


def _members(kind: type) -> Iterator[tuple[str, object]]:
    """What was written in a class's body, without what Python and pydantic add."""
    for name, member in vars(kind).items():
        member = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        is_written = isinstance(member, FunctionType) and not name.startswith("__annotate")
        if is_written or not (name.endswith("_") or name in ("_abc_impl", "model_config")):
            yield name, member
