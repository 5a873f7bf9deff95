"""What a report shows of the default preset: each architecture layer by layer, and the ensemble."""

from dataclasses import replace

from evo_core.data.schema import Schema
from evo_core.errors import counted
from evo_core.families.causal.deep.estimator import Estimator, TrainedSteps
from evo_core.families.causal.deep.genome import Architecture, DeepNetwork, StepLayer, in_words
from evo_core.families.causal.deep.model import DeepModel
from evo_core.families.causal.deep.network import TrainedNetwork
from evo_core.families.causal.plots import INFERRED, ends, shallow_layers
from evo_core.families.causal.roles import INPUT, ROLES
from evo_core.plots import Cell, Layer, Layers, Plot, Table
from evo_core.plots.networks import HEAD_COLOUR, in_ensemble


def architecture_plots(schema: Schema, genome: Architecture, model: DeepModel | None) -> list[Plot]:
    """Return the model's networks or, before the end, the best genome's; and the columns' roles."""
    letters = list(zip(schema.columns, genome.roles + genome.sides, strict=True))
    by_role = {role: [c.name for c, own in letters if own == letter] for letter, role in ROLES.items()}
    rows = [(f"{role} ({len(columns):,})", columns) for role, columns in by_role.items() if columns]
    roles = Table("The best genome's columns", ["role", "columns"], rows)
    if model is None:
        network = _network(schema, genome, None)
        caption = f"It is {network.title}. Of a wide layer, a part is drawn. {network.caption}"
        return [replace(network, title="The best genome so far, layer by layer", caption=caption), roles]
    networks = [_network(schema, each.genome, each) for each in model.estimators]
    targets = [column.name for column in schema.targets]
    return [in_ensemble(networks, model.weights, targets), _ensemble(model), roles]


def _network(schema: Schema, genome: Architecture, trained: Estimator | None) -> Layers:
    inputs, outputs = ends(schema, genome.roles + genome.sides)
    body = trained.bodies[0] if trained else None
    match genes := genome.body:
        case DeepNetwork():
            hidden = _deep(
                genes, len(body.scales) if isinstance(body, TrainedNetwork) else None, inputs.units
            )
        case StepLayer():
            hidden = _steps(genes, len(body.units.tests) if isinstance(body, TrainedSteps) else genes.trees)
        case _:
            hidden = shallow_layers(genes.hidden, genes.activation)
    if genome.target_transform == "log":
        outputs = replace(outputs, details=[*outputs.details, "as a logarithm"])
    layers, remarks = [inputs, *hidden, outputs], [INFERRED] * (INPUT in genome.sides)
    if trained and trained.neighbours and trained.head.layer is not None and isinstance(genes, DeepNetwork):
        rows, source = len(trained.neighbours.keys), len(hidden) - len(genes.layers) + trained.head.layer
        details = [counted(rows, "training row")]
        layers.append(
            Layer("neighbour head", rows, details, colour=HEAD_COLOUR, shape="diamond", bypass=source)
        )
        remarks.append(f"The training rows that are nearest in “{layers[source].name}” vote on the answer.")
    if isinstance(genes, StepLayer):
        remarks.append("A step unit is a leaf: it is on when all the thresholds on its way are met.")
    if trained and len(trained.bodies) > 1:
        remarks.append(f"It is trained from {len(trained.bodies)} seeds, and averaged.")
    return Layers(in_words(genome), layers, caption=" ".join(remarks))


def _deep(genes: DeepNetwork, embedded: int | None, inputs: int) -> list[Layer]:
    """How many units are `embedded` is known only after training."""
    layers = []
    if genes.embedding != "none":
        size = counted(embedded, "unit") if embedded else f"{genes.resolution} for each number"
        layers.append(Layer("embedding", embedded or inputs * genes.resolution, [size, genes.embedding]))
    for number, layer in enumerate(genes.layers, 1):
        extras = [f"dropout {layer.dropout:g}"] * bool(layer.dropout) + ["skip connection"] * layer.skip
        details = [counted(layer.width, f"{layer.activation} unit"), *extras]
        layers.append(
            Layer(f"hidden {number}", layer.width, details, bypass=len(layers) if layer.skip else None)
        )
    return layers


def _steps(genes: StepLayer, trees: int) -> list[Layer]:
    tests, leaves = trees * (genes.depth if genes.symmetric else 2**genes.depth - 1), trees * 2**genes.depth
    return [
        Layer("thresholds", tests, [f"{tests:,}", f"in {counted(trees, 'tree')}"], shape="square"),
        Layer(
            "step units", leaves, [f"{leaves:,}", f"of {counted(genes.depth, 'threshold')}"], shape="square"
        ),
    ]


def _ensemble(model: DeepModel) -> Table:
    rows: list[list[Cell]] = [
        [each["architecture"] + ", with a neighbour head" * each["neighbours"], each["weight"], each["seeds"]]
        for each in model.members()
    ]
    return Table("The ensemble", ["architecture", "weight", "seeds"], rows)
