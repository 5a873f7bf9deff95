"""What the `y` arrays of a file mean: classes, or numbers to predict."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.errors import UserError
from core.tables.columns import FEW_VALUES
from core.tables.schema import Column
from core.tables.wording import listed
from core.types import Floats

MAX_OUTPUTS = 1000  # classes or numeric targets
TARGET = "y"
Targets = tuple[tuple[Column, ...], Floats, list[str]]  # with values (rows, targets), and notes


def understand_labels(y: NDArray[Any], names: NDArray[Any] | None, task: str) -> Targets:
    """`y` is (rows, columns). An unknown label becomes NaN."""
    if y.dtype.kind in "US":
        if y.shape[1] > 1 or task == "regression":
            raise UserError("The labels are text, so they must be one class for each row.")
        texts = _texts(y[:, 0])
        classes = np.unique(texts[texts != ""])
        return _classes(classes.tolist(), np.where(texts == "", np.nan, np.searchsorted(classes, texts)), [])
    if y.dtype.kind not in "biuf":
        raise UserError(f"The labels have the type {y.dtype}. Save them as numbers or as text.")
    values, notes = np.where(np.isfinite(y), y, np.nan).astype(float), list[str]()
    if task != "regression" and _is_one_hot(values):
        values, task = values.argmax(axis=1)[:, None].astype(float), "classification"
        notes.append("The labels are one-hot, and taken as classes.")
    if values.shape[1] > 1 and task == "classification":
        raise UserError(f"The labels have {y.shape[1]} columns but are not one-hot. A row has one class.")
    distinct = np.unique(values[~np.isnan(values)])
    if values.shape[1] == 1 and task == "auto" and not (distinct % 1).any():
        task = "classification" if names is not None or _number_classes(distinct, len(y)) else "regression"
        if names is None:
            taken, other = (
                ("classes", "regression") if task != "regression" else ("quantities", "classification")
            )
            notes.append(
                f"The labels are {len(distinct):,} different whole numbers, taken as {taken}. "
                f"Otherwise use --set data.task={other}."
            )
    if task != "classification":
        if len(distinct) == 1:
            raise UserError(f"The label is {distinct[0]:g} in every row: nothing to learn.")
        called = [TARGET] if y.shape[1] == 1 else [f"{TARGET}{k}" for k in range(y.shape[1])]
        return tuple(Column(name=name, kind="numeric") for name in called), values, notes
    indices = np.where(np.isnan(values[:, 0]), np.nan, np.searchsorted(distinct, values[:, 0]))
    if names is not None:
        return _classes(_named(distinct, names), indices, notes)
    is_truth = y.dtype.kind == "b" and y.shape[1] == 1
    return _classes([str(bool(v)) if is_truth else f"{v:.17g}" for v in distinct], indices, notes)


def _is_one_hot(values: Floats) -> bool:
    return values.shape[1] > 1 and bool(np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all())


def _number_classes(distinct: Floats, rows: int) -> bool:
    """Few values are classes, as in a table. So are many, if they count up from 0 or 1 without a gap."""
    counts_up = len(distinct) > 0 and distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    return len(distinct) <= max(2, min(MAX_OUTPUTS if counts_up else FEW_VALUES, rows / 2))


def _named(labels: Floats, names: NDArray[Any]) -> list[str]:
    texts = _texts(names.ravel())
    if len(np.unique(texts)) < len(texts):
        raise UserError("class_names holds a name twice. Give each class its own.")
    if (
        set(spelt := [f"{label:.17g}" for label in labels]) <= set(texts.tolist())
        and names.dtype.kind in "iu"
    ):
        return spelt  # a list of the labels themselves
    first = int(len(labels) > 0 and labels[0] >= 1 and labels[-1] == len(texts))  # counted as in MATLAB
    if strays := [
        text for text, k in zip(spelt, labels - first, strict=True) if k % 1 or not 0 <= k < len(texts)
    ]:
        raise UserError(f"class_names has {len(texts):,} names, and none for the label {listed(strays)}.")
    return [str(texts[int(label) - first]) for label in labels]


def _texts(array: NDArray[Any]) -> NDArray[np.str_]:
    decoded = np.strings.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array.astype(str)
    return np.strings.strip(decoded)


def _classes(classes: list[str], indices: Floats, notes: list[str]) -> Targets:
    if not 2 <= len(classes) <= MAX_OUTPUTS:
        raise UserError(
            f"There must be 2 to {MAX_OUTPUTS:,} classes, not {len(classes):,}: {listed(classes)}."
        )
    return (Column(name=TARGET, kind="categorical", categories=tuple(classes)),), indices[:, None], notes
