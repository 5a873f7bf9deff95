"""Arrays as a table: a row for each image or case, a column for each of its numbers, and its labels."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evo_core.data.schema import Column, Schema, Table
from evo_core.errors import DataWarning, Fix, UserError, counted, listed
from evo_core.families.carving.archive import Archive, usual_name
from evo_core.families.carving.settings import CarvingData
from evo_core.io.limits import FEW_VALUES, MIN_ROWS
from evo_core.learners.carving.genes import MAX_INPUTS
from evo_core.types import Floats, Indices

PARTS = ("train", "val", "test")
MOST_CHANNELS = 4
ODD_SCALE = 20  # values that span this many times more or less than in training are probably in other units
Shape = tuple[int, ...]

MAX_OUTPUTS = 1000  # classes or numeric targets
TARGET = "y"
Targets = tuple[tuple[Column, ...], Floats, list[str]]  # with values (rows, targets), and notes


@dataclass(frozen=True)
class Arrays:
    """A table whose rows are assigned to the training, validation and test sets."""

    table: Table
    parts: Indices  # (rows,) each row's place in PARTS
    image_shape: Shape  # (height, width, channels), or empty


def read_arrays(source: str, data: CarvingData) -> Arrays:
    """Read the `.npz` or `.npy` file `source`, as the config's `data` section says."""
    has_target = data.task != "completion"
    arrays, notes = _load(source, data, has_target)
    parts = [part for part in PARTS if f"x_{part}" in arrays]
    flat = {part: flattened(arrays[f"x_{part}"], f"x_{part}") for part in parts}
    if len({(x.shape[1], shape) for x, shape in flat.values()}) > 1:
        shapes = ", ".join(f"x_{part} is {arrays[f'x_{part}'].shape}" for part in parts)
        raise UserError(f"The rows of all parts must have one shape, but {shapes}.")
    x = np.concatenate([x for x, _ in flat.values()])
    places = np.repeat([PARTS.index(part) for part in parts], [len(x) for x, _ in flat.values()])
    targets: tuple[Column, ...] = ()
    y: Floats = np.empty((len(x), 0))
    if has_target:
        targets, y, said = infer_labels(_labels(arrays, parts), arrays.get("class_names"), data.task)
        notes += said
    is_exact = not targets or targets[0].kind == "categorical"  # float32 holds a class's index
    values = np.hstack([x, y.astype(np.float32 if is_exact else float)])
    if infinite := int(np.isinf(values).sum()):
        values[np.isinf(values)] = np.nan
        notes.append(f"{counted(infinite, 'infinite cell')} counted as missing.")
    rows = np.flatnonzero(~np.isnan(y).any(axis=1) if has_target else ~np.isnan(values).all(axis=1))
    if len(rows) < len(x):
        notes.append(
            f"Left out {counted(len(x) - len(rows), 'row')} with no {'label' if has_target else 'value'}."
        )
    if (count := int((places[rows] == 0).sum())) < MIN_ROWS:
        raise UserError(f"{source} has {counted(count, 'training row')}; learning needs at least {MIN_ROWS}.")
    notes += _compare_scales({part: values[places == PARTS.index(part), : x.shape[1]] for part in parts})
    image_shape, side = flat["train"][1], math.isqrt(x.shape[1])
    if not image_shape and not data.image_shape and side >= 8 and side**2 == x.shape[1]:
        notes.append(f"If the rows are images, say so with `data.image_shape: [{side}, {side}]`.")
    features = tuple(Column(name=f"x{k}", kind="numeric") for k in range(x.shape[1]))
    schema = Schema(features=features, targets=targets, notes=tuple(notes))
    return Arrays(Table(schema, values[rows], rows), places[rows], image_shape)


def _compare_scales(parts: Mapping[str, Floats]) -> list[str]:
    """A common slip is to divide only the training images by 255."""
    known = {part: x for part, x in parts.items() if not np.isnan(x).all()}
    ranges = {part: (float(np.nanmin(x)), float(np.nanmax(x))) for part, x in known.items()}
    low, high = ranges.get("train", (0, 0))
    if low == high:
        raise UserError("x_train holds one value or none: nothing to learn from.")
    return [
        f"x_{part} runs from {least:g} to {most:g}, but x_train from {low:g} to {high:g}. Scale them alike."
        for part, (least, most) in ranges.items()
        if is_odd_scale(most - least, high - low)
    ]


def is_odd_scale(span: float, learned: float) -> bool:
    """Whether values that cover `span` are unlikely to share their units with those `learned` from."""
    return span > 0 and not 1 / ODD_SCALE < span / learned < ODD_SCALE


