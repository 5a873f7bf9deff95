"""What a report shows of causal networks: their predictions, the best one, and the columns' roles."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evo_core.data.schema import Schema
from evo_core.errors import counted
from evo_core.families.causal.networks import SILENT, Networks
from evo_core.families.causal.protocol import CausalModel, StackedModel
from evo_core.families.causal.roles import INPUT, OUTPUT, ROLES, UNUSED, CausalSettings, Genome
from evo_core.families.causal.shallow.estimator import ShallowEstimator
from evo_core.families.interface import Findings
from evo_core.plots import Cell, Edge, Graph, Layer, Layers, Node, Plot, Shares, Table, Topic
from evo_core.plots.networks import INPUT_COLOUR, OUTPUT_COLOUR, columns_layer, in_ensemble
from evo_core.tabular.dataset import Dataset
from evo_core.tabular.explanation_plots import explanation_plots
from evo_core.tabular.metrics import rmse
from evo_core.tabular.prediction_plots import prediction_plots
from evo_core.types import Floats, Indices

NO_PROOF = "Roles are the ones that predict best; they are no proof of cause."
INFERRED = "A target on the input side is inferred as the value that best explains the outputs."
FILLED_ROWS = 200
HIDING_ROUNDS = 10

MOST_PER_SIDE = 20
MOST_HIDDEN = 12


def topics(
    findings: Findings, dataset: Dataset[CausalSettings], draw: Callable[[Schema, Any, Any], list[Plot]]
) -> list[Topic]:
    """Return the sections of a report."""
    schema, shown = dataset.encoded.schema, []
    if findings.model is not None and findings.test is not None:
        shown.append(Topic("Test rows", _on_test(dataset, findings.model, findings.test.arrays["values"])))
    if findings.model is not None:
        shown.append(Topic("Columns that matter", explanation_plots(findings.model)))
    if findings.best is not None:
        plots = draw(schema, findings.best, findings.model)
        if schema.targets and findings.traits:  # without a target, no role is searched for
            plots.append(_roles([column.name for column in schema.columns], findings.traits))
        shown.append(Topic("Network and roles", plots, NO_PROOF))
    return shown


def _on_test(dataset: Dataset[CausalSettings], model: CausalModel[Any], test: Floats) -> list[Plot]:
    schema = dataset.encoded.schema
    if not len(test):
        return []
    if not schema.targets:
        return [_filling(dataset, model, test[:: -(-len(test) // FILLED_ROWS)])]
    return prediction_plots(model, test)


def _filling(dataset: Dataset[CausalSettings], model: CausalModel[Any], test: Floats) -> Table:
    """Each known cell is hidden once, and the model fills it in again."""
    encoder, filled = dataset.encoded.encoder, np.empty_like(test)
    turns = np.arange(test.shape[1]) % HIDING_ROUNDS
    for turn in np.unique(turns):
        filled[:, turns == turn] = model.complete_values(np.where(turns == turn, np.nan, test))[
            :, turns == turn
        ]
    rows: list[list[Cell]] = []
    for at, (column, span) in enumerate(zip(dataset.encoded.schema.columns, encoder.spans(), strict=True)):
        units, is_known = dataset.rows[:, span], ~np.isnan(test[:, at])
        seen = encoder.codings[at].decode(units[~np.isnan(units[:, 0])])
        truth, ours = test[is_known, at], filled[is_known, at]
        if not len(seen) or not len(truth):
            continue
        if column.kind == "numeric":
            rows.append([column.name, "rmse", rmse(ours, truth), rmse(np.array(seen.mean()), truth)])
        else:
            commonest = np.bincount(seen.astype(np.intp)).argmax()
            rows.append([column.name, "error", np.mean(ours != truth), np.mean(commonest != truth)])
    caption = (
        f"The known cells of {len(test):,} test rows were hidden in turn and filled in again. "
        "The baseline is the column's mean or its commonest category."
    )
    return Table("Imputation, by column", ["column", "measure", "model", "baseline"], rows, caption=caption)


def _roles(names: Sequence[str], traits: Mapping[int, Mapping[str, Sequence[int]]]) -> Shares:
    roles = list(ROLES.values())
    counts = np.array([[each[role] for role in roles] for each in traits.values()], np.float32).T
    caption = "The share of the population that gave a column each role."
    return Shares("Roles as the search went on", names, roles, counts, caption=caption)


@dataclass(frozen=True)
class Connections:
    """A network as it is drawn."""

    letters: str  # a role per column
    strengths: Floats  # (columns, hidden) the length of the weights between a column's units and a hidden one

    def ranked(self, letter: str) -> Indices:
        """The columns in a role, the most strongly connected first."""
        order = np.argsort(-np.linalg.norm(self.strengths, axis=1), kind="stable")
        return np.array([at for at in order if self.letters[at] == letter], np.intp)


def network_plots(schema: Schema, genome: Genome, model: StackedModel[Any] | None) -> list[Plot]:
    """Return a drawing of the best network, a table of its roles, and any ensemble around it."""
    if model is not None:
        connections = _connections(schema, *model.best_network())
        caption = "A heavier line stands for larger weights."
    elif schema.targets:
        connections = Connections(
            genome.roles + genome.sides, np.full((len(schema.columns), genome.hidden), 0.0)
        )
        caption = "These are the roles of the best genome so far; its weights come when the run ends."
    else:
        return []
    if schema.targets:
        title, caption = f"The best network: {genome.direction}", f"Targets are in bold. {caption}"
        if INPUT in genome.sides:
            caption += f" {INFERRED}"
    else:
        title = "One of the best genome's networks"
        caption += " Without a target, the columns take turns on the output side of several networks."
    rows = [
        (f"{role} ({len(columns):,})", [schema.columns[at].name for at in columns])
        for letter, role in ROLES.items()
        if len(columns := connections.ranked(letter))
    ]
    order = "The most strongly connected come first." if model else ""
    plots: list[Plot] = [
        _graph(title, caption, schema, connections),
        Table("Its columns", ["role", "columns"], rows, caption=order),
    ]
    if model is not None and len(model.estimators) > 1:
        networks = [_shallow_network(schema, each) for each in model.estimators]
        plots.append(in_ensemble(networks, model.weights, [column.name for column in schema.targets]))
    return plots


def ends(schema: Schema, letters: str) -> tuple[Layer, Layer]:
    """Return a network's input and output layers."""
    targets, roles = (
        [column.name for column in schema.targets],
        list(zip(schema.columns, letters, strict=True)),
    )
    inputs, outputs = ([column.name for column, own in roles if own == side] for side in (INPUT, OUTPUT))
    return (
        columns_layer("inputs", inputs, targets, INPUT_COLOUR),
        columns_layer("outputs", outputs, targets, OUTPUT_COLOUR),
    )


def shallow_layers(width: int, activation: str) -> list[Layer]:
    """Return the one hidden layer of a shallow network."""
    return [Layer("hidden", width, [counted(width, f"{activation} unit")])]


def _shallow_network(schema: Schema, estimator: ShallowEstimator) -> Layers:
    owners = estimator.encoded.owners
    connections = _connections(schema, estimator.networks, owners[estimator.expansion.sources(len(owners))])
    (inputs, outputs), width = ends(schema, connections.letters), connections.strengths.shape[1]
    layers = [inputs, *shallow_layers(width, estimator.activation), outputs]
    return Layers(f"a shallow network of {width} units", layers, caption=INFERRED * estimator.infers)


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
