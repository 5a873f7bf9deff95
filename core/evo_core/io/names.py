"""Column names: making them unique, and finding the column that a user means."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from evo_core.errors import Fix, UserError, suggest


def generated_name(position: int) -> str:
    """The name of a column in a file without a header."""
    return f"c{position + 1}"


def tidy_name(label: object) -> str:
    """A column's label as text, in one Unicode form and with single spaces."""
    return " ".join(unicodedata.normalize("NFC", str(label)).split())


def loose_name(name: str) -> str:
    """What `Blood Pressure` and `blood_pressure` have in common."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def unique_names(labels: Iterable[object]) -> tuple[list[str], list[str]]:
    """A name for every column, and notes on those that had to be changed."""
    wanted = [tidy_name(label) for label in labels]
    names: list[str] = []
    notes, taken, seen = [], set(wanted), {""}
    for position, label in enumerate(wanted):
        name = label
        if label in seen:
            stem = name = label or generated_name(position)
            copy = 1
            while name in taken:
                copy += 1
                name = f"{stem}_{copy}"
            problem = f"repeats the name {label!r}" if label else "has no name"
            notes.append(f"Column {position + 1} {problem}, so it is called {name!r}.")
        seen.add(label)
        taken.add(name)
        names.append(name)
    return names, notes


def find_name(wanted: str, names: Sequence[str]) -> str | None:
    """The column with this name, or else the only one that differs in case, spaces or underscores alone."""
    if (name := tidy_name(wanted)) in names:
        return name
    alike = [other for other in names if name and loose_name(other) == loose_name(name)]
    return alike[0] if len(alike) == 1 else None


def resolve(wanted: Iterable[str], names: Sequence[str], setting: str) -> list[str]:
    """The columns that a setting names, each once."""
    found = []
    for name in map(tidy_name, wanted):
        if not (column := find_name(name, names) or (name.isdecimal() and find_name(f"c{name}", names))):
            cause = f"There is no column {name!r} ({setting})."
            if list(names) == [generated_name(position) for position in range(len(names))]:
                raise UserError(
                    f"{cause} The table has no header, so its columns are called c1 to {names[-1]}.",
                    Fix("take its first row as a header", "data.header", (True,)),
                )
            raise UserError(f"{cause} {suggest(name, names)}")
        found.append(column)
    return list(dict.fromkeys(found))
