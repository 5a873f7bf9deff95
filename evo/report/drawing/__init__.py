"""Plots as inline SVG and HTML. The browser sets the text, so names in any script need no font from us."""

from collections.abc import Callable
from typing import Any

from markupsafe import Markup

from evo.report.drawing.chart import draw_chart
from evo.report.drawing.graph import draw_graph
from evo.report.drawing.heatmap import draw_heatmap
from evo.report.drawing.images import draw_images
from evo.report.drawing.markup import tag
from evo.report.drawing.shares import draw_shares
from evo.report.drawing.table import draw_facts, draw_table, row_length
from evo_core.plots import Chart, Facts, Graph, Heatmap, Images, Listing, Plot, Shares, Table

DRAWERS: dict[type[Plot], Callable[[Any], Markup]] = {
    Chart: draw_chart,
    Facts: lambda plot: draw_facts(plot.facts),
    Graph: draw_graph,
    Heatmap: draw_heatmap,
    Images: draw_images,
    Listing: lambda listing: tag("div", *(tag("pre", block) for block in listing.blocks), class_="listing"),
    Shares: draw_shares,
    Table: draw_table,
}


def draw(plot: Plot) -> Markup:
    return DRAWERS[type(plot)](plot)


def is_wide(plot: Plot) -> bool:
    """Whether it needs the page's whole width rather than half."""
    if isinstance(plot, Table):
        return row_length(plot) > 48
    if isinstance(plot, Heatmap):
        return len(plot.columns) > 12
    return not isinstance(plot, Chart | Facts)
