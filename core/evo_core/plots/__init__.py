"""What a family can show in a report. A plot is plain data: `evo.report` draws it and escapes its text."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from numpy.typing import ArrayLike

from evo_core.types import Floats

Cell = str | float | list[str]  # a list holds names


@dataclass(frozen=True)
class Plot:
    """What all plots have.

    Args:
        title: It stands above the plot.
        caption: It stands below.
        shows_rows: Whether single rows or images can be seen in it. A report has it only if asked to.
    """

    title: str
    _: KW_ONLY
    caption: str = ""
    shows_rows: bool = False


@dataclass(frozen=True)
class Topic:
    """A section of the report. One without plots is left out.

    Args:
        title: Its heading.
        plots: What it shows.
        lead: A sentence or two under the heading.
    """

    title: str
    plots: Sequence[Plot] = ()
    lead: str = ""


@dataclass(frozen=True)
class Table(Plot):
    """Rows of text and numbers.

    Args:
        header: The columns' names, if they have any.
        rows: The cells. A list in a cell holds names.
        marked: The row and column of each cell in bold.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    marked: Collection[tuple[int, int]] = ()


@dataclass(frozen=True)
class Facts(Plot):
    """A few named values.

    Args:
        facts: Pairs of a name and its value.
    """

    facts: Sequence[tuple[str, str | float]]


@dataclass(frozen=True)
class Listing(Plot):
    """Preformatted text.

    Args:
        blocks: Pieces that each stay together.
    """

    blocks: Sequence[str]


@dataclass(frozen=True)
class Axis:
    """One direction of a chart.

    Args:
        label: What it measures.
        kind: A count has whole ticks, and a share is written in percent. A magnitude is drawn
            logarithmically if its values are positive and far apart.
        includes: Values that are in view whatever the data.
        categories: Names for the values 0, 1 and so on. A value goes by the nearest one's name.
        ticks: The only values that are marked, if the others mean nothing.
    """

    label: str
    kind: Literal["number", "count", "share", "magnitude"] = "number"
    includes: Sequence[float] = ()
    categories: Sequence[str] = ()
    ticks: Sequence[float] = ()


@dataclass(frozen=True)
class Series:
    """Points of one colour.

    Args:
        name: For the legend, if not empty.
        x: (points,)
        y: (points,); one that is not finite leaves a gap.
        style: Steps hold each value until the next. A guide is a dashed grey line to compare with.
        interval: (points,) the low and the high ends of `y`.
        notes: For each point, a line that is shown on hover.
    """

    name: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "steps", "dots", "guide"] = "line"
    interval: tuple[ArrayLike, ArrayLike] | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Chart(Plot):
    """Lines and dots between two axes.

    Args:
        x: The horizontal axis.
        y: The vertical axis.
        series: What is drawn. The first lies on top.
    """

    x: Axis
    y: Axis
    series: Sequence[Series]


@dataclass(frozen=True)
class Bars(Plot):
    """A horizontal bar for each name, from the top down.

    Args:
        names: The bars' names.
        values: (names,)
        axis: What those measure.
        interval: (names,) the low and the high ends of `values`.
    """

    names: Sequence[str]
    values: ArrayLike
    axis: Axis
    interval: tuple[ArrayLike, ArrayLike] | None = None


@dataclass(frozen=True)
class Ranks(Plot):
    """A critical-difference diagram (Demšar, 2006).

    Args:
        names: The methods, the best first.
        ranks: Their mean ranks.
        difference: The least difference in rank that counts.
        groups: The places of the first and the last method of each group that is not told apart.
    """

    names: Sequence[str]
    ranks: Sequence[float]
    difference: float
    groups: Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Heatmap(Plot):
    """A labelled matrix in two colours.

    Args:
        row_label: What the rows are.
        column_label: What the columns are.
        rows: Their names.
        columns: Their names.
        values: (rows, columns) the numbers that are written.
        shades: (rows, columns) from -1 to 1; the sign picks the colour.
        key: What the shades -1 and 1 mean. Without the first, the key starts at 0.
    """

    row_label: str
    column_label: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: Floats
    shades: Floats
    key: tuple[str, str] | None = None


@dataclass(frozen=True)
class Shares(Plot):
    """For each of many things, how a whole was divided as the generations went by.

    Args:
        names: The things.
        parts: What each is divided into. The last is drawn as the background.
        counts: (names, parts, generations)
    """

    names: Sequence[str]
    parts: Sequence[str]
    counts: Floats


@dataclass(frozen=True)
class Node:
    """A point of a graph.

    Args:
        label: It is written on the side that faces away from the middle.
        x: From 0 at the left to 1.
        y: From 0 at the top to 1.
        colour: A place in the palette, or None for grey.
        is_marked: Whether it is in bold.
    """

    label: str
    x: float
    y: float
    colour: int | None = None
    is_marked: bool = False


@dataclass(frozen=True)
class Edge:
    """A line of a graph.

    Args:
        source: The place of the node where it starts.
        target: And of that where it ends.
        strength: From 0 to 1.
    """

    source: int
    target: int
    strength: float


@dataclass(frozen=True)
class Graph(Plot):
    """Placed nodes, and the lines between.

    Args:
        nodes: The nodes.
        edges: The lines.
        headings: They are spread evenly from left to right.
        has_arrows: Whether the lines are arrows. These bend around other nodes and each other.
    """

    nodes: Sequence[Node]
    edges: Sequence[Edge]
    headings: Sequence[str] = ()
    has_arrows: bool = False


@dataclass(frozen=True)
class Layer:
    """A row of units, of which a part is drawn if they are many.

    Args:
        name: Such as "hidden 1".
        units: How many it has.
        details: Short lines under the name.
        labels: For each unit, what is shown on hover.
        colour: A place in the palette, or None for grey.
        shape: How a unit is drawn.
        bypass: The place of an earlier layer that also feeds this one, past those between.
        weights: For each unit, its share of a blend. The layer before then feeds only the unit `fed`.
        fed: See `weights`.
    """

    name: str
    units: int
    details: Sequence[str] = ()
    _: KW_ONLY
    labels: Sequence[str] = ()
    colour: int | None = None
    shape: Literal["circle", "square", "diamond"] = "circle"
    bypass: int | None = None
    weights: Sequence[float] = ()
    fed: int = 0


@dataclass(frozen=True)
class Layers(Plot):
    """An architecture, from its inputs at the top to its answer at the bottom.

    Args:
        layers: Each feeds the next.
    """

    layers: Sequence[Layer]


@dataclass(frozen=True)
class Choice(Plot):
    """Several plots in one place, with a menu of their titles.

    Args:
        label: What the menu chooses.
        options: The plots. The first is shown at first.
    """

    label: str
    options: Sequence[Chart | Bars | Heatmap | Graph | Layers]


@dataclass(frozen=True)
class Images(Plot):
    """Arrays as images, reduced to 320 pixels a side at most.

    Args:
        images: Labels with pixels (height, width) or (height, width, 3), from 0 to 1.
    """

    images: Sequence[tuple[str, Floats]]
