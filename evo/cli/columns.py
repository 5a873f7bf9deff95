"""How each column was read, in a few lines however wide the table is."""

import re
from collections import defaultdict
from collections.abc import Sequence

from evo.cli.terminal import say, show_table, some

MOST_LINES = 8


def show_columns(columns: Sequence[tuple[str, str]]) -> None:
    """Print a line for each column or, if they are many, for each kind of column."""
    if len(columns) <= MOST_LINES:
        if columns:
            show_table(["column", "read as"], columns, stderr=True)
        return
    kinds = defaultdict[str, list[str]](list)
    for name, reading in columns:
        kinds[_kind(reading)].append(name)
    if len(kinds) > MOST_LINES:  # such as by many units
        kinds.clear()
        for name, reading in columns:
            kinds[re.sub(r"(,| \().*", "", _kind(reading))].append(name)
    rows = [(some(names, 40), kind) for kind, names in kinds.items()]
    show_table(["columns", "read as"], rows, stderr=True)
    say(f"run.json says more of all {len(columns):,}.")


def _kind(reading: str) -> str:
    """A reading without what is one column's own."""
    if re.match(r"[\d,]+ categories|'.* or missing$", reading):
        return "categories"
    return "ID" if reading.startswith("ID,") else reading