def _load(source: str, data: CarvingData, has_target: bool) -> tuple[dict[str, NDArray[Any]], list[str]]:
    if data.drop or data.types or any(usual_name(name) != "y_train" for name in data.target):
        raise UserError(
            f"{source} holds arrays, whose target is y. Leave out data.target, data.drop and data.types."
        )
    with Archive.open(source) as archive:
        names = archive.names
        if "x_train" not in names or (has_target and "y_train" not in names):
            raise UserError(
                f"{source} needs arrays called x_train and y_train, or x and y: save it with "
                f"numpy.savez(file, x=..., y=...). {archive.contents()}",
                Fix("learn without labels", "data.task", ("completion",)),
            )
        wanted = {"class_names": MAX_OUTPUTS} if has_target and "class_names" in names else {}
        for part in PARTS:
            pair = {f"x_{part}": MAX_INPUTS} | ({f"y_{part}": MAX_OUTPUTS} if has_target else {})
            wanted |= pair if pair.keys() <= names.keys() else {}
        unused = [*(name for usual, name in names.items() if usual not in wanted), *archive.others]
        return archive.load(wanted), [f"These arrays are not used: {listed(unused, 12)}."] if unused else []


def _labels(arrays: Mapping[str, NDArray[Any]], parts: list[str]) -> NDArray[Any]:
    columns = []
    for part in parts:
        x, y = arrays[f"x_{part}"], arrays[f"y_{part}"]
        y = y.T if y.shape == (1, len(x)) else y  # as MATLAB keeps a list
        if len(y) != len(x) or y.ndim > 2 or 0 in y.shape[1:]:
            raise UserError(f"x_{part} has {counted(len(x), 'row')}, but y_{part} has the shape {y.shape}.")
        columns.append(y[:, None] if y.ndim == 1 else y)
    columns = [y for y in columns if len(y)] or columns[:1]
    if len({(y.shape[1], y.dtype.kind in "biuf", y.dtype.kind in "US") for y in columns}) > 1:
        raise UserError("The labels of all parts must be alike: all text, all numbers or all one-hot.")
    return np.concatenate(columns)


def flattened(x: NDArray[Any], name: str) -> tuple[NDArray[Any], Shape]:
    """(rows, numbers), with an image's channels last, and the image's shape if it is one."""
    if x.dtype.kind not in "biuf":
        raise UserError(f"{name} has the type {x.dtype}, but must hold numbers. Text belongs in a table.")
    if x.ndim == 4 and x.shape[3] > MOST_CHANNELS >= x.shape[1]:
        x = np.moveaxis(x, 1, 3)  # as PyTorch keeps images
    if not 1 <= x.ndim <= 4 or 0 in x.shape[1:] or (x.ndim == 4 and x.shape[3] > MOST_CHANNELS):
        raise UserError(
            f"{name} has the shape {x.shape}. It must be (rows, columns), (images, height, width), or "
            f"images with up to {MOST_CHANNELS} channels."
        )
    rows = x.reshape(len(x), math.prod(x.shape[1:]))
    return rows.astype(float) if rows.itemsize > 8 else rows, (*x.shape[1:], 1)[:3] if x.ndim > 2 else ()


def rows_to_predict(given: str | NDArray[Any], image_shape: Shape) -> NDArray[Any]:
    """(rows, numbers) for a model that reads images of this shape, if any."""
    x = _unlabelled(given) if isinstance(given, str) else given
    if not image_shape:
        if x.ndim not in (1, 2):
            raise UserError(f"The array has the shape {x.shape}, but the model reads (rows, columns).")
        return x.astype(x.dtype.newbyteorder("="))
    height, width, channels = image_shape
    if x.shape in (image_shape, (channels, height, width)) or (x.shape, channels) == ((height, width), 1):
        x = x[None]  # a single image
    rows, shape = flattened(x, "The array")
    if shape not in ((), image_shape) or rows.shape[1] != math.prod(image_shape):
        raise UserError(f"The array has the shape {x.shape}, but the model reads {described(image_shape)}.")
    return rows.astype(float)


def described(image_shape: Shape) -> str:
    """An image shape in words."""
    height, width, channels = image_shape
    return f"images of {height} × {width} pixels" + (f" in {channels} channels" if channels > 1 else "")


