"""What a report shows of the paper's network: its connections and its columns' roles."""

from dataclasses import dataclass

import numpy as np

from evo_core.data.schema import Schema
from evo_core.errors import counted
from evo_core.families.paper.space import Genome
from evo_core.families.tabular.plots import INFERRED
from evo_core.learners.roles import INPUT, OUTPUT, ROLES, UNUSED
from evo_core.nn.stack import SILENT, Networks
from evo_core.plots import Edge, Graph, Node, Plot, Table
from evo_core.types import Floats, Indices

MOST_PER_SIDE = 20
MOST_HIDDEN = 12


@dataclass(frozen=True)
class Connections:
    """A network as it is drawn."""

    letters: str  # a role per column
    strengths: Floats  # (columns, hidden) the length of the weights between a column's units and a hidden one

    def ranked(self, letter: str) -> Indices:
        """The columns in a role, the most strongly connected first."""
        order = np.argsort(-np.linalg.norm(self.strengths, axis=1), kind="stable")
        return np.array([at for at in order if self.letters[at] == letter], np.intp)


def network_plots(schema: Schema, genome: Genome, trained: tuple[Networks, Indices] | None) -> list[Plot]:
    """Return a drawing of the best network, and a table of its roles. `trained` has the units' columns."""
    if trained:
        connections, caption = _connections(schema, *trained), "A heavier line stands for larger weights."
    else:
        connections = Connections(genome.roles + genome.sides, np.zeros((len(schema.columns), genome.hidden)))
        caption = "These are the roles of the best genome so far; its weights come when the run ends."
    caption = f"Targets are in bold. {caption}" + f" {INFERRED}" * (INPUT in genome.sides)
    rows = [
        (f"{role} ({len(columns):,})", [schema.columns[at].name for at in columns])
        for letter, role in ROLES.items()
        if len(columns := connections.ranked(letter))
    ]
    order = "The most strongly connected come first." if trained else ""
    graph = _graph(f"The best network: {genome.direction}", caption, schema, connections)
    return [graph, Table("Its columns", ["role", "columns"], rows, caption=order)]


def _connections(schema: Schema, networks: Networks, owners: Indices) -> Connections:
    """Of the first of the networks. `owners` has the column of each unit."""
    squares = np.zeros((len(schema.columns), networks.weights.shape[2]))
    np.add.at(squares, owners, np.square(networks.weights[0], dtype=float))
    letters = np.full(len(squares), UNUSED)
    letters[owners[networks.is_input[0]]], letters[owners[networks.is_output[0]]] = INPUT, OUTPUT
    is_padding = networks.hidden_bias[0] == SILENT
    return Connections("".join(letters), np.sqrt(squares[:, ~is_padding]))


def _graph(title: str, caption: str, schema: Schema, connections: Connections) -> Graph:
    width, features = connections.strengths.shape[1], len(schema.features)
    hidden = np.sort(np.argsort(-np.linalg.norm(connections.strengths, axis=0), kind="stable")[:MOST_HIDDEN])
    ranked = [connections.ranked(letter) for letter in (INPUT, OUTPUT)]
    # Targets are never the ones that are left out.
    sides = [sorted(sorted(each.tolist(), key=lambda at: at < features)[:MOST_PER_SIDE]) for each in ranked]
    tallest = max(len(hidden), *map(len, sides))

    def heights(count: int) -> list[float]:
        step = min(1 / count, 2 / tallest)
        return [0.5 + step * (place - (count - 1) / 2) for place in range(count)]

    nodes, edges = [Node("", 0.5, y) for y in heights(len(hidden))], []
    for side, columns in enumerate(sides):
        strengths = connections.strengths[np.ix_(columns, hidden)]
        strengths = strengths / strengths.max() if strengths.any() else strengths + 0.5
        for at, y, row in zip(columns, heights(len(columns)), strengths.tolist(), strict=True):
            edges += [Edge(len(nodes), unit, strength) for unit, strength in enumerate(row)]
            nodes.append(Node(schema.columns[at].name, side, y, colour=side, is_marked=at >= features))

    layers = [
        (len(sides[0]), len(ranked[0]), "input"),
        (len(hidden), width, "hidden unit"),
        (len(sides[1]), len(ranked[1]), "output"),
    ]
    headings = [
        (f"{drawn} of " if drawn < total else "") + counted(total, noun) for drawn, total, noun in layers
    ]
    if connections.strengths.any() and any(drawn < total for drawn, total, _ in layers):
        caption += " Of a large layer, the most strongly connected are drawn."
    return Graph(title, nodes, edges, headings, caption=caption)
