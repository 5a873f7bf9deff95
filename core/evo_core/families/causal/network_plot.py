"""One causal network as a drawing: the user's columns on their sides, and the hidden units between."""

from dataclasses import dataclass

import numpy as np

from evo_core.data.schema import Schema
from evo_core.data.wording import counted
from evo_core.families.causal.genome import INPUT, OUTPUT, ROLES, UNUSED, Genome
from evo_core.families.causal.member import Member
from evo_core.families.causal.model import CausalModel
from evo_core.families.causal.networks import SILENT
from evo_core.plots import Edge, Graph, Node, Plot, Table
from evo_core.types import Floats, Indices

MOST_PER_SIDE = 20
MOST_HIDDEN = 12


@dataclass(frozen=True)
class Wiring:
    letters: str  # a role per column
    strengths: Floats  # (columns, hidden) the length of the weights between a column's units and a hidden one

    def ranked(self, letter: str) -> Indices:
        """The columns in a role, the most strongly connected first."""
        order = np.argsort(-np.linalg.norm(self.strengths, axis=1), kind="stable")
        return np.array([at for at in order if self.letters[at] == letter], np.intp)


def network_pictures(schema: Schema, genome: Genome, model: CausalModel | None) -> list[Plot]:
    if model is not None:
        wiring, caption = _trained(model), "A heavier line stands for larger weights."
        if (blended := np.count_nonzero(model.weights)) > 1:
            caption += f" The model itself blends the networks of {blended} genomes."
    elif schema.targets:
        wiring = Wiring(genome.roles + genome.sides, np.full((len(schema.columns), genome.hidden), 0.0))
        caption = "These are the roles of the best genome so far; its weights come when the run ends."
    else:
        return []
    if schema.targets:
        title, caption = f"The best network: {genome.direction}", f"Targets are in bold. {caption}"
        if INPUT in genome.sides:
            caption += " A target on the input side is inferred as the value that best explains the outputs."
    else:
        title = "One of the best genome's networks"
        caption += " Without a target, the columns take turns on the output side of several networks."
    rows = [
        (f"{role} ({len(columns):,})", [schema.columns[at].name for at in columns])
        for letter, role in ROLES.items()
        if len(columns := wiring.ranked(letter))
    ]
    order = "The most strongly connected come first." if model else ""
    return [
        _graph(title, caption, schema, wiring),
        Table("Its columns", ["role", "columns"], rows, caption=order),
    ]


def _trained(model: CausalModel) -> Wiring:
    member = model.best().members[0] if model.members else model.panels[0]
    owners = model.units.owners
    if isinstance(member, Member):
        networks, owners = member.networks, owners[member.design.sources(len(owners))]
    else:
        networks = member.network
    squares = np.zeros((len(model.units.schema.columns), networks.weights.shape[2]))
    np.add.at(squares, owners, np.square(networks.weights[0], dtype=float))
    letters = np.full(len(squares), UNUSED)
    letters[owners[networks.is_input[0]]], letters[owners[networks.is_output[0]]] = INPUT, OUTPUT
    is_padding = networks.hidden_bias[0] == SILENT
    return Wiring("".join(letters), np.sqrt(squares[:, ~is_padding]))


def _graph(title: str, caption: str, schema: Schema, wiring: Wiring) -> Graph:
    width, features = wiring.strengths.shape[1], len(schema.features)
    hidden = np.sort(np.argsort(-np.linalg.norm(wiring.strengths, axis=0), kind="stable")[:MOST_HIDDEN])
    ranked = [wiring.ranked(letter) for letter in (INPUT, OUTPUT)]
    # Targets are never the ones that are left out.
    sides = [sorted(sorted(each.tolist(), key=lambda at: at < features)[:MOST_PER_SIDE]) for each in ranked]
    tallest = max(len(hidden), *map(len, sides))

    def heights(count: int) -> list[float]:
        step = min(1 / count, 2 / tallest)
        return [0.5 + step * (place - (count - 1) / 2) for place in range(count)]

    nodes, edges = [Node("", 0.5, y) for y in heights(len(hidden))], []
    for side, columns in enumerate(sides):
        strengths = wiring.strengths[np.ix_(columns, hidden)]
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
    if wiring.strengths.any() and any(drawn < total for drawn, total, _ in layers):
        caption += " Of a large layer, the most strongly connected are drawn."
    return Graph(title, nodes, edges, headings, caption=caption)
