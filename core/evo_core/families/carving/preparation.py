"""From a config's table or arrays to the rows that train, validate and test, and how pixels are scaled."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evo_core.data.encoding import Coding, Encoder
from evo_core.data.preparation import split_table
from evo_core.data.schema import Table
from evo_core.data.splits import positions
from evo_core.errors import Fix, UserError, listed
from evo_core.families.carving.archive import is_archive
from evo_core.families.carving.arrays import PARTS, Arrays, Shape, described, read_arrays
from evo_core.families.carving.settings import CarvingTask
from evo_core.randomness import stream
from evo_core.types import Floats, Indices

TRAIN, VALIDATION, TEST = range(len(PARTS))


def parted(task: CarvingTask, given: object) -> Arrays:
    source = task.data.source
    if given is not None or source is None or not is_archive(source):
        table, fold = split_table(task, given, keep_columns=task.data.image_shape is not None)
        return Arrays(table, np.isin(np.arange(len(table.values)), fold.validation) * TEST, ())
    if task.split.group or task.split.time:
        raise UserError(f"{source} has no named columns to split by. Give it x_val and x_test arrays.")
    arrays = read_arrays(source, task.data)
    table, _ = split_table(replace(task, split=task.split.model_copy(update={"test": 0})), arrays.table)
    parts = arrays.parts.copy()
    if TEST not in parts:
        training = np.flatnonzero(parts == TRAIN)
        _, fold = split_table(task, replace(table, values=table.values[training]))
        parts[training[fold.validation]] = TEST
    return Arrays(table, parts, arrays.image_shape)


def sampled(rows: Indices, keys: Indices, task: CarvingTask) -> Indices:
    """The sample keeps the classes' shares, or whole groups, or the latest rows."""
    if task.data.train_rows is None:
        return rows
    position = positions(keys, task.split, stream(task.seed, "train rows"))
    return np.sort(rows[np.argsort(position, kind="stable")[-task.data.train_rows :]])


def image_shape_of(arrays: Arrays, asked: Shape | None) -> Shape:
    if asked is None:
        return arrays.image_shape
    shape, features = (*asked, 1)[:3], arrays.table.schema.features
    if arrays.image_shape not in ((), shape):
        raise UserError(
            f"data.image_shape is {list(asked)}, but the file has {described(arrays.image_shape)}."
        )
    if math.prod(shape) != len(features):
        raise UserError(
            f"data.image_shape {list(asked)} needs {math.prod(shape):,} feature columns, and there are "
            f"{len(features):,}.",
            Fix("leave out those that are not pixels", "data.drop"),
        )
    if words := [column.name for column in features if column.kind != "numeric"]:
        raise UserError(f"With data.image_shape every feature is a pixel, but {listed(words)} is no number.")
    return shape


def pixel_encoder(table: Table, rows: Indices) -> Encoder:
    """Pixels share one scale, from 0 to 1: on its own, a pixel that is seldom lit would be blown up."""
    schema, count = table.schema, len(table.schema.features)
    features = table.values[rows, :count]
    low, high = float(np.nanmin(features)), float(np.nanmax(features))
    pixel = Coding(centres=(low,), scale=high - low or 1.0)
    targets = Encoder.learn(
        schema.model_copy(update={"features": ()}), table.values[:, count:], rows, "robust"
    )
    return Encoder(codings=(pixel,) * count + targets.codings)


def compact(values: Floats) -> NDArray[Any]:
    """Most images are bytes, and so are their labels."""
    with np.errstate(invalid="ignore"):
        narrow = values.astype(np.uint8)
    return narrow if (narrow == values).all() else values
