"""Plots that are text or images, as HTML. Whatever is not `Markup` is escaped, so a name is always text."""

import re
import struct
import zlib
from base64 import b64encode
from collections.abc import Iterable, Sequence

import numpy as np
from markupsafe import Markup, escape

from evo.report.plotting.style import digits_for
from evo_core.errors import number
from evo_core.plots import Cell, Facts, Images, Listing, Plot, Table
from evo_core.types import Floats

NUMERIC = re.compile(r"(-?\d[-+\d .,%±/e]*|nan|inf)?")
SMALLEST, LARGEST = 96, 320  # pixels along an image's longer side


def html(plot: Plot) -> Markup:
    """The HTML of a table, facts, a listing or images."""
    match plot:
        case Table():
            return _table(plot)
        case Facts():
            return facts(plot.facts)
        case Listing():
            return _tag("div", *(_tag("pre", block) for block in plot.blocks), class_="listing")
        case Images():
            return _tag("ul", *(_image(*each) for each in plot.images), class_="gallery")
    raise TypeError(f"A report cannot show a {type(plot).__name__}.")


def facts(pairs: Iterable[tuple[str, str | float]]) -> Markup:
    """A list of names with their values."""
    items = (_tag("div", _tag("dt", name), _tag("dd", number(value))) for name, value in pairs)
    return _tag("dl", *items, class_="facts")


def row_length(table: Table) -> int:
    """In letters, if no cell were wrapped."""
    columns = zip(*filter(None, [table.header, *table.rows]), strict=True)
    return sum(3 + max(len(number(cell)) for cell in column) for column in columns)


def _table(table: Table) -> Markup:
    columns = [_written(column) for column in zip(*table.rows, strict=True)]
    looks = ["number" if all(NUMERIC.fullmatch(str(cell)) for cell in each) else None for each in columns]

    def line(at: int, row: Iterable[Cell]) -> Markup:
        contents = [_content(cell, (at, column) in table.marked) for column, cell in enumerate(row)]
        return _tag("tr", *(_tag("td", c, class_=look) for c, look in zip(contents, looks, strict=True)))

    header = [_tag("th", name, class_=look) for name, look in zip(table.header, looks, strict=False)]
    head = _tag("thead", _tag("tr", *header)) if header else ""
    body = _tag("tbody", *(line(at, row) for at, row in enumerate(zip(*columns, strict=True))))
    return _tag("div", _tag("table", head, body), class_="scroll", tabindex=0)


def _written(column: Sequence[Cell]) -> list[Cell]:
    digits = digits_for(column)
    return [cell if isinstance(cell, list) else number(cell, digits) for cell in column]


def _content(cell: Cell, is_marked: bool) -> object:
    if isinstance(cell, list):
        return Markup(" ").join(_tag("bdi", name) for name in cell)
    return _tag("b", cell) if is_marked else cell


def _image(name: str, pixels: Floats) -> Markup:
    stride = -(-max(pixels.shape[:2]) // LARGEST)
    pixels = pixels[::stride, ::stride]
    width = pixels.shape[1] * max(1, SMALLEST // max(pixels.shape[:2]))
    source = "data:image/png;base64," + b64encode(_png(pixels)).decode()
    return _tag("li", _tag("img", src=source, alt=name, width=width), _tag("bdi", name), title=name)


def _png(pixels: Floats) -> bytes:
    height, width = pixels.shape[:2]
    lines = (np.nan_to_num(pixels).clip(0, 1) * 255).round().astype(np.uint8).reshape(height, -1)
    chunks = [
        b"IHDR" + struct.pack(">IIBB3x", width, height, 8, 2 if pixels.ndim == 3 else 0),  # RGB or grey
        b"IDAT" + zlib.compress(np.pad(lines, ((0, 0), (1, 0))).tobytes()),  # a line starts with its filter
        b"IEND",
    ]
    framed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _tag(name: str, *children: object, **attributes: object) -> Markup:
    """`_tag("td", "a < b", class_="number")`. An attribute that is None is left out."""
    written = "".join(
        f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items() if value is not None
    )
    content = "".join(map(escape, children))
    return Markup(f"<{name}{written}>" if name == "img" else f"<{name}{written}>{content}</{name}>")
