"""Tables, with their columns of numbers set to the right; and lists of facts."""

import re
from collections.abc import Iterable

from markupsafe import Markup

from evo.report.drawing.markup import number, tag
from evo_core.plots import Cell, Table

NUMERIC = re.compile(r"(-?\d[-+\d .,%±/e]*|nan|inf)?")


def draw_table(table: Table) -> Markup:
    looks = [
        "number" if all(NUMERIC.fullmatch(number(cell)) for cell in column) else None
        for column in zip(*table.rows, strict=True)
    ]

    def line(at: int, row: Iterable[Cell]) -> Markup:
        contents = [_content(cell, (at, column) in table.marked) for column, cell in enumerate(row)]
        return tag("tr", *(tag("td", each, class_=look) for each, look in zip(contents, looks, strict=True)))

    header = [tag("th", name, class_=look) for name, look in zip(table.header, looks, strict=False)]
    head = tag("thead", tag("tr", *header)) if header else ""
    body = tag("tbody", *(line(at, row) for at, row in enumerate(table.rows)))
    return tag("div", tag("table", head, body), class_="scroll", tabindex=0)


def _content(cell: Cell, is_marked: bool) -> str:
    if isinstance(cell, list):
        return Markup(" ").join(tag("bdi", name) for name in cell)
    return tag("b", number(cell)) if is_marked else number(cell)


def draw_facts(facts: Iterable[tuple[str, str | float]]) -> Markup:
    items = (tag("div", tag("dt", name), tag("dd", number(value))) for name, value in facts)
    return tag("dl", *items, class_="facts")


def row_length(table: Table) -> int:
    """In letters, if no cell were wrapped."""
    columns = zip(*filter(None, [table.header, *table.rows]), strict=True)
    return sum(3 + max(len(number(cell)) for cell in column) for column in columns)
