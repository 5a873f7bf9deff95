"""A whole model as a graph: parsing, the ensemble's average, calibration and the decision."""

import json
import warnings
from collections.abc import Callable, Collection
from functools import partial

import numpy as np
from google.protobuf.message import EncodeError

from evo.export.columns import date_parts, encoded_units, parsed_rows
from evo.export.networks import carved_answers, deep_answers, guessed_units, shallow_answers
from evo.export.signature import Input
from evo_core.data.output import typed_labels
from evo_core.errors import DataWarning, Fix, UserError
from evo_core.families.carving.model import CarvingModel
from evo_core.families.causal.deep.model import DeepModel
from evo_core.families.causal.shallow.family import ShallowModel
from evo_core.onnx_graph import Graph, Tensor, concatenate
from evo_core.tabular.metrics import LEAST_PROBABILITY

Exportable = DeepModel | ShallowModel | CarvingModel
BLOCK_ROWS = 128


def onnx_model(model: Exportable) -> bytes:
    """The graph of `model.predict`, with the names of the classes or targets as metadata."""
    schema, encoded, graph = model.schema, model.encoded, Graph()
    names = {column.name for column in schema.features}
    rows = parsed_rows(graph, schema.features)
    average = _in_blocks(partial(_average, model), rows, len(schema.features), encoded.outputs)
    metadata: dict[str, object] = {
        "targets": [target.name for target in schema.targets],
        "units": {column.name: unit for column in schema.columns if (unit := Input.of(column).unit)},
    }
    outputs: dict[str, tuple[Tensor, list[int | str]]] = {}
    if encoded.classes:
        probabilities = (model.inverse_temperature * average.clip(LEAST_PROBABILITY).op("Log")).softmax()
        labels = typed_labels(schema.targets[0])
        label = graph.constant(labels, labels.dtype).take(_decided(model, probabilities))
        outputs[_free("label", names)] = label, ["rows"]
        outputs[_free("probabilities", names)] = probabilities, ["rows", encoded.classes]
        metadata["classes"] = labels.tolist()
    else:
        values = average * encoded.scales[encoded.targets] + encoded.centres[encoded.targets]
        outputs[_free("values", names)] = values, ["rows", encoded.outputs]
    if isinstance(model, DeepModel) and model.held_rows:
        _note(
            f"The file holds {model.held_rows:,} encoded training rows and their targets, for the neighbour "
            "heads. A run with `model.neighbours: false` holds none."
        )
    try:
        return graph.to_bytes(outputs, **{key: json.dumps(value) for key, value in metadata.items()})
    except EncodeError:
        raise UserError(
            "This model is larger than the 2 GB that an ONNX file holds.",
            Fix("train a smaller ensemble", "model.ensemble"),
        ) from None


def _in_blocks(work: Callable[[Tensor], Tensor], x: Tensor, width: int, outputs: int) -> Tensor:
    """(rows, width) -> (rows, outputs), a block at a time, so that memory does not grow with rows × trees."""
    graph, rows = x.graph, x.op("Shape", end=1)
    some = rows.op("Max", [1])
    blocks = (some + (BLOCK_ROWS - 1)) / BLOCK_ROWS
    size = (some + blocks - 1) / blocks
    padding = concatenate([graph.integers([0, 0]), blocks * size - rows, graph.integers([0])])
    padded = concatenate([x, x.like(np.zeros((1, width)))], axis=0)  # `Pad` refuses a table without rows
    padded = padded.op("Pad", padding).slice(0, blocks * size, axis=0).reshape(blocks, size, width)
    return graph.scan(work, padded).reshape(-1, outputs).slice(0, rows, axis=0)


def _average(model: Exportable, rows: Tensor) -> Tensor:
    """`TableModel.average`"""
    rounded = encoded_units(rows, model.encoded)
    if isinstance(model, DeepModel) and len(model.always_known):
        rounded = _ready(model, rounded)
    units, used = rounded.astype(float), [at for at, weight in enumerate(model.weights) if weight]
    if isinstance(model, DeepModel):
        x = _features(model, rows, rounded)
        answers = [deep_answers(model.estimators[at], units, x) for at in used]
    elif isinstance(model, ShallowModel):
        answers = [shallow_answers(model.estimators[at], units) for at in used]
    else:
        watched, centre = model.inputs.watched, model.inputs.basis.centre
        indicators = [units.take(watched).isnan().astype(float)] if len(watched) else []
        x = concatenate([units.filled(centre[: len(centre) - len(watched)]), *indicators])
        answers = [carved_answers(model.estimators[at], x) for at in used]
    first, *others = (each * model.weights[at] for at, each in zip(used, answers, strict=True))
    average: Tensor = sum(others, first)
    return average


def _ready(model: DeepModel, units: Tensor) -> Tensor:
    """`DeepModel.ready`"""
    count = model.encoded.targets.start
    unknown = units.slice(0, 1) * np.full(model.encoded.is_target.sum(), np.nan)
    guessed = guessed_units(model.panel, concatenate([units, unknown]).astype(float)).slice(0, count)
    is_filled = units.graph.constant(np.isin(np.arange(count), model.always_known), bool)
    return units.where(is_filled, guessed.astype(np.float32))


def _features(model: DeepModel, rows: Tensor, units: Tensor) -> Tensor:
    """`Features.of`. These wide rows have no units for the targets."""
    features, targets = model.features, model.encoded.targets
    extras = [rows.take(features.categories)] if len(features.categories) else []
    extras += [date_parts(rows.take(features.dates))] if len(features.dates) else []
    wide = concatenate([units, *(each.astype(np.float32) for each in extras)])
    return wide.take(features.places - (features.places >= targets.stop) * (targets.stop - targets.start))


def _decided(model: Exportable, probabilities: Tensor) -> Tensor:
    """Each row's class index."""
    decision = model.decision
    if decision.threshold is None:
        return probabilities.op("ArgMax", axis=1, keepdims=0)
    is_below = probabilities.take(decision.positive) < decision.threshold
    return probabilities.graph.integers([decision.positive, 1 - decision.positive]).take(is_below)


def _free(output: str, inputs: Collection[str]) -> str:
    """In ONNX an input and an output cannot share a name."""
    name = output
    while name in inputs:
        name += "_"
    if name != output:
        _note(f"A column is called {output!r}, so the output of that name is called {name!r}.")
    return name


def _note(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=2)
