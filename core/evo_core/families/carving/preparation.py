"""From a config's table or arrays to a dataset for the workers and test rows for the end."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evo_core.batches import column_means
from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema, with_indicators
from evo_core.data.encoding import Coding, Encoder
from evo_core.data.inference import describe
from evo_core.data.preparation import split_keys, split_table, too_few
from evo_core.data.schema import Schema, Table
from evo_core.data.splits import positions
from evo_core.errors import Fix, UserError, listed
from evo_core.families.carving.archive import is_archive
from evo_core.families.carving.arrays import PARTS, Arrays, Shape, described, read_arrays
from evo_core.families.carving.dataset import Basis, CarvingDataset, Inputs
from evo_core.families.carving.settings import MAX_INPUTS, CarvingSettings, CarvingTask
from evo_core.families.interface import Prepared
from evo_core.io.limits import check_coded_size
from evo_core.randomness import stream
from evo_core.tabular.dataset import bundle_test_rows
from evo_core.threads import one_blas_thread
from evo_core.types import Floats, Indices

TRAIN, VALIDATION, TEST = range(len(PARTS))


def prepare(task: CarvingTask, given: object) -> Prepared:
    """Read, split and encode the task's data, or the frame that is `given` in its place."""
    parted = _split(task, given)
    table, schema, keys = parted.table, parted.table.schema, split_keys(parted.table, task)
    training, own, tested = (np.flatnonzero(parted.parts == part) for part in (TRAIN, VALIDATION, TEST))
    searched = np.concatenate([_sampled(training, keys[training], task), own])
    if (task.split.group or task.split.time) and np.ptp(keys[searched]) == 0:
        raise UserError(too_few(task))
    settings = _settled(CarvingSettings.model_validate(task.model), schema, len(searched), len(own) > 0)
    image_shape = _image_shape(parted, task.data.image_shape)
    if 0 not in settings.shift and not (image_shape and schema.targets):
        raise UserError("model.shift needs labelled images. If the rows are images, set data.image_shape.")
    encoded = EncodedSchema(schema, _encoder(table, searched, bool(image_shape)))
    check_coded_size(len(searched), len(encoded.owners))
    rows = encoded.encoder.encode(table.values[searched])
    inputs = _inputs(encoded, rows, image_shape, settings)
    dataset = CarvingDataset(settings, task.split, task.seed, encoded, rows, keys[searched], inputs, len(own))
    dataset, test = dataset.weighted(table, searched, task.data.weight), bundle_test_rows(table, tested, keys)
    test = Bundle({}, {**test.arrays, "values": _compact(test.arrays["values"])})
    columns = describe(schema)
    if image_shape:
        pixels = f"{schema.features[0].name} to {schema.features[-1].name}"
        columns[: len(schema.features)] = [(pixels, described(image_shape))]
    notes = list(schema.notes)
    if (task.data.train_rows or 0) > len(training):
        notes.append(f"data.train_rows is {task.data.train_rows:,}, but there are only {len(training):,}.")
    return Prepared(dataset.to_bundle(), test, columns, notes)


def _split(task: CarvingTask, given: object) -> Arrays:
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


def _sampled(rows: Indices, keys: Indices, task: CarvingTask) -> Indices:
    """The sample keeps the classes' shares, or whole groups, or the latest rows."""
    if task.data.train_rows is None:
        return rows
    position = positions(keys, task.split, stream(task.seed, "train rows"))
    return np.sort(rows[np.argsort(position, kind="stable")[-task.data.train_rows :]])


def _settled(settings: CarvingSettings, schema: Schema, rows: int, has_own: bool) -> CarvingSettings:
    if has_own and (settings.folds or 1) > 1:
        raise UserError("The file has its own validation part, so leave model.folds out.")
    settings = settings.model_copy(update={"folds": 1}) if has_own else settings
    return settings.with_defaults(rows, schema.task, batch_size=batch_size_for(rows))


def batch_size_for(rows: int) -> int:
    """The default batch size for a dataset of this many rows."""
    return 32 if rows <= 500 else 64 if rows <= 2000 else 128


def _image_shape(arrays: Arrays, asked: Shape | None) -> Shape:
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


def _encoder(table: Table, rows: Indices, are_pixels: bool) -> Encoder:
    """Pixels share one scale, from 0 to 1: on its own, a pixel that is seldom lit would be blown up."""
    schema, count = table.schema, len(table.schema.features)
    features = table.values[rows, :count]
    if np.isnan(features).all():
        raise UserError("Every feature of the training rows is missing.")
    if not are_pixels:
        return Encoder.learn(schema, table.values.astype(float, copy=False), rows, "robust")
    low, high = float(np.nanmin(features)), float(np.nanmax(features))
    pixel = Coding(centres=(low,), scale=high - low or 1.0)
    only_targets = schema.model_copy(update={"features": ()})
    targets = Encoder.learn(only_targets, table.values[:, count:], rows, "robust")
    return Encoder(codings=(pixel,) * count + targets.codings)


def _inputs(encoded: EncodedSchema, rows: Floats, image_shape: Shape, settings: CarvingSettings) -> Inputs:
    features = rows[:, : encoded.targets.start]
    if features.shape[1] > MAX_INPUTS:
        raise UserError(
            f"With a unit for each category, the table has {features.shape[1]:,} inputs; the limit is "
            f"{MAX_INPUTS:,}.",
            Fix("leave out a column with many categories", "data.drop"),
        )
    has_indicators = bool(encoded.schema.targets) and not image_shape
    watched = encoded.indicator_units(rows) if has_indicators else np.empty(0, np.intp)
    x = with_indicators(features, watched, column_means(features, np.arange(len(rows))))
    with one_blas_thread():
        basis = Basis.learn(x, max((k for k in settings.components if k < x.shape[1]), default=0))
    return Inputs(watched, basis, image_shape)


def _compact(values: Floats) -> NDArray[Any]:
    """Most images are bytes, and so are their labels."""
    with np.errstate(invalid="ignore"):
        narrow = values.astype(np.uint8)
    return narrow if (narrow == values).all() else values
