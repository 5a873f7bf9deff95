"""Nodes where the family has put them, and the edges between."""

from collections import Counter

import numpy as np
from markupsafe import Markup

from evo.report.drawing.markup import colour, label, svg, tag
from evo_core.plots import Edge, Graph, Node
from evo_core.types import Floats

WIDTH, MARGIN, TOP, ROW, FONT, RADIUS = 1040, 270, 36, 24, 13, 6


def draw_graph(graph: Graph) -> Markup:
    tallest = max(Counter(node.x for node in graph.nodes).values(), default=0)
    height, span = max(ROW * tallest, 400 if graph.has_arrows else 150), WIDTH - 2 * MARGIN
    places = np.array([(MARGIN + node.x * span, TOP + node.y * height) for node in graph.nodes])
    parts = [
        tag("text", heading, x=x, y=14, class_="middle axis")
        for heading, x in zip(
            graph.headings, np.linspace(MARGIN, MARGIN + span, len(graph.headings)), strict=True
        )
    ]
    edges = [_edge(edge, graph, places) for edge in sorted(graph.edges, key=lambda edge: edge.strength)]
    parts.append(tag("g", *edges, class_="edges"))
    parts += [_node(node, *place) for node, place in zip(graph.nodes, places.tolist(), strict=True)]
    return svg(graph.title, WIDTH, TOP + height + 14, parts)


def _edge(edge: Edge, graph: Graph, places: Floats) -> Markup:
    start, end = places[edge.source], places[edge.target]
    corners = [start, end]
    if graph.has_arrows:
        along = (end - start) / max(float(np.linalg.norm(end - start)), 1)
        tip, across = end - (RADIUS + 3) * along, along[::-1] * (1, -1)
        corners = [start, tip, tip - 9 * along + 4 * across, tip, tip - 9 * along - 4 * across]
    return tag(
        "path",
        d="M" + " ".join(f"{x:.0f} {y:.0f}" for x, y in corners),
        class_=colour(graph.nodes[edge.source].colour),
        stroke_width=0.5 + 2 * edge.strength**2,
        opacity=0.14 + 0.66 * edge.strength**2,
    )


def _node(node: Node, x: float, y: float) -> Markup:
    is_left = node.x < 0.5
    dot = tag("circle", cx=x, cy=y, r=RADIUS + 2 * node.is_marked, class_=colour(node.colour))
    ems = (MARGIN - 16) / FONT / (1.1 if node.is_marked else 1)
    name = label(node.label, ems, x=x + (-14 if is_left else 14), y=y, class_="end" if is_left else None)
    return tag("g", dot, node.label and name, class_="node centred" + " marked" * node.is_marked)
