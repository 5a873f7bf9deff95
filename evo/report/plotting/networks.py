"""Graphs and architectures, as Plotly figures. Each function takes a plot, and whether its room is narrow."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise, product

import numpy as np

from evo.report.plotting.style import (
    GREY,
    LETTER,
    Figure,
    Json,
    colour,
    hover,
    literal,
    text_width,
    two_lines,
)
from evo_core.errors import number
from evo_core.plots import Edge, Graph, Layer, Layers, Node
from evo_core.types import Floats

HIDDEN: Json = {"visible": False, "fixedrange": True}
RADIUS = 6  # of a node, in pixels
CLEARANCE = 0.035  # between an arrow and a node that it passes, as a share of the graph's size
BENDS = (0.0, 0.08, -0.08, 0.16, -0.16, 0.26, -0.26, 0.4, -0.4)  # as shares of an arrow's length
ALONG = np.linspace(0, 1, 17)[:, None]
MOST_UNITS = 12  # drawn of a layer
LINE = 16  # pixels for a line of text


def graph(plot: Graph, is_narrow: bool) -> Figure:
    """Nodes where the family has put them, with their labels in the margins."""
    nodes, letters = plot.nodes, 11 if is_narrow else 14 if plot.has_arrows else 30
    places = np.array([(node.x, node.y) for node in nodes], float).reshape(-1, 2)
    edges = sorted(plot.edges, key=lambda edge: edge.strength)
    if plot.has_arrows:
        pairs = {(edge.source, edge.target) for edge in edges}
        data = [_arrow(plot, e, route(places, e, (e.target, e.source) in pairs)) for e in edges]
    else:
        alike = defaultdict(list)
        for edge in edges:
            look = nodes[edge.source].colour, round(float(edge.strength), 1)
            alike[look].append(places[[edge.source, edge.target]])
        data = [_lines(lines, colour(place), strength) for (place, strength), lines in alike.items()]
    marker = {
        "color": [colour(node.colour) for node in nodes],
        "size": [2 * RADIUS + 4 * node.is_marked for node in nodes],
    }
    data.append(_dots(places, marker, [hover(node.label) for node in nodes]))

    sides = [[node for node in nodes if (node.x >= 0.5) == is_right] for is_right in (False, True)]
    left, right = (
        16 + LETTER * 1.1 * min(letters, max((text_width(str(node.label)) for node in side), default=0))
        for side in sides
    )
    rows = max(sum(bool(node.label) for node in side) for side in sides)
    rows = max(rows, np.unique(places[:, 0], return_counts=True)[1].max(initial=0))
    height = max(42 * rows, 320) if plot.has_arrows else max(30 * rows, 150)
    labels = [_label(node, letters) for node in nodes if node.label]
    top = 8 + bool(plot.headings) * LINE * (3 if is_narrow else 1.5)
    layout = {
        "height": height + top + 8,
        "margin": {"l": left, "r": right, "t": top, "b": 8},
        "xaxis": HIDDEN | {"range": [-0.03, 1.03]},
        "yaxis": HIDDEN | {"range": [1.03, -0.03]},
        "annotations": [*labels, *_headings(plot, is_narrow)],
    }
    return Figure(data, layout)


def route(places: Floats, edge: Edge, is_mutual: bool) -> Floats:
    """The points (points, 2) of an arrow, bent as little as it takes to clear the other nodes."""
    start, end = places[edge.source], places[edge.target]
    others = np.delete(places, [edge.source, edge.target], axis=0)
    aside = (end - start)[::-1] * (-1, 1)

    def curve(bend: float, along: Floats) -> Floats:
        return np.asarray(start + along * (end - start) + 4 * along * (1 - along) * bend * aside)

    def room(bend: float) -> float:
        points = curve(bend, np.linspace(0, 1, 65)[:, None])
        is_inside = points.min() >= -0.03 and points.max() <= 1.03
        return float(np.linalg.norm(points[:, None] - others, axis=2).min(initial=CLEARANCE)) - (
            not is_inside
        )

    return curve(max((bend for bend in BENDS if bend > 0 or not is_mutual), key=room), ALONG)


def _arrow(plot: Graph, edge: Edge, points: Floats) -> Json:
    source, target = plot.nodes[edge.source], plot.nodes[edge.target]
    trace = _lines([points], colour(source.colour), float(edge.strength), least_opacity=0.4)
    return trace | {
        "mode": "lines+markers",
        "marker": _head(len(points), RADIUS + 2 * target.is_marked),
        "hoverinfo": "text",
        "hovertext": hover(f"{source.label} → {target.label}: {number(round(edge.strength, 2))}"),
    }


def _head(points: int, standoff: int) -> Json:
    """A marker at the last point of a line."""
    look = {"symbol": "arrow", "angleref": "previous", "opacity": 1, "line": {"width": 0}}
    return look | {"size": [0] * (points - 1) + [11], "standoff": [0] * (points - 1) + [standoff]}


def _label(node: Node, letters: int) -> Json:
    text, is_left = two_lines(node.label, letters), node.x < 0.5
    return {
        "text": f"<b>{text}</b>" if node.is_marked else text,
        "x": float(node.x),
        "y": float(node.y),
        "xanchor": "right" if is_left else "left",
        "align": "right" if is_left else "left",
        "xshift": -9 if is_left else 9,
    }


def _headings(plot: Graph, is_narrow: bool) -> Iterator[Json]:
    """In a narrow room, every other one is a line higher."""
    places = np.linspace(0, 1, len(plot.headings)).tolist()
    for at, (heading, x) in enumerate(zip(plot.headings, places, strict=True)):
        above = {"y": 1, "yref": "paper", "yanchor": "bottom", "yshift": LINE * (at % 2) * is_narrow}
        yield {"text": literal(heading, 24), "x": x} | above


def layers(plot: Layers, is_narrow: bool) -> Figure:
    """A row of units for each layer, with its name at the left."""
    shown = [_shown_units(layer, max(each.units for each in plot.layers)) for layer in plot.layers]
    rows = [
        np.column_stack([(np.arange(len(units)) - (len(units) - 1) / 2), np.full(len(units), depth)])
        for depth, units in enumerate(shown)
    ]
    data = []
    for (before, after), layer, units in zip(pairwise(rows), plot.layers[1:], shown[1:], strict=True):
        fed = after[[units.index(layer.fed)]] if len(layer.weights) else after
        strength = 0.15 if len(before) * len(fed) > 30 else 0.5
        data.append(_lines(map(np.array, product(before, fed)), GREY, strength))
    for depth, layer in enumerate(plot.layers):
        if layer.bypass is not None:
            data.append(_bypass(rows[layer.bypass : depth + 1], plot.layers[layer.bypass], layer))
    data += map(_units, plot.layers, shown, rows)

    letters = 20 if is_narrow else 28
    names = [
        "<br>".join([f"<b>{literal(layer.name, letters)}</b>", *(literal(d, letters) for d in layer.details)])
        for layer in plot.layers
    ]
    lines = 1 + max((len(layer.details) for layer in plot.layers), default=0)
    reach = max(map(len, rows), default=0) / 2
    has_bypass = any(layer.bypass is not None for layer in plot.layers)
    layout = {
        "height": 16 + len(rows) * max(58, LINE * lines + 12),
        "xaxis": HIDDEN | {"range": [-reach - 0.3, reach + (1.8 if has_bypass else 0.3)]},
        "yaxis": {"tickvals": list(range(len(rows))), "ticktext": names, "range": [len(rows) - 0.5, -0.5]}
        | {"showgrid": False, "fixedrange": True},
    }
    return Figure(data, layout)


def _shown_units(layer: Layer, widest: int) -> list[int]:
    """A wider layer gets more. The last named unit is never left out, nor the one that is fed."""
    share = 1 if len(layer.labels) else (layer.units / max(widest, 1)) ** 0.5
    count = min(layer.units, max(3, round(MOST_UNITS * share)))
    last = layer.fed if layer.fed >= count - 1 else layer.units - 1
    return [*range(count - 1), last][:count]


def _units(layer: Layer, shown: list[int], places: Floats) -> Json:
    marker: Json = {"color": colour(layer.colour), "symbol": layer.shape, "size": 11}
    if len(layer.weights):
        marker["size"] = [round(6 + 20 * layer.weights[at] ** 0.5) for at in shown]
        marker["color"] = [colour(layer.colour if at == layer.fed else None) for at in shown]
    if len(layer.labels):
        return _dots(places, marker, [hover(layer.labels[at]) for at in shown])
    return _dots(places, marker, [hover(layer.name, *layer.details)] * len(shown))


def _bypass(rows: list[Floats], source: Layer, target: Layer) -> Json:
    """An arrow at the right of `rows`, from the first to the last."""
    start, end = rows[0][-1], rows[-1][-1]
    turn = max(row[-1, 0] for row in rows) + 2.2
    x = (1 - ALONG) ** 3 * start[0] + 3 * ALONG * (1 - ALONG) * turn + ALONG**3 * end[0]
    points = np.hstack([x, start[1] + ALONG * (end[1] - start[1])])
    return _lines([points], colour(target.colour), 0.7, least_opacity=0.8) | {
        "mode": "lines+markers",
        "marker": _head(len(points), RADIUS),
        "hoverinfo": "text",
        "hovertext": hover(f"{source.name} → {target.name}"),
    }


def _lines(lines: Iterable[Floats], shade: str, strength: float, least_opacity: float = 0.14) -> Json:
    """Each line is (points, 2)."""
    points = [point for line in lines for point in [*line.round(3).tolist(), [None, None]]][:-1]
    return {
        "x": [x for x, _ in points],
        "y": [y for _, y in points],
        "mode": "lines",
        "line": {"color": shade, "width": round(0.7 + 1.8 * strength**2, 2)},
        "opacity": round(least_opacity + (0.9 - least_opacity) * strength**1.5, 2),
        "hoverinfo": "skip",
    }


def _dots(places: Floats, marker: Json, notes: list[str]) -> Json:
    x, y = places.round(3).T.tolist()
    trace = {"x": x, "y": y, "mode": "markers", "hovertext": notes, "hoverinfo": "text", "cliponaxis": False}
    return trace | {"marker": marker | {"opacity": 1, "line": {"width": 0}}}
