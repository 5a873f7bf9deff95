"""What a report shows of carved networks: their predictions, their first layer and their widths."""

from collections.abc import Mapping, Sequence

import numpy as np

from evo_core.errors import counted
from evo_core.families.carving.carve import carve
from evo_core.families.carving.dataset import CarvingDataset
from evo_core.families.carving.model import CarvingModel
from evo_core.families.carving.settings import Genome
from evo_core.families.carving.space import STARTS
from evo_core.families.carving.trainer import CarvedEstimator, CarvingTrainer
from evo_core.families.interface import Findings
from evo_core.plots import Axis, Cell, Chart, Images, Layer, Layers, Plot, Series, Shares, Table, Topic
from evo_core.plots.networks import INPUT_COLOUR, OUTPUT_COLOUR, in_ensemble
from evo_core.randomness import stream
from evo_core.tabular.explanation_plots import explanation_plots
from evo_core.tabular.prediction_plots import prediction_plots
from evo_core.threads import one_blas_thread
from evo_core.types import Floats

SHOWN_UNITS = 40
CARVED_ROWS = 1000
SHADES = "Grey is zero, and light is positive."


def topics(findings: Findings) -> list[Topic]:
    """Return the family's sections of a report."""
    dataset, model = CarvingDataset.open(findings.search), findings.model
    schema, shown, networks = dataset.encoded.schema, [], list[Plot]()
    if model is not None and findings.test is not None and schema.targets:
        test = findings.test.arrays["values"].astype(float)
        shown.append(Topic("Test rows", prediction_plots(model, test)))
    if model is not None:
        shown.append(Topic("Columns that matter", explanation_plots(model)))
    if dataset.inputs.image_shape and findings.best is not None:
        with one_blas_thread():
            networks.append(_first_layer(model) if model else _starting_layer(dataset, findings.best))
    if model is not None:
        drawn, targets = [_layers(model, each) for each in model.estimators], [c.name for c in schema.targets]
        networks.append(in_ensemble(drawn, model.weights, targets))
        networks += [_ensemble(model), *([_rounds(model.growth)] if model.growth else [])]
    if findings.traits:
        networks += _population(findings.traits)
    return [*shown, Topic("Networks", networks)]


def _first_layer(model: CarvingModel) -> Images:
    best = model.estimators[0]
    first, second = best.network.layers[:2]
    weight = np.linalg.norm(first.weights, axis=0) * np.linalg.norm(second.weights, axis=1)
    chosen = np.argsort(-weight, kind="stable")[:SHOWN_UNITS].tolist()
    patterns = model.inputs.basis.patterns(first.only(chosen), best.components)
    images = [
        (f"unit {k}", _image(p, model.inputs.image_shape)) for k, p in zip(chosen, patterns, strict=True)
    ]
    caption = f"The {len(chosen)} strongest of the best network's {len(weight):,} first units. {SHADES}"
    return Images("First-layer weights", images, caption=caption)


def _starting_layer(dataset: CarvingDataset, genome: Genome) -> Images:
    """No trained network is kept before the end, but carving a few units takes no time."""
    rng, basis = stream(dataset.seed, "picture"), dataset.inputs.basis
    training_set = CarvingTrainer(dataset).training_set(rng.permutation(len(dataset.rows))[:CARVED_ROWS])
    x, labels = (
        basis.project(training_set.x, genome.components),
        training_set.labels if genome.supervised else None,
    )
    patterns = basis.patterns(
        carve(x, min(genome.width, SHOWN_UNITS), genome.rule, rng, labels), genome.components
    )
    images = [
        (f"unit {k}", _image(pattern, dataset.inputs.image_shape)) for k, pattern in enumerate(patterns)
    ]
    caption = f"Units as the best genome so far starts them ({genome.start}), before any training. {SHADES}"
    return Images("First-layer weights", images, caption=caption)


def _image(pattern: Floats, shape: Sequence[int]) -> Floats:
    pixels = pattern.reshape(shape)
    pixels = pixels[:, :, :3] if shape[2] >= 3 else pixels[:, :, 0]
    return np.asarray(0.5 + pixels / (2 * np.abs(pixels).max() or 1))


def _layers(model: CarvingModel, estimator: CarvedEstimator) -> Layers:
    network, inputs, components = estimator.network, model.inputs.count, estimator.components
    outputs = len(network.layers[-1].bias)
    layers = [
        Layer("inputs", inputs, [counted(inputs, "unit")], colour=INPUT_COLOUR),
        *[Layer("projection", components, [counted(components, "component")])] * bool(components),
        *(
            Layer(f"hidden {number}", width, [counted(width, f"{network.activation} unit")])
            for number, width in enumerate(network.widths, 1)
        ),
        Layer("outputs", outputs, [counted(outputs, "unit")], colour=OUTPUT_COLOUR),
    ]
    return Layers(f"a network of {' + '.join(map(str, network.widths))} units", layers)


def _ensemble(model: CarvingModel) -> Table:
    rows: list[list[Cell]] = [
        [
            ", ".join(map(str, estimator.network.widths)),
            estimator.network.activation,
            estimator.components or "all inputs",
            estimator.network.size + estimator.components * model.inputs.count,
            weight,
        ]
        for estimator, weight in zip(model.estimators, model.weights, strict=True)
    ]
    header = ["widths", "activation", "components", "parameters", "weight"]
    return Table("The ensemble", header, rows, caption="The best genome's network comes first.")


def _rounds(growth: Sequence[Sequence[int]]) -> Chart:
    layers = enumerate(np.array(growth).T, 1)
    return Chart(
        "Widths over the rounds",
        Axis("round", "count"),
        Axis("units", "count", includes=[0]),
        [Series(f"layer {k}", np.arange(len(growth)), widths) for k, widths in layers],
        caption="The best finalist that grew, after the pruning of each round. Round 0 is its start.",
    )


def _population(traits: Mapping[int, Mapping[str, Sequence[int]]]) -> list[Plot]:
    least, median, most = np.array([each["units"] for each in traits.values()]).T
    starts = np.array([each["starts"] for each in traits.values()], np.float32).T
    return [
        Chart(
            "Widths over the generations",
            Axis("generation", "count"),
            Axis("hidden units", "count", includes=[0]),
            [Series("", list(traits), median, interval=(least, most))],
            caption="The population's median and range, over all layers. A growing network counts its caps.",
        ),
        Shares(
            "Starts as the search went on",
            ["start"],
            [*STARTS[1:], STARTS[0]],
            np.roll(starts, -1, axis=0)[None],
            caption="The share of the population with each start.",
        ),
    ]