def _unlabelled(source: str) -> NDArray[Any]:
    with Archive.open(source) as archive:
        offered = [name for name in archive.names if name.startswith("x_")]
        if "x_test" not in offered and len(offered) != 1:
            raise UserError(f"{source} needs one array to predict, called x or x_test. {archive.contents()}")
        chosen = "x_test" if "x_test" in offered else offered[0]
        if len(offered) > 1:
            warnings.warn(f"Of {source}, only {archive.names[chosen]} is read.", DataWarning, stacklevel=2)
        return archive.load({chosen: MAX_INPUTS})[chosen]


def infer_labels(y: NDArray[Any], names: NDArray[Any] | None, task: str) -> Targets:
    """`y` is (rows, columns). A missing label becomes NaN."""
    if y.dtype.kind in "US":
        if y.shape[1] > 1 or task == "regression":
            raise UserError("The labels are text, so they must be one class for each row.")
        texts = _texts(y[:, 0])
        return _classes(texts, texts != "", None, [])
    if y.dtype.kind not in "biuf":
        raise UserError(f"The labels have the type {y.dtype}. Save them as numbers or as text.")
    is_known, notes = np.isfinite(y), list[str]()
    if y.shape[1] > 1 and task != "regression" and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        return _classes(y.argmax(axis=1), is_known[:, 0], names, ["The labels are one-hot: each is a class."])
    if y.shape[1] > 1 and task == "classification":
        raise UserError(f"The labels have {y.shape[1]} columns but are not one-hot. A row has one class.")
    distinct = _distinct(y[is_known]).astype(float)
    if y.shape[1] == 1 and task == "auto" and not (distinct % 1).any():
        are_classes = names is not None or _number_classes(distinct, len(y))
        task, other = ("classification", "regression") if are_classes else ("regression", "classification")
        if names is None and len(distinct) > 2:
            notes.append(
                f"The labels are {len(distinct):,} different whole numbers, taken as "
                f"{'classes' if are_classes else 'quantities'}. Otherwise set `data.task: {other}`."
            )
    if task == "classification":
        return _classes(y[:, 0], is_known[:, 0], names, notes)
    called = [TARGET] if y.shape[1] == 1 else [f"{TARGET}{k}" for k in range(y.shape[1])]
    values = np.where(is_known, y.astype(float), np.nan)
    return tuple(Column(name=name, kind="numeric") for name in called), values, notes


def _distinct(known: NDArray[Any]) -> NDArray[Any]:
    """In the labels' own type: as floats, large whole numbers would merge."""
    if len(distinct := np.unique(known)) < 2:
        found = f"is {distinct[0]} in every row" if len(distinct) else "is missing in every row"
        raise UserError(f"The label {found}: nothing to learn.")
    return distinct


def _number_classes(distinct: Floats, rows: int) -> bool:
    """Few values are classes, as in a table. So are many, if they count up from 0 or 1 without a gap."""
    counts_up = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    return len(distinct) <= max(2, min(MAX_OUTPUTS if counts_up else FEW_VALUES, rows / 2))


def _classes(
    labels: NDArray[Any], is_known: NDArray[Any], names: NDArray[Any] | None, notes: list[str]
) -> Targets:
    distinct = _distinct(labels[is_known])
    if len(distinct) > MAX_OUTPUTS:
        raise UserError(f"The labels have {len(distinct):,} classes; the limit is {MAX_OUTPUTS:,}.")
    classes = _spelt(distinct) if names is None else _named(distinct, names)
    indices = np.where(is_known, np.searchsorted(distinct, labels), np.nan)
    return (Column(name=TARGET, kind="categorical", categories=tuple(classes)),), indices[:, None], notes


def _named(labels: NDArray[Any], names: NDArray[Any]) -> list[str]:
    texts, spelt = _spelt(names.ravel()), _spelt(labels)
    if len(set(texts)) < len(texts) or "" in texts:
        raise UserError("class_names holds a name twice, or an empty one. Give each class its own.")
    if names.dtype.kind in "biuf" and set(spelt) <= set(texts):
        return spelt  # a list of the labels themselves
    places = labels.astype(float)
    places -= places[0] >= 1 and places[-1] == len(texts)  # counted from 1, as in MATLAB
    if strays := [text for text, k in zip(spelt, places, strict=True) if k % 1 or not 0 <= k < len(texts)]:
        raise UserError(f"class_names has {len(texts):,} names, and none for the label {listed(strays)}.")
    return [texts[int(place)] for place in places]


def _spelt(array: NDArray[Any]) -> list[str]:
    texts: list[str] = _texts(array).tolist()
    return [text.removesuffix(".0") for text in texts] if array.dtype.kind == "f" else texts


def _texts(array: NDArray[Any]) -> NDArray[np.str_]:
    decoded = np.strings.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array.astype(str)
    return np.strings.strip(decoded)
