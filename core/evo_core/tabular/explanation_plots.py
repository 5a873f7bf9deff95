"""Plots of what a model of a table relies on."""

from typing import Any

import numpy as np

from evo_core.plots import Axis, Bars, Chart, Plot, Series
from evo_core.tabular.explanations import mean_effect
from evo_core.tabular.model import TableModel

MOST_BARS, MOST_EFFECTS, MOST_LINES, MOST_TICKS = 12, 3, 6, 5
DAYS_IN_A_YEAR = 365.2425


def explanation_plots(model: TableModel[Any]) -> list[Plot]:
    """The importances, and the effects of the first few columns."""
    rises, columns = model.record.importances, model.schema.features
    if not len(rises):
        return []
    order = np.argsort(-rises, kind="stable")[:MOST_BARS]
    loss = "log loss" if model.encoded.classes else "RMSE"
    caption = f"How much the {loss} of held-out rows rises when a column is shuffled. "
    caption += "Columns that can stand in for each other share their importance."
    if len(order) < len(columns):
        caption += f" These are the first {len(order)} of {len(columns):,}."
    names, axis = [columns[at].name for at in order], Axis(f"rise in {loss}")
    bars = Bars("Importance of each column", names, rises[order], axis, caption=caption)
    # Text and IDs have no values that could be named.
    named = [
        at
        for at in order.tolist()
        if columns[at].kind == "numeric" or (columns[at].kind == "categorical" and columns[at].categories)
    ]
    return [bars, *(_effect(model, at) for at in named[:MOST_EFFECTS] if rises[at] > 0)]


def _effect(model: TableModel[Any], at: int) -> Plot:
    column, target, classes = model.schema.features[at], model.schema.targets[0], model.encoded.classes
    grid, means = mean_effect(model.predict_values, model.record.background, at, column)
    # Classes share a scale, so several are drawn: those that move the most. Targets do not.
    moved = np.argsort(-np.ptp(means, axis=1), kind="stable")[:MOST_LINES].tolist()
    shown = moved if classes > 2 else [model.decision.positive if classes else 0]
    answer = Axis(target.name)
    if classes:
        answer = Axis(f"probability of {target.name} = {target.categories[shown[0]]}", "share")
    title = f"Effect of {column.name}"
    caption = "What the model predicts, on average, when typical rows are given this value."
    if column.kind != "numeric":
        labels, values = (
            [column.categories[int(index)] for index in grid[grid >= 0]],
            means[shown[0], grid >= 0],
        )
        # A column that is no key has kept its rare categories too.
        return Bars(title, labels, values, answer, caption=caption, shows_rows=not column.key)
    is_few = len(grid) <= MOST_TICKS and not column.is_date
    x = Axis(f"{column.name} (year)" if column.is_date else column.name, ticks=grid.tolist() * is_few)
    grid = 1970 + grid / DAYS_IN_A_YEAR if column.is_date else grid
    lines = [Series(target.categories[k] if classes > 2 else "", grid, means[k]) for k in sorted(shown)]
    y = Axis(f"probability of each {target.name}", "share") if classes > 2 else answer
    return Chart(title, x, y, lines, caption=caption)
