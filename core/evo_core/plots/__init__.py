"""What a family can show in a report. A plot is plain data: `evo.report` draws it and escapes its text."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from numpy.typing import ArrayLike

from evo_core.types import Floats

Cell = str | float | list[str]  # a list holds names


@dataclass(frozen=True)
class Plot:
    title: str
    _: KW_ONLY
    caption: str = ""


@dataclass(frozen=True)
class Topic:
    """A section of the page. One without plots is left out."""

    title: str
    plots: Sequence[Plot]
    lead: str = ""


@dataclass(frozen=True)
class Table(Plot):
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    marked: Collection[tuple[int, int]] = ()  # the row and column of each cell in bold


@dataclass(frozen=True)
class Facts(Plot):
    facts: Sequence[tuple[str, str | float]]


@dataclass(frozen=True)
class Listing(Plot):
    blocks: Sequence[str]  # of preformatted text


@dataclass(frozen=True)
class Axis:
    label: str
    # A magnitude is drawn logarithmically if its values are positive and far apart.
    kind: Literal["number", "count", "share", "magnitude"] = "number"
    includes: Sequence[float] = ()


@dataclass(frozen=True)
class Series:
    name: str  # for the legend, if not empty
    x: ArrayLike  # (points,)
    y: ArrayLike  # (points,); one that is not finite leaves a gap
    style: Literal["line", "dots", "guide"] = "line"
    interval: tuple[ArrayLike, ArrayLike] | None = None  # (points,) the low and the high ends


@dataclass(frozen=True)
class Chart(Plot):
    x: Axis
    y: Axis
    series: Sequence[Series]


@dataclass(frozen=True)
class Heatmap(Plot):
    row_label: str
    column_label: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: Floats  # (rows, columns)
    shades: Floats  # (rows, columns) from -1 to 1; the sign picks one of two colours


@dataclass(frozen=True)
class Shares(Plot):
    """For each of many things, how a whole was divided as time went on."""

    names: Sequence[str]
    parts: Sequence[str]  # the last is drawn as the background
    counts: Floats  # (names, parts, steps)


@dataclass(frozen=True)
class Node:
    label: str
    x: float  # from 0 to 1; the label is on the side that faces away from the middle
    y: float  # from 0 at the top to 1
    colour: int | None = None  # a place in the palette, or grey
    is_marked: bool = False


@dataclass(frozen=True)
class Edge:
    source: int
    target: int
    strength: float  # from 0 to 1


@dataclass(frozen=True)
class Graph(Plot):
    nodes: Sequence[Node]
    edges: Sequence[Edge]
    headings: Sequence[str] = ()  # spread evenly from left to right
    has_arrows: bool = False


@dataclass(frozen=True)
class Images(Plot):
    images: Sequence[tuple[str, Floats]]  # labels with (height, width) or (height, width, 3), from 0 to 1
