"""Reads the genes of one pydantic model as those of another: an earlier and a later version of a genome."""

from typing import Any

from pydantic_core import to_jsonable_python

from evo_core.space.annotations import is_under
from evo_core.space.structure import (
    Either,
    Fields,
    Flags,
    Items,
    Leaf,
    Maybe,
    Part,
    Subset,
    Values,
    type_name,
)


class Translation:
    """Old genes under the paths that a part gives them. A path changes when a union comes or goes."""

    def __init__(self, part: Part, old: Values, path: str = "") -> None:
        self.values: Values = {}
        self._old, self._used, self._path = old, set[str](), path
        self._has_gaps = False
        self._read(part, path, None)

    @property
    def is_exact(self) -> bool:
        """Whether every old gene has found its place, and every new one has a default."""
        own = {name for name in self._old if not self._path or is_under(name, self._path)}
        return not self._has_gaps and own <= self._used | {f"{self._path}?"}

    @property
    def shares_genes(self) -> bool:
        """Whether any old gene has found its place."""
        return bool(self._used)

    def _read(self, part: Part, path: str, member: str | None) -> None:
        """`member` is the name of the old union's member that lies at `path`, if there was a union."""
        match part:
            case Maybe():
                self.values[part.switch] = member != "None"
                if member != "None":
                    self._read(part.part, path, member)
            case Either():
                self._either(part, path, member)
            case Fields() if member in (None, part.model.__name__):
                self._fields(part, f"{path}." if path else "")
            case Items() if member != "None":
                length = sum(self._has(f"{path}.{at}") for at in range(len(part.items)))
                self._take(f"{path}.length")
                self.values |= {part.length: length} if part.length else {}
                for at, item in enumerate(part.items[: length if part.length else None]):
                    self._field(item, f"{path}.{at}", ...)
            case Subset() | Flags() if member != "None":
                self._used |= {name for name, held in self._old.items() if is_under(name, path) and not held}
                for name in part.choices:
                    self.values[name] = bool(self._take(path + name.removeprefix(part.path)))
            case Leaf() if member == "None" or path in self._old:
                self.values[part.path] = None if member == "None" else self._take(path)
            case _:
                self._has_gaps = True

    def _field(self, part: Part, path: str, default: Any) -> None:
        if self._has(path):
            self._read(part, *self._unwrapped(part, path))
        elif default is not ...:
            part.read(default, self.values)
        else:
            self._has_gaps = True

    def _fields(self, part: Fields, prefix: str) -> None:
        for name, inner in part.parts.items():
            self._field(inner, prefix + name, part.defaults.get(name, ...))
        for name, (path, _) in part.kept.items():
            default = to_jsonable_python(part.defaults.get(name), fallback=type_name)
            if self._old.get(prefix + name, ...) == default:
                self.values[path] = self._take(prefix + name)

    def _unwrapped(self, part: Part, path: str) -> tuple[str, str | None]:
        """Where the old value lies, and which member of a union it was."""
        if f"{path}?" in self._old:
            return path, None if self._take(f"{path}?") else "None"
        name = self._old.get(path)
        is_none = name == "None" and isinstance(part, Maybe | Either)
        has_no_genes = isinstance(part, Either) and name in part.members
        if isinstance(name, str) and (is_none or has_no_genes or self._has(f"{path}.{name}")):
            return f"{path}.{self._take(path)}", name
        return path, None

    def _either(self, part: Either, path: str, member: str | None) -> None:
        if member is None:  # there was no union, so the genes must tell which member it is
            value = self._old.get(path, ...)
            fitting = [
                name
                for name, (_, typed, inner) in part.members.items()
                if inner and (value is ... or typed.accepts(value, strict=True))
                if Translation(inner, self._old, path).is_exact
            ]
            self._has_gaps |= len(fitting) > 1
            member = next(iter(fitting), None)
        if member is None or member not in part.members:
            self._has_gaps = True
            return
        self.values[part.path] = member
        if inner := part.members[member][2]:
            self._read(inner, path, None)

    def _has(self, path: str) -> bool:
        return any(is_under(name, path) for name in self._old)

    def _take(self, path: str) -> Any:
        self._used |= {path} & self._old.keys()
        return self._old.get(path)
