"""What a report shows of the default preset: the best architecture layer by layer, and the ensemble."""

from collections.abc import Sequence
from itertools import pairwise, product

from evo_core.data.schema import Schema
from evo_core.errors import counted
from evo_core.families.causal.deep.genome import Architecture, DeepNetwork, StepLayer, in_words
from evo_core.families.causal.deep.model import DeepModel
from evo_core.families.causal.plots import MOST_PER_SIDE
from evo_core.families.causal.roles import INPUT, OUTPUT, ROLES, direction_of
from evo_core.plots import Cell, Edge, Graph, Node, Plot, Table

MOST_DRAWN = 8  # units of the widest layer


def architecture_plots(schema: Schema, genome: Architecture, model: DeepModel | None) -> list[Plot]:
    names, letters = [column.name for column in schema.columns], genome.roles + genome.sides
    by_role = {
        role: [n for n, own in zip(names, letters, strict=True) if own == letter]
        for letter, role in ROLES.items()
    }
    roles = [(f"{role} ({len(columns):,})", columns) for role, columns in by_role.items() if columns]
    plots = [
        _graph(schema, genome),
        Table("Its layers", ["layer", "size", "kind"], _layers(genome)),
        Table("Its columns", ["role", "columns"], roles),
    ]
    return plots if model is None else [*plots, _ensemble(model)]


def _layers(genome: Architecture) -> list[list[Cell]]:
    match body := genome.body:
        case DeepNetwork():
            embedding = f"{counted(body.resolution, 'unit')} for each number"
            rows: list[list[Cell]] = [["embedding", embedding, body.embedding]] * (body.embedding != "none")
            for number, layer in enumerate(body.layers, 1):
                extras = [f"dropout {layer.dropout:g}"] * bool(layer.dropout) + [
                    "skip connection"
                ] * layer.skip
                rows.append(
                    [f"hidden {number}", counted(layer.width, "unit"), ", ".join([layer.activation, *extras])]
                )
            return rows
        case StepLayer():
            size = f"up to {counted(body.trees, 'tree')} of {2**body.depth} units"
            return [["hidden 1", size, f"conjunctions of {counted(body.depth, 'threshold')}"]]
    return [["hidden 1", counted(body.hidden, "unit"), body.activation]]


def _widths(genome: Architecture) -> list[int]:
    match body := genome.body:
        case DeepNetwork():
            return [layer.width for layer in body.layers]
        case StepLayer():
            return [body.trees * 2**body.depth]
    return [body.hidden]


def _graph(schema: Schema, genome: Architecture) -> Graph:
    letters, widths, features = genome.roles + genome.sides, _widths(genome), len(schema.features)
    inputs, outputs = ([at for at, own in enumerate(letters) if own == letter] for letter in (INPUT, OUTPUT))
    # The targets come last, so they are never left out.
    hidden = [[None] * min(width, max(2, round(MOST_DRAWN * width / max(widths)))) for width in widths]
    columns: list[Sequence[int | None]] = [inputs[-MOST_PER_SIDE:], *hidden, outputs[-MOST_PER_SIDE:]]
    nodes, spans, tallest = list[Node](), [], max(map(len, columns))
    for depth, units in enumerate(columns):
        x, step = depth / (len(columns) - 1), min(1 / len(units), 2 / tallest)
        spans.append(range(len(nodes), len(nodes) + len(units)))
        for place, at in enumerate(units):
            y = 0.5 + step * (place - (len(units) - 1) / 2)
            named = at is not None and Node(schema.columns[at].name, x, y, int(x), is_marked=at >= features)
            nodes.append(named or Node("", x, y))
    edges = [Edge(a, b, 0.25) for before, after in pairwise(spans) for a, b in product(before, after)]
    headings = [
        counted(len(inputs), "input"),
        *(f"{width:,}" for width in widths),
        counted(len(outputs), "output"),
    ]
    caption = (
        f"The best genome is {in_words(genome)}. Targets are in bold. Of a large layer, a part is drawn."
    )
    return Graph(f"The best network: {direction_of(genome.sides)}", nodes, edges, headings, caption=caption)


def _ensemble(model: DeepModel) -> Table:
    members = model.members()
    rows: list[list[Cell]] = [
        [each["architecture"], each["weight"], str(each["seeds"]), "yes" if each["neighbours"] else "no"]
        for each in members
    ]
    held = f"For its neighbour heads the model holds {counted(model.held_rows, 'training row')}, encoded."
    header = ["architecture", "weight", "seeds", "neighbour head"]
    return Table("The ensemble", header, rows, caption=held * bool(model.held_rows))
