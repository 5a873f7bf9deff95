"""A whole model as a graph: parsing, the ensemble's average, calibration and the decision."""

import json
import warnings
from collections.abc import Callable, Collection
from functools import partial, reduce
from itertools import pairwise
from operator import add

import numpy as np
from google.protobuf.message import EncodeError

from evo.export.columns import parsed_rows
from evo.export.signature import Input
from evo_core.data.output import typed_labels
from evo_core.errors import DataWarning, Fix, UserError
from evo_core.learners.layout import Layout
from evo_core.learners.shallow.onnx import guessed_units
from evo_core.learners.tensors import TensorRows
from evo_core.nn.onnx import vote
from evo_core.onnx_graph import Graph, Tensor, concatenate, mean
from evo_core.tabular.calibration import KNOTS
from evo_core.tabular.ensemble_model import EnsembleModel
from evo_core.tabular.member import Member
from evo_core.tabular.metrics import LEAST_PROBABILITY

BLOCK_ROWS = 128


def onnx_model(model: EnsembleModel) -> bytes:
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
        scores = average.clip(LEAST_PROBABILITY).op("Log")
        if model.slopes:
            pieces = zip(model.slopes, pairwise(KNOTS.tolist()), strict=True)
            scores = reduce(add, [slope * scores.clip(*ends) for slope, ends in pieces])
        probabilities = (model.inverse_temperature * scores).softmax()
        labels = typed_labels(schema.targets[0])
        label = graph.constant(labels, labels.dtype).take(_decided(model, probabilities))
        outputs[_free("label", names)] = label, ["rows"]
        outputs[_free("probabilities", names)] = probabilities, ["rows", encoded.classes]
        metadata["classes"] = labels.tolist()
    else:
        outputs[_free("values", names)] = average, ["rows", encoded.outputs]
    if model.held_rows:
        _note(
            f"The file holds {model.held_rows:,} encoded training rows and their targets, for the neighbour "
            "heads. By default a run keeps only prototypes of five rows or more."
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


def _average(model: EnsembleModel, values: Tensor) -> Tensor:
    """The members' weighted mean: probabilities, or values in the table's own units."""
    rows, pairs = _rows(model, values), zip(model.weights, model.estimators, strict=True)
    first, *others = (_answers(member, rows) * weight for weight, member in pairs if weight)
    return sum(others, first)


def _rows(model: EnsembleModel, values: Tensor) -> TensorRows:
    """`EnsembleModel.rows`"""
    layout = model.preprocessor.layout
    rows = TensorRows.of(layout, values, [each.onnx(values) for each in model.preprocessor.fitted])
    if not model.imputer or not len(model.always_known):
        return rows
    own = TensorRows.of(Layout(layout.table), values) if layout.constructed else rows
    units = np.full(len(layout.owners), -1)  # for each feature, the unit that fills it
    units[layout.numbers.searchsorted(model.always_known)] = model.encoded.owners.searchsorted(
        model.always_known
    )
    guessed = guessed_units(model.imputer, own.units).take(units).astype(np.float32)
    return TensorRows(layout, rows.x.where(values.graph.constant(units >= 0, bool), guessed))


def _answers(member: Member, rows: TensorRows) -> Tensor:
    """`Member.predict`"""
    scores, has_classes = mean([each.onnx(rows) for each in member.joined]), rows.layout.table.classes
    answers = (scores * member.calibration).softmax() if has_classes else scores + member.calibration
    if member.neighbours and (head := member.head).layer is not None:
        votes, weight = vote(
            member.neighbours, member.predictors[0].onnx_hidden(rows, head.layer), head.power, head.count
        )
        answers = (votes + head.own_weight * answers) / (weight + head.own_weight)
    if has_classes:
        return answers
    shift, centre, scale, least, greatest = member.scale.target_terms
    values: Tensor = answers * scale + centre
    return (values.clip(least, greatest).op("Exp") - shift).clip(0) if member.scale.is_log else values


def _decided(model: EnsembleModel, probabilities: Tensor) -> Tensor:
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
