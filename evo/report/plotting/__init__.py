"""From plain-data plots to what `static/plots.js` shows: Plotly figures, or HTML for text and images."""

import json
from collections.abc import Callable
from typing import Any

from evo.report.plotting import charts, markup, networks
from evo.report.plotting.style import Figure
from evo_core.plots import Bars, Chart, Choice, Facts, Graph, Heatmap, Layers, Plot, Ranks, Shares, Table

# Each takes the plot, and whether the room is as narrow as a phone's.
FIGURES: dict[type[Plot], Callable[[Any, bool], Figure]] = {
    Bars: charts.bars,
    Chart: charts.chart,
    Graph: networks.graph,
    Heatmap: charts.heatmap,
    Layers: networks.layers,
    Ranks: charts.ranks,
    Shares: charts.shares,
}


def plot_json(plot: Plot) -> dict[str, Any]:
    """Return a plot as JSON values for `evoPlots.show`.

    Returns:
        Its `title` and `caption` as plain text, whether it is `wide`, and either its `html` or its `views`,
        among which a menu called `label` chooses. In those two, all text is escaped.

    Example:
        >>> from evo_core.plots import Axis
        >>> plot_json(Bars("Weights", ["a", "b"], [2, 1], Axis("kg")))["views"][0]["data"][0]["x"]
        [2, 1]
    """
    shown = {"title": plot.title, "caption": plot.caption, "wide": _is_wide(plot)}
    if isinstance(plot, Choice):
        return shown | {"label": plot.label, "views": list(map(_view, plot.options))}
    if isinstance(plot, Shares):
        return shown | {"label": "showing", "views": list(map(_view, charts.pages_of(plot)))}
    if isinstance(plot, tuple(FIGURES)):
        return shown | {"label": "", "views": [_view(plot) | {"caption": ""}]}
    return shown | {"html": markup.html(plot)}


def _view(plot: Plot) -> dict[str, Any]:
    figure = next(figure for kind, figure in FIGURES.items() if isinstance(plot, kind))
    (data, layout), (_, narrow) = figure(plot, False), figure(plot, True)
    changes = {key: value for key, value in narrow.items() if value != layout.get(key)}
    view = {"name": plot.title, "caption": plot.caption, "data": data, "layout": layout, "narrow": changes}
    return dict(json.loads(json.dumps(view, default=lambda scalar: scalar.item())))  # without NumPy's types


def _is_wide(plot: Plot) -> bool:
    """Whether it needs the page's whole width rather than half."""
    match plot:
        case Table():
            return markup.row_length(plot) > 48
        case Heatmap():
            return len(plot.columns) > 12
        case Graph():
            return not plot.has_arrows
        case Choice():
            return any(map(_is_wide, plot.options))
    return not isinstance(plot, Bars | Chart | Facts | Layers | Ranks | Shares)
