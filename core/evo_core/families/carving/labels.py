"""What the `y` arrays of a file mean: classes, or numbers to predict."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evo_core.data.columns import FEW_VALUES
from evo_core.data.schema import Column
from evo_core.data.wording import listed
from evo_core.errors import UserError
from evo_core.types import Floats

MAX_OUTPUTS = 1000  # classes or numeric targets
TARGET = "y"
Targets = tuple[tuple[Column, ...], Floats, list[str]]  # with values (rows, targets), and notes


def understand_labels(y: NDArray[Any], names: NDArray[Any] | None, task: str) -> Targets:
    """`y` is (rows, columns). An unknown label becomes NaN."""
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
                f"{'classes' if are_classes else 'quantities'}. Otherwise use --set data.task={other}."
            )
    if task == "classification":
        return _classes(y[:, 0], is_known[:, 0], names, notes)
    called = [TARGET] if y.shape[1] == 1 else [f"{TARGET}{k}" for k in range(y.shape[1])]
    values = np.where(is_known, y.astype(float), np.nan)
    return tuple(Column(name=name, kind="numeric") for name in called), values, notes


def _distinct(known: NDArray[Any]) -> NDArray[Any]:
    """In the labels' own type: as floats, large whole numbers would merge."""
    if len(distinct := np.unique(known)) < 2:
        found = f"is {distinct[0]} in every row" if len(distinct) else "is unknown in every row"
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
