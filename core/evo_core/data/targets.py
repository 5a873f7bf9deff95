"""Deciding whether the targets are classes or numbers, and whether they can be learned."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from evo_core.data.cells import Cells
from evo_core.data.columns import FEW_VALUES, Understood, as_categories, understand_column
from evo_core.data.limits import MAX_CLASSES
from evo_core.data.settings import Kind, TableSettings
from evo_core.data.wording import listed
from evo_core.errors import UserError

RARE_CLASS = 5
_KIND_OF_TASK: dict[str, Kind] = {"classification": "categorical", "regression": "numeric"}


def understand_targets(
    targets: Sequence[Cells], types: Mapping[str, Kind], settings: TableSettings
) -> list[Understood]:
    if settings.task == "completion" and targets:
        raise UserError("Give either --target or --no-target (data.task=completion), not both.")
    if settings.task in _KIND_OF_TASK and not targets:
        raise UserError(f"data.task is {settings.task}, but no target is given. Name one with --target.")
    understood = [_understand(cells, types.get(cells.name), settings, len(targets) == 1) for cells in targets]
    classes = [target.column.name for target in understood if target.column.kind == "categorical"]
    if classes and len(targets) > 1:
        raise UserError(
            f"Several targets must all be numbers, but there are classes in {listed(classes)}. "
            "Give one --target for classification."
        )
    return understood


def _understand(cells: Cells, kind: Kind | None, settings: TableSettings, alone: bool) -> Understood:
    name, asked = cells.name, _KIND_OF_TASK.get(settings.task)
    if kind and asked and kind != asked:
        raise UserError(f"data.types makes the target {name!r} {kind}, but data.task is {settings.task}.")
    target = understand_column(cells, kind or asked, settings.not_missing)
    if target.column.date_format:
        raise UserError(
            f"The target {name!r} holds dates. Turn them into numbers, such as days since a start, "
            "or predict them as classes with --set data.task=classification."
        )
    if kind or asked or not alone or target.column.kind == "categorical":
        return target

    known = target.values[~np.isnan(target.values)]
    count = len(pd.unique(known))
    if (known % 1 != 0).any() or count > MAX_CLASSES:
        return target
    note = f"The target {name!r} holds {count} different whole numbers, "
    if count > max(2, min(FEW_VALUES, len(known) / 2)):
        note += "taken as quantities. For classes, use --set data.task=classification."
        return Understood(target.column, target.values, (*target.notes, note))
    note += "taken as classes. For quantities, use --set data.task=regression."
    # Categories come from the known cells alone, so that `inf` does not become a class.
    labels = Cells(name, cells.series.where(~np.isnan(target.values)), cells.origin, cells.missing)
    classes = as_categories(labels)
    return Understood(classes.column, classes.values, (*target.notes, *classes.notes, note))


def check_target(target: Understood, tidy: bool) -> list[str]:
    """Refuses a target, given on the labelled rows, that can't be learned; returns notes on rare classes."""
    name, classes = target.column.name, target.column.categories
    if target.column.kind == "numeric":
        if tidy and target.values.min() == target.values.max():
            raise UserError(f"The target {name!r} is {target.values[0]:g} in every row: nothing to learn.")
        return []
    if len(classes) == 1:
        raise UserError(f"The target {name!r} has only one class, {classes[0]!r}; at least two are needed.")
    if len(classes) > MAX_CLASSES:
        raise UserError(
            f"The target {name!r} has {len(classes):,} classes; the limit is {MAX_CLASSES}. "
            "Merge rare classes or, if they are quantities, use --set data.task=regression."
        )
    counts = np.bincount(target.values.astype(np.intp))
    if tidy and counts.max() == 1:
        raise UserError(f"Every row of the target {name!r} has a class of its own. Is --target right?")
    if rare := [classes[index] for index in np.flatnonzero(counts < RARE_CLASS)]:
        return [f"Classes with fewer than {RARE_CLASS} rows are kept, but hard to learn: {listed(rare)}."]
    return []
